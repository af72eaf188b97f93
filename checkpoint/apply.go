package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"sbx/checkpoint/store"
	"sbx/checkpoint/tree"
)

// Apply merges the run's work, up to its last snapshot, into the person's tree. It needs
// no lock. On a conflict it changes nothing and returns a *ConflictError.
func Apply(ctx context.Context, o Options) (applied Applied, err error) {
	err = withRun(o, func(r *run) (err error) {
		if !r.opts.InPlace {
			applied, err = r.apply(ctx)
		}
		return err
	})
	return applied, err
}

func (r *run) apply(ctx context.Context) (Applied, error) {
	all, err := r.workSince(r.state.Lineage.Base, r.state.Trees)
	if err != nil {
		return Applied{}, err
	}
	if err := clearTemps(r.opts.Project, all.paths()); err != nil {
		return Applied{}, err
	}
	// Ignored files in the work's way are read too, so that they show as conflicts.
	project, leftOut, err := r.scanProject(ctx, all.paths())
	if err != nil {
		return Applied{}, err
	}
	base, err := r.commonBase(ctx, project)
	if err != nil {
		return Applied{}, err
	}
	fresh, err := r.workSince(base, r.state.Trees)
	if err != nil {
		return Applied{}, err
	}
	m, err := r.merge(ctx, project, fresh.changes, fresh.to.root)
	if err != nil {
		return Applied{}, err
	}
	if conflicts := conflicts(m, fresh, leftOut); len(conflicts) > 0 {
		return Applied{}, &ConflictError{conflicts}
	}
	if len(m.changed) == 0 {
		return Applied{}, nil
	}
	if discarded, err := r.wouldDiscard(ctx, fresh, m.changed); err != nil {
		return Applied{}, err
	} else if len(discarded) > 0 {
		return Applied{}, fmt.Errorf("the run threw away changes of yours that no commit holds: %w", &ConflictError{discarded})
	}
	notable, err := r.notable(m)
	if err != nil {
		return Applied{}, err
	}
	if err := r.project.Checkout(ctx, m.tree); err != nil {
		return Applied{}, fmt.Errorf("apply the work: %w", errors.Join(err, r.unapply(context.WithoutCancel(ctx), project, m, all.paths())))
	}
	// This comes last: after a crash, files that were written merge with themselves.
	return Applied{m.changed, notable}, r.deliver(all, "")
}

// clearTemps removes what an Apply that was killed left beside the given files.
func clearTemps(project string, files []string) error {
	root, err := os.OpenRoot(project)
	if err != nil {
		return err
	}
	defer root.Close()
	dirs := map[string]bool{}
	for _, file := range files {
		dirs[path.Dir(file)] = true
	}
	for dir := range dirs {
		folder, err := root.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
		if err != nil {
			continue // then nothing was written there
		}
		names, _ := folder.Readdirnames(0)
		for _, name := range names {
			if tree.IsTemp(name) {
				_ = unix.Unlinkat(int(folder.Fd()), name, 0) // one that stays is in no one's way
			}
		}
		_ = folder.Close()
	}
	return nil
}

// conflicts adds to those of the merge the files that would replace something left out.
func conflicts(m merged, w work, leftOut []string) []string {
	var paths []string
	for _, c := range m.conflicts {
		paths = append(paths, c.Path)
	}
	for _, c := range w.changes {
		inTheWay := len(below(leftOut, c.Path+"/")) > 0
		for at, b := range []byte(c.Path + "/") {
			if b == '/' {
				_, found := slices.BinarySearch(leftOut, c.Path[:at])
				inTheWay = inTheWay || found
			}
		}
		if inTheWay && c.New.Exists() {
			paths = append(paths, c.Path)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// unapply takes back what a failed Apply wrote, but no change that the person made meanwhile.
func (r *run) unapply(ctx context.Context, before store.ID, m merged, also []string) error {
	now, _, err := r.scanProject(ctx, also)
	if err != nil {
		return err
	}
	written, err := r.forest.Diff(m.tree, before, nil)
	if err != nil {
		return err
	}
	back, err := r.merge(ctx, now, written, before)
	if err != nil {
		return err
	}
	return r.project.Checkout(ctx, back.tree)
}
