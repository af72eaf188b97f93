package checkpoint

import (
	"context"
	"errors"
	"os"
	"slices"

	"sbx/checkpoint/store"
	"sbx/checkpoint/tree"
)

// Unhanded returns the paths of a run's work that never reached the person: that no apply brought, no
// finished task's branch has, and their files do not hold. It needs no lock, and the project may be gone.
func Unhanded(ctx context.Context, o Options) (paths []string, err error) {
	err = withRun(o, func(r *run) (err error) {
		if !r.opts.InPlace {
			paths, err = r.unhanded(ctx)
		}
		return err
	})
	return paths, err
}

func (r *run) unhanded(ctx context.Context) ([]string, error) {
	all, err := r.workSince(r.state.Lineage.Base, r.state.Trees)
	if err != nil || len(all.changes) == 0 {
		return nil, err
	}
	_, gone := os.Stat(r.opts.Project)
	var project store.ID
	if gone == nil {
		if project, _, err = r.scanProject(ctx, all.paths()); err != nil {
			return nil, err
		}
	}
	deliveries, err := r.deliveries()
	if err != nil {
		return nil, err
	}
	onBranch := r.state.Handed.Done.Commit != ""
	if onBranch && gone == nil {
		if onBranch, err = r.branchHas(ctx, r.state.Handed.Done.Commit); err != nil {
			return nil, err
		}
	}
	all.changes = slices.DeleteFunc(all.changes, func(c tree.Change) bool {
		has := func(root store.ID) bool {
			e, unread := r.forest.Lookup(root, c.Path)
			err = errors.Join(err, unread)
			return e.Leaf().Same(c.New)
		}
		fits, unread := all.fitsABranch(c)
		err = errors.Join(err, unread)
		if onBranch && fits && has(r.state.Handed.Tree) ||
			slices.ContainsFunc(deliveries, func(d delivery) bool { return d.Commit == "" && has(d.Tree) }) {
			return true
		}
		if gone != nil {
			return false
		}
		arrived, unread := r.hasArrived(ctx, c, project, false)
		err = errors.Join(err, unread)
		return arrived
	})
	return all.paths(), err
}

func (r *run) branchHas(ctx context.Context, commit string) (bool, error) {
	git, err := r.git()
	if err != nil || !r.origin.top().Exists() {
		return false, err
	}
	return git.In(r.origin.top()).Keeps(ctx, commit)
}
