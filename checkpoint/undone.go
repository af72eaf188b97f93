package checkpoint

import (
	"context"
	"errors"
	"slices"
	"strings"

	"sbx/checkpoint/gitobj"
	"sbx/checkpoint/hostgit"
	"sbx/checkpoint/tree"
	"sbx/internal/scratch"
)

// undoes reports whether a change throws away all that the person had not committed at its path, as
// `git reset --hard` and `git clean` do. The workspace has file there, and the branch would have placed.
func (d *draft) undoes(c tree.Change, file, placed hostgit.File) (bool, error) {
	committed := d.parent[c.Path]
	if replaces, err := d.replacesPersons(c); !replaces || placed.ID != file.ID {
		return false, err
	}
	before, err := d.fileIn(d.work.from, c.Path)
	if err != nil || before.ID == committed.ID || before.ID == file.ID {
		return false, err
	}
	persons, err := d.fileIn(d.base, c.Path)
	return persons.ID != committed.ID, err
}

// replacesPersons reports whether a change ends a version that is the person's, and not the run's own earlier work. A move ends none.
func (d *draft) replacesPersons(c tree.Change) (bool, error) {
	if !c.Old.Exists() || !c.New.Exists() && d.arrivals[c.Old.ID] {
		return false, nil
	}
	persons, err := d.forest.Lookup(d.state.Lineage.Start, c.Path)
	return err == nil && persons.Same(c.Old), err
}

// undoesNested is undoes for a file in a repository inside the project. Heads keeps what each has committed, by its folder.
func (d *draft) undoesNested(c tree.Change, heads map[string]map[string]hostgit.File) (_ bool, err error) {
	folder, name, err := d.work.from.locate(c.Path)
	if folder == nil || folder.repoDir == "" || folder.conversion(name) == gitobj.Foreign {
		return false, err
	}
	if replaces, err := d.replacesPersons(c); !replaces {
		return false, err
	}
	if heads[folder.repoDir] == nil {
		git, err := d.git()
		if err != nil {
			return false, err
		}
		if heads[folder.repoDir], err = git.In(folder.repo).Files(d.ctx, folder.repo.Head); err != nil {
			return false, err
		}
	}
	isCommitted := func(e tree.Entry) bool { // as it is, or as git would convert it
		return slices.ContainsFunc([]gitobj.Conversion{gitobj.Verbatim, folder.conversion(name)}, func(conversion gitobj.Conversion) bool {
			file, unread := d.entryBlob(e, conversion)
			if err = errors.Join(err, unread); err != nil {
				return false
			}
			id, unhashed := folder.repo.Format.ID(gitobj.KindBlob, file.Content)
			err = unhashed
			return id == heads[folder.repoDir][strings.TrimPrefix(c.Path, folder.repoDir)].ID
		})
	}
	undone := (!c.New.Exists() || isCommitted(c.New)) && !isCommitted(c.Old)
	return undone, err
}

// wouldDiscard returns those of the sorted paths, changed, where the work undoes what no commit holds.
func (r *run) wouldDiscard(ctx context.Context, w work, changed []string) (paths []string, err error) {
	if !r.origin.top().Exists() {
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
	d, err := p.newDraft(w, r.origin.top().Head, objects, false)
	if err != nil {
		return nil, err
	}
	heads := map[string]map[string]hostgit.File{}
	for _, c := range w.changes {
		if undone, err := d.undoesNested(c, heads); err != nil {
			return nil, err
		} else if undone {
			d.undone = append(d.undone, c.Path)
		}
	}
	slices.Sort(d.undone)
	return slices.DeleteFunc(d.undone, func(path string) bool {
		_, changes := slices.BinarySearch(changed, path)
		return !changes
	}), nil
}
