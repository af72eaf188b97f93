package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sbx/audit"
	"sbx/checkpoint"
	"sbx/checkpoint/tree"
	"sbx/internal/durable"
	"sbx/internal/paths"
	"sbx/internal/record"
	"sbx/internal/render"
	"sbx/runner/presence"
	"sbx/runner/window"
)

// removedFolder, in a project's state, has a folder for each removed run: its record, and removedFile.
const removedFolder = "removed"

// A remains is the content of removedFile.
type remains struct {
	manifest
	Heads []string `json:"heads,omitempty"` // of its record, as its commits had them
}

// An UnhandedError means that removing a run might lose work.
type UnhandedError struct{ Name, Why string }

func (e *UnhandedError) Error() string {
	return fmt.Sprintf("run %s is kept, because %s", e.Name, e.Why)
}

// Remove drops the run of that name, or the latest, all but its record, and returns the name. Its branches stay, and so
// does all that it spent and published. Unless forced, it fails with an *UnhandedError if work might be lost.
func (p *Project) Remove(ctx context.Context, name string, force bool, console Console) (string, error) {
	if name == "" {
		latest, err := p.latest()
		if err != nil {
			return "", fmt.Errorf("%w\nOr name the run: `sbx rm NAME`", err)
		}
		name = latest.Name
	}
	r, err := p.named(name)
	if err != nil {
		return "", err
	}
	if !r.has("") {
		return "", &NoSuchRunError{name}
	}
	damage := r.load()
	if err := r.checkFormat(); err != nil {
		return "", err
	}
	if r.Name = name; damage == nil && paths.Exists(p.Path) {
		_, damage = r.Settle(ctx, console)
	}
	lock, err := r.lockAlone(ctx, console)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := r.presence().Last().KillContainers(); err != nil {
		return "", err
	}
	if !force {
		if err := r.checkHandedBack(ctx, damage); err != nil {
			return "", err
		}
	}
	return name, r.drop(ctx)
}

// lockAlone takes the lock without reading anything of the run, which may be damaged.
func (r *Run) lockAlone(ctx context.Context, console Console) (*os.File, error) {
	for began := time.Now(); ; {
		lock, err := r.presence().Lock()
		if !errors.Is(err, presence.ErrBusy) {
			return lock, err
		}
		if err := r.awaitLeaving(ctx, began, console); err != nil {
			return nil, err
		}
	}
}

func (r *Run) checkHandedBack(ctx context.Context, damage error) error {
	options := r.checkpoints()
	if !paths.Exists(options.Dir) {
		return nil
	}
	last, unread := record.Last(r.RecordPath())
	if damage == nil && unread == nil && (last.End == nil || r.has(unsavedFile)) {
		damage = errors.New("its last changes are not saved")
	}
	unhanded, err := checkpoint.Unhanded(ctx, options)
	if err := errors.Join(damage, err); err != nil {
		return &UnhandedError{r.Name, fmt.Sprintf("sbx cannot tell whether its work was handed back (%v). Its files are in %s", err, checkpoint.WorkPath(options))}
	}
	if len(unhanded) == 0 {
		return nil
	}
	why := "its work on " + render.Some(unhanded) + " is neither in your files nor on a finished task's branch"
	if branch := r.lastEnding(last).Branch; IsWIP(branch, r.Name) {
		why += " (" + branch + " has unfinished work, and would stay)"
	}
	return &UnhandedError{r.Name, why}
}

// drop can be repeated after a crash until it moves the run's folder. After that, gc finishes it.
func (r *Run) drop(ctx context.Context) error {
	if !r.has(removedFile) {
		left := remains{manifest: r.manifest}
		if left.Path = r.Project.Path; left.ID == "" && r.has("checkpoint/git") { // its manifest is damaged, so assume the worst of its root pages
			left.InPlace, left.Task = true, "unknown"
		}
		heads, _ := checkpoint.RecordHeads(ctx, r.checkpoints(), r.Created) // those that damage hides are lost either way
		for _, head := range heads {
			left.Heads = append(left.Heads, head.String())
		}
		err := durable.WriteJSON(r.path(removedFile), left)
		if durable.IsFull(err) && checkpoint.Drop(r.checkpoints()) == nil { // making room is what the removal is for
			err = durable.WriteJSON(r.path(removedFile), left)
		}
		if err != nil {
			return err
		}
	}
	if err := checkpoint.Drop(r.checkpoints()); err != nil {
		return fmt.Errorf("remove run %s: %w", r.Name, err)
	}
	if r.HasWindow {
		if project, err := os.OpenRoot(r.Project.Path); err == nil {
			_, _ = project.RemoveAll(filepath.Join(window.Folder, r.Name)), project.Close() // it is the person's to delete too
		}
	}
	target := r.Project.stateDir(removedFolder, r.Name+"@"+time.Now().UTC().Format("20060102T150405.000000000"))
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return err
	}
	if err := os.Rename(r.path(), target); err != nil {
		return err
	}
	return errors.Join(durable.SyncDir(filepath.Dir(target)), durable.SyncDir(r.Project.stateDir("runs")), keepRecordOnly(target))
}

func keepRecordOnly(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), "record.") && entry.Name() != removedFile {
			err = errors.Join(err, tree.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}

// removedRecords returns the records of the project's removed runs, by name and then oldest first.
func (p *Project) removedRecords() (sources []audit.Source) {
	dirs, _ := subfolders(p.stateDir(removedFolder)) // most projects have none
	for _, dir := range dirs {
		name, _, _ := strings.Cut(filepath.Base(dir), "@")
		var left remains
		unread := durable.ReadJSON(filepath.Join(dir, removedFile), &left)
		sources = append(sources, audit.Source{
			Owner: audit.Owner{Project: p.Path, Run: name}, Path: filepath.Join(dir, recordFile), SentDir: filepath.Join(dir, sentFolder),
			Begun: left.ID != "" || errors.Is(unread, fs.ErrNotExist), Growing: func() (bool, error) { return false, nil },
			Heads: func(context.Context) (heads []record.Head, err error) {
				for _, text := range left.Heads {
					if head, ok := record.ParseHead(text, "a commit of the removed run"); ok {
						heads = append(heads, head)
					}
				}
				return heads, unread
			},
		})
	}
	return sources
}

// removedRecord returns the record of the last run of that name that was removed.
func (p *Project) removedRecord(name string) (audit.Source, bool) {
	for _, source := range slices.Backward(p.removedRecords()) {
		if source.Run == name {
			return source, true
		}
	}
	return audit.Source{}, false
}
