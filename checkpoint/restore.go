package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"sbx/checkpoint/store"
	"sbx/checkpoint/tree"
)

// returnedTo returns the state that follows a restore of all of target.
func (r *run) returnedTo(ctx context.Context, target state) (state, error) {
	next := r.state
	next.Trees, next.Lineage = target.Trees, target.Lineage
	// What was handed back stays so, but loses the person's changes as the workspace does.
	undone, err := r.forest.Diff(r.state.Lineage.Start, target.Lineage.Start, nil)
	if err != nil {
		return next, err
	}
	next.Handed.Tree, err = r.follow(ctx, next.Handed.Tree, undone, target.Lineage.Start)
	return next, err
}

// change takes the folders from the last snapshot, which has just been taken, to next's trees, or else back.
func (w *Workspace) change(ctx context.Context, next state, l Label) error {
	unsettled := w.state
	unsettled.Rollback = w.state.Trees
	if err := w.save(unsettled); err != nil {
		return err
	}
	err := w.checkout(ctx, next.Trees)
	if err == nil {
		next.Trees = w.checkedOut()
		err = w.record(ctx, next, l)
	}
	if err != nil {
		return errors.Join(err, w.rollBack(context.WithoutCancel(ctx)))
	}
	return nil
}

func (w *Workspace) checkout(ctx context.Context, want trees) (err error) {
	// A path may have been masked since the snapshot was taken.
	masked := map[string]tree.Entry{}
	for _, path := range w.masked {
		masked[strings.TrimSuffix(path, "/")] = tree.Entry{}
	}
	want = maps.Clone(want)
	if want[workTree], err = w.forest.Edit(want[workTree], masked, want[workTree]); err != nil {
		return err
	}
	for name, p := range w.parts {
		if err := p.folder.Checkout(ctx, want[name]); err != nil {
			return err
		}
	}
	return nil
}

func (w *Workspace) rollBack(ctx context.Context) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("take back an interrupted change to the workspace: %w", err)
		}
	}()
	next := w.state
	if next.Trees, err = w.scan(ctx); err != nil {
		return err
	}
	// In place, the person may have worked in the folder since.
	l := Label{Step: next.Snapshot.Step}
	if w.opts.InPlace {
		if err := w.record(ctx, next, l.saying(afterBreak)); err != nil {
			return err
		}
	}
	if err := w.checkout(ctx, next.Rollback); err != nil {
		return err
	}
	next.Trees, next.Rollback = next.Rollback, nil
	if w.opts.InPlace {
		return w.record(ctx, next, l.saying(mendingBreak))
	}
	return w.save(next)
}

// follow merges the person's changes into a tree that is only compared with; theirs wins a conflict.
func (r *run) follow(ctx context.Context, into store.ID, changes []tree.Change, model store.ID) (store.ID, error) {
	m, err := r.merge(ctx, into, changes, model)
	if err != nil {
		return into, err
	}
	edits := map[string]tree.Entry{}
	for _, c := range m.conflicts {
		edits[c.Path] = c.New
	}
	return r.forest.Edit(m.tree, edits, model)
}
