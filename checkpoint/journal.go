package checkpoint

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"sbx/checkpoint/gitobj"
	"sbx/checkpoint/store"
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
	var header struct{ Format int }
	if json.Unmarshal(line, &header) == nil && header.Format > format {
		return value, fmt.Errorf("%s has format %d, newer than this sbx reads (%d): upgrade sbx", path, header.Format, format)
	}
	if err := json.Unmarshal(line, &value); err != nil {
		return value, fmt.Errorf("%s is damaged: %w", path, err)
	}
	return value, nil
}

// readLines leaves out a last line that has no newline: it is being written, or was cut by a crash.
func readLines[T any](path string) ([]T, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var values []T
	for line := range bytes.Lines(data[:bytes.LastIndexByte(data, '\n')+1]) {
		value, err := decodeLine[T](path, line)
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, nil
}

// lastLine returns the last whole line, if any, and where it ends.
func lastLine(file *os.File) (line []byte, end int64, err error) {
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, 0, err
	}
	for window := int64(8 << 10); ; window *= 4 {
		start := max(0, size-window)
		tail := make([]byte, size-start)
		if _, err := file.ReadAt(tail, start); err != nil && !errors.Is(err, io.EOF) {
			return nil, 0, err
		}
		stop := bytes.LastIndexByte(tail, '\n') + 1
		if begin := bytes.LastIndexByte(tail[:max(stop-1, 0)], '\n') + 1; begin > 0 || start == 0 {
			return tail[begin:stop], start + int64(stop), nil
		}
	}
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
		return state{}, fmt.Errorf("the run has no snapshot; start a new one: %w", err)
	}
	defer file.Close()
	line, _, err := lastLine(file)
	if err != nil {
		return state{}, err
	}
	if len(line) == 0 {
		return state{}, fmt.Errorf("the run has no snapshot; start a new one: %s: %w", file.Name(), os.ErrNotExist)
	}
	return decodeLine[state](file.Name(), line)
}

// history returns the latest state of each snapshot, oldest first.
func history(dir string) ([]state, error) {
	lines, err := readLines[state](filepath.Join(dir, journalFile))
	slices.Reverse(lines)
	lines = slices.CompactFunc(lines, func(a, b state) bool { return a.Snapshot.ID == b.Snapshot.ID })
	slices.Reverse(lines)
	return lines, err
}

// List returns the snapshots of the run whose Dir is dir, oldest first. It needs no lock.
func List(dir string) ([]Snapshot, error) {
	states, err := history(dir)
	snapshots := make([]Snapshot, len(states))
	for i, s := range states {
		snapshots[i] = s.Snapshot
	}
	return snapshots, err
}

// find returns the state of a snapshot by its id, a unique prefix, or a step. Ids begin with a letter.
func (r *run) find(name string) (state, error) {
	last := r.state.Snapshot
	if name = strings.ToLower(strings.TrimSpace(name)); name == last.ID {
		return r.state, nil
	}
	states, err := history(r.opts.Dir)
	if err != nil {
		return state{}, err
	}
	if step, err := strconv.Atoi(name); err == nil && step <= last.Step {
		// A step that changed nothing has the snapshot of the one before.
		next := last
		for _, s := range slices.Backward(states) {
			if s.Snapshot.Step <= step && (s.ThinnedFrom == nil || step < *s.ThinnedFrom) {
				return s, nil
			} else if s.Snapshot.Step <= step {
				return state{}, fmt.Errorf("the snapshot of step %d was dropped to save space: the nearest kept are of steps %d and %d", step, s.Snapshot.Step, next.Step)
			}
			next = s.Snapshot
		}
		if step >= 0 {
			return state{}, fmt.Errorf("the run has no snapshot as early as step %d: the first is of step %d", step, next.Step)
		}
	}
	switch states = slices.DeleteFunc(states, func(s state) bool { return name == "" || !strings.HasPrefix(s.Snapshot.ID, name) }); len(states) {
	case 0:
		return state{}, fmt.Errorf("the run has no snapshot %q: give a snapshot's id, or a step up to %d", name, last.Step)
	case 1:
		return states[0], nil
	}
	return state{}, fmt.Errorf("%d snapshots begin with %q: give more of the id", len(states), name)
}
