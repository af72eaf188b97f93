package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"sbx/checkpoint/store"
	"sbx/checkpoint/tree"
)

// An Edit is one file or link that a finished hand-back would change.
type Edit struct {
	Path    string
	Added   bool // there was none before
	Deleted bool
	Link    bool   // it is a link now
	Version string // differs whenever the content or the mode does
}

// Pending is the last snapshot's work since the last finished task, without the person's own changes.
type Pending struct {
	Edits   []Edit
	Ignored []string // what the run has written in all that no branch can have
}

// Pending returns the work that the gates have yet to pass.
func (w *Workspace) Pending() (p Pending, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	task, err := w.workSince(w.state.Handed.Tree, w.state.Trees)
	if err != nil {
		return p, err
	}
	for _, c := range task.changes {
		p.Edits = append(p.Edits, Edit{c.Path, !c.Old.Exists(), !c.New.Exists(), c.New.IsLink(), fmt.Sprintf("%o %s", gitMode(c.New), c.New.ID)})
	}
	if w.state.Handed.Tree != w.state.Lineage.Start {
		if task, err = w.workSince(w.state.Lineage.Start, w.state.Trees); err != nil {
			return p, err
		}
	}
	for _, c := range task.unfit {
		p.Ignored = append(p.Ignored, c.Path)
	}
	return p, nil
}

// PassedFiles lists the files that the pending work started from, but for ignored ones.
func (w *Workspace) PassedFiles() ([]string, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	all, err := w.workSince(store.ID{}, w.state.passedTrees())
	return all.paths(), err
}

// Stage fills the gates' folder with what the person would have after taking the last snapshot's
// work: their own files, ignored ones too, and of the run's changes only those that a branch can hold.
// The pending edits to the paths in leftOut are left out.
func (w *Workspace) Stage(ctx context.Context, leftOut []string) (dir string, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	start, now := w.state.Lineage.Start, w.state.Trees
	all, err := w.workSince(start, now)
	if err != nil {
		return "", err
	}
	edits := map[string]tree.Entry{".git": {Mode: unix.S_IFDIR | 0o755, ID: now[gitTree]}}
	if !w.opts.InPlace {
		if edits[".git"], err = w.forest.Lookup(now[workTree], ".git"); err != nil {
			return "", err
		}
	}
	for _, c := range all.changes {
		edits[c.Path] = c.New
	}
	want, err := w.forest.Edit(start, edits, now[workTree])
	if err == nil {
		want, err = w.undoIn(want, leftOut)
	}
	if err != nil {
		return "", err
	}
	dir = w.path("gate")
	stage := func() error {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		gate := w.forest.Folder(dir, dir+".stat", tree.Disposable)
		return errors.Join(fill(ctx, gate, nil, want), gate.SaveCache())
	}
	// What the last gate left may be past a bound, and no command reaches it.
	if err = stage(); err != nil && ctx.Err() == nil && tree.RemoveAll(dir) == nil {
		err = stage()
	}
	if err != nil {
		return "", fmt.Errorf("fill the gates' folder: %w", err)
	}
	return dir, nil
}

// undoIn returns root without the pending edits to paths.
func (w *Workspace) undoIn(root store.ID, paths []string) (store.ID, error) {
	if len(paths) == 0 {
		return root, nil
	}
	task, err := w.workSince(w.state.Handed.Tree, w.state.Trees)
	if err != nil {
		return root, err
	}
	paths = slices.Sorted(slices.Values(paths))
	edits := map[string]tree.Entry{}
	for _, c := range task.changes {
		if _, named := slices.BinarySearch(paths, c.Path); named {
			edits[c.Path] = touched(c.Old, c.New)
		}
	}
	return w.forest.Edit(root, edits, w.state.Handed.Tree)
}

// Discard takes the pending edits to paths out of the workspace, between two snapshots. No container may run meanwhile.
func (w *Workspace) Discard(ctx context.Context, paths []string, l Label) (err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.snapshot(ctx, l.saying("Before taking changes back")); err != nil {
		return err
	}
	next := w.state
	next.Trees = maps.Clone(next.Trees)
	if next.Trees[workTree], err = w.undoIn(next.Trees[workTree], paths); err != nil {
		return err
	}
	return w.change(ctx, next, l)
}

// PersonsFile returns a file as the person had it at the import or the last Sync. It is nil if there is none, or it is hidden.
func (w *Workspace) PersonsFile(path string, limit int64) ([]byte, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.readAtMost(w.state.Lineage.Start, path, limit)
}

// SavedFile is PersonsFile for the last snapshot.
func (w *Workspace) SavedFile(path string, limit int64) ([]byte, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.readAtMost(w.state.Trees[workTree], path, limit)
}

// ErrTooLarge says that a file is past the limit that was given for it.
var ErrTooLarge = errors.New("it is too large")

func (w *Workspace) readAtMost(root store.ID, path string, limit int64) ([]byte, error) {
	e, err := w.forest.Lookup(root, path)
	switch {
	case !e.IsFile():
		return nil, err
	case e.Size > limit:
		return nil, fmt.Errorf("%s: %w: keep it under %d bytes", path, ErrTooLarge, limit)
	}
	return w.forest.Read(e)
}
