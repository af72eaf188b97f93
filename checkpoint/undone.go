package checkpoint

import (
	"context"
	"errors"
	"slices"

	"sbx/checkpoint/hostgit"
	"sbx/checkpoint/tree"
	"sbx/internal/scratch"
)

// undoes reports whether a change throws away all that the person had not committed at its path, as
// `git reset --hard` and `git clean` do. The workspace has file there, and the branch would have placed.
func (d *draft) undoes(c tree.Change, file, placed hostgit.File) (bool, error) {
	committed := d.parent[c.Path]
	if placed.ID != file.ID || !c.Old.Exists() || !c.New.Exists() && d.arrivals[c.Old.ID] {
		return false, nil
	}
	// Anything else is the run's own earlier work.
	if persons, err := d.forest.Lookup(d.state.Lineage.Start, c.Path); err != nil || !persons.Same(c.Old) {
		return false, err
	}
	before, err := d.fileIn(d.work.from, c.Path)
	if err != nil || before.ID == committed.ID || before.ID == file.ID {
		return false, err
	}
	persons, err := d.fileIn(d.base, c.Path)
	return persons.ID != committed.ID, err
}

// wouldDiscard returns those of the sorted paths, changed, where the work undoes what no commit holds.
func (r *run) wouldDiscard(ctx context.Context, w work, changed []string) (paths []string, err error) {
	head := r.origin.top().Head
	if head == "" {
		return nil, nil
	}
	dir, remove, err := scratch.Folder() // the run's own is for the holder of its lock
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, remove()) }()
	p, err := r.newPublisher(ctx, dir)
	if err != nil {
		return nil, err
	}
	objects, err := p.own.Objects(ctx)
	if err != nil {
		return nil, err
	}
	defer objects.Close()
	d, err := p.newDraft(w, head, objects, false)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(d.undone, func(path string) bool {
		_, changes := slices.BinarySearch(changed, path)
		return !changes
	}), nil
}
