package checkpoint

import (
	"context"
	"errors"
	"slices"
	"strings"

	"sbx/checkpoint/gitobj"
	"sbx/checkpoint/hostgit"
	"sbx/checkpoint/store"
	"sbx/checkpoint/tree"
	"sbx/internal/scratch"
)

// undoes reports whether a change throws away all that the person had not committed at its path, as
// `git reset --hard` and `git clean` do. The workspace has file there, and the branch would have placed.
func (d *draft) undoes(c tree.Change, file, placed hostgit.File) (bool, error) {
	committed := d.parent[c.Path]
	if replaces, err := d.replacesPersons(c, d.arrivals); !replaces || placed.ID != file.ID {
		return false, err
	}
	before, err := d.fileIn(d.work.from, c.Path)
	if err != nil || before.ID == committed.ID || before.ID == file.ID {
		return false, err
	}
	persons, err := d.fileIn(d.base, c.Path)
	return persons.ID != committed.ID, err
}

// arrivals returns the contents that the work wrote, which tell a move from a deletion.
func (w work) arrivals() map[store.ID]bool {
	written := map[store.ID]bool{}
	for _, c := range w.changes {
		written[c.New.ID] = true
	}
	return written
}

// replacesPersons reports whether a change ends a version that is the person's, and not the run's own earlier work. A move ends none.
func (r *run) replacesPersons(c tree.Change, arrivals map[store.ID]bool) (bool, error) {
	if !c.Old.Exists() || !c.New.Exists() && arrivals[c.Old.ID] {
		return false, nil
	}
	persons, err := r.forest.Lookup(r.state.Lineage.Start, c.Path)
	return err == nil && persons.Same(c.Old), err
}

// wouldDiscard returns those of the sorted paths, changed, where the work undoes what no commit holds.
func (r *run) wouldDiscard(ctx context.Context, w work, changed []string) ([]string, error) {
	atTop, err := r.undoneAtTop(ctx, w)
	nested, unread := r.undoneInNested(ctx, w)
	paths := slices.Concat(atTop, nested)
	slices.Sort(paths)
	return slices.DeleteFunc(paths, func(path string) bool {
		_, changes := slices.BinarySearch(changed, path)
		return !changes
	}), errors.Join(err, unread)
}

func (r *run) undoneAtTop(ctx context.Context, w work) (paths []string, err error) {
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
	return d.undone, nil
}

// undoneInNested returns the uncommitted files of repositories inside the project that the work deletes, or puts back as they are committed.
func (r *run) undoneInNested(ctx context.Context, w work) (paths []string, _ error) {
	git, err := r.git()
	if err != nil {
		return nil, err
	}
	arrivals, heads := w.arrivals(), map[string]map[string]hostgit.File{}
	for _, c := range w.changes {
		folder, name, err := w.from.locate(c.Path)
		if err != nil {
			return nil, err
		} else if folder == nil || folder.repoDir == "" || folder.conversion(name) == gitobj.Foreign {
			continue
		}
		if replaces, err := r.replacesPersons(c, arrivals); err != nil {
			return nil, err
		} else if !replaces {
			continue
		}
		if heads[folder.repoDir] == nil {
			if heads[folder.repoDir], err = git.In(folder.repo).Files(ctx, folder.repo.Head); err != nil {
				return nil, err
			}
		}
		committed := heads[folder.repoDir][strings.TrimPrefix(c.Path, folder.repoDir)].ID
		wasCommitted, unreadOld := r.isBlob(c.Old, committed, folder, name)
		isCommitted, unreadNew := r.isBlob(c.New, committed, folder, name)
		if err := errors.Join(unreadOld, unreadNew); err != nil {
			return nil, err
		}
		if !wasCommitted && (isCommitted || !c.New.Exists()) {
			paths = append(paths, c.Path)
		}
	}
	return paths, nil
}

// isBlob reports whether e, as it is or as git would convert the file of that name, has the given id.
func (r *run) isBlob(e tree.Entry, id string, folder *storedFolder, name string) (bool, error) {
	if !e.Exists() || id == "" {
		return false, nil
	}
	for _, conversion := range slices.Compact([]gitobj.Conversion{gitobj.Verbatim, folder.conversion(name)}) {
		content, err := conversion.Apply(r.content(e))
		if err != nil {
			return false, err
		}
		if got, err := folder.repo.Format.ID(gitobj.KindBlob, content); got == id || err != nil {
			return err == nil, err
		}
	}
	return false, nil
}
