package checkpoint

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/tidwall/gjson"

	"sbx/checkpoint/gitobj"
	"sbx/checkpoint/store"
	"sbx/internal/durable"
)

// format is the version of the lines of a run's journal and deliveries.
const format = 2

const journalFile = "journal"

// The trees of a snapshot, which are also the names of their folders in Dir.
const (
	workTree  = "work"
	homeTree  = "home"
	upperTree = "upper" // left out of a snapshot while it is empty
	gitTree   = "git"   // the agent's git folder, in place; otherwise that is part of the work tree
)

type trees map[string]store.ID

// A state is one line of the journal. Each line is whole, so the last is all that a run needs.
type state struct {
	Format   int      `json:"format"`
	Snapshot Snapshot `json:"snapshot"`
	Trees    trees    `json:"trees"`
	Lineage  lineage  `json:"lineage"`
	Handed   handed   `json:"handed"`
	Setup    setup    `json:"setup"`
	// Rollback is set while the folders are being changed, and says what to return to after a crash.
	Rollback trees `json:"rollback,omitempty"`
	// ThinnedFrom is set if the snapshots after this one were dropped, to the step of the first of them.
	ThinnedFrom *int `json:"thinned_from,omitempty"`
	// Pinned are the ids of the snapshots that thinning must keep.
	Pinned []string `json:"pinned,omitempty"`
}

// A lineage relates a workspace to the person's project. Restore takes it back too.
type lineage struct {
	Seen  store.ID `json:"seen"`  // the project at the import or the last Sync
	Base  store.ID `json:"base"`  // Seen, but with the older version of each path in conflict
	Start store.ID `json:"start"` // the import, with the person's own later changes
	Head  string   `json:"head"`  // the person's HEAD that goes with Base
}

// A setup is fixed when a run is created.
type setup struct {
	InPlace   bool          `json:"in_place,omitempty"`
	Hide      []string      `json:"hide,omitempty"`
	GitFormat gitobj.Format `json:"git_format"`
	AgentTree string        `json:"agent_tree,omitempty"` // what the person's HEAD has at .agent
}

func decodeLine[T any](path string, line []byte) (value T, err error) {
	if err := durable.CheckFormat(path, gjson.GetBytes(line, "format").Int(), format); err != nil {
		return value, err
	}
	if err := json.Unmarshal(line, &value); err != nil {
		return value, fmt.Errorf("%s is damaged: %w", path, err)
	}
	return value, nil
}

// backward calls visit, until that returns false, for each whole line from the last, and where it ends.
// A last line that has no newline is left out: it is being written, or was cut by a crash.
func backward(file *os.File, visit func(line []byte, end int64) bool) error {
	end, err := file.Seek(0, io.SeekEnd)
	for window := int64(8 << 10); end > 0 && err == nil; window = max(window, min(4*window, 1<<20)) {
		start := max(0, end-window)
		text := make([]byte, end-start)
		if _, err := file.ReadAt(text, start); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		stop := bytes.LastIndexByte(text, '\n') + 1
		for stop > 0 {
			begin := bytes.LastIndexByte(text[:stop-1], '\n') + 1
			if begin == 0 && start > 0 {
				break
			} else if !visit(text[begin:stop], start+int64(stop)) {
				return nil
			}
			stop = begin
		}
		if start+int64(stop) == end { // the line is longer
			window *= 2
		}
		end = start + int64(stop)
	}
	return err
}

// lastLine returns the last whole line, if any, and where it ends.
func lastLine(file *os.File) (line []byte, end int64, err error) {
	err = backward(file, func(last []byte, at int64) bool {
		line, end = last, at
		return false
	})
	return line, end, err
}

// appendLine returns once value is on disk. A file may have only one writer at a time.
func appendLine(path string, value any) (err error) {
	line, err := json.Marshal(value)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	_, end, err := lastLine(file)
	if err != nil {
		return err
	}
	if err := file.Truncate(end); err != nil {
		return err
	}
	if _, err := file.WriteAt(append(line, '\n'), end); err != nil {
		return err
	}
	return file.Sync()
}

func lastState(dir string) (state, error) {
	file, err := os.Open(filepath.Join(dir, journalFile))
	if err != nil {
		return state{}, fmt.Errorf("%w: %w", errNoSnapshot, err)
	}
	defer file.Close()
	line, _, err := lastLine(file)
	if err != nil {
		return state{}, err
	}
	if len(line) == 0 {
		return state{}, fmt.Errorf("%w: %s: %w", errNoSnapshot, file.Name(), os.ErrNotExist)
	}
	return decodeLine[state](file.Name(), line)
}

// HasSnapshot reports whether the run whose Dir is dir has one that can be read. It needs no lock.
func HasSnapshot(dir string) bool {
	_, err := lastState(dir)
	return err == nil
}
