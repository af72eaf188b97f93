package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
)

// Fork is Create for a run that starts from a snapshot of the run whose Dir is from, which may be
// running. The new run has that snapshot's files, home and upper layer, and has handed nothing back.
func Fork(ctx context.Context, o Options, from, id string, l Label) (*Workspace, error) {
	if err := o.check(); err != nil {
		return nil, err
	}
	source := o
	source.Dir = from
	r, err := openRun(source)
	if err != nil {
		return nil, err
	}
	w := newWorkspace(newRun(o, state{Setup: r.state.Setup}, r.forest.Store))
	w.origin = origin{Repos: r.origin.Repos, unsaved: true}
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.fork(ctx, r, id, l); err != nil {
		return nil, errors.Join(err, w.forest.Close())
	}
	return w, nil
}

func (w *Workspace) fork(ctx context.Context, source *run, id string, l Label) error {
	if source.opts.InPlace {
		return errors.New("a run that works in place has no copy to fork: start a new run from the folder")
	}
	if !slices.Equal(w.opts.Hide, w.state.Setup.Hide) {
		return ErrHideChanged
	}
	at, err := source.find(id)
	if err != nil {
		return err
	}
	states, err := history(source.opts.Dir)
	if err != nil {
		return err
	}
	if err := w.makeFolders(); err != nil {
		return err
	}
	for name, p := range w.parts {
		if err := fill(ctx, p.folder, p.filter, at.Trees[name]); err != nil {
			return fmt.Errorf("fork %s: %w", at.Snapshot.ID, err)
		}
	}
	// What the person has taken in of the work so far is common ground for the new run too.
	if err := os.RemoveAll(w.path(deliveriesDir)); err != nil {
		return err
	}
	if err := os.CopyFS(w.path(deliveriesDir), os.DirFS(source.path(deliveriesDir))); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	next := state{Trees: at.Trees, Lineage: at.Lineage, Setup: at.Setup}
	next.Handed = handed{Tree: at.Lineage.Start, AgentHead: states[0].Handed.AgentHead, Finished: true}
	next.Handed.Sum = workSum(nil, next.Handed.AgentHead)
	return w.begin(ctx, next, l)
}
