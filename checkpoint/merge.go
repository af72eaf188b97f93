package checkpoint

import (
	"context"
	"maps"
	"slices"
	"time"

	"sbx/checkpoint/gitobj"
	"sbx/checkpoint/store"
	"sbx/checkpoint/tree"
)

// merged is the outcome of a three-way merge. A path in conflict is as it was.
type merged struct {
	tree      store.ID
	changed   []string
	conflicts []tree.Change
}

// merge makes changes in the tree into, which may have changes of its own. They lead to the tree model.
func (r *run) merge(ctx context.Context, into store.ID, changes []tree.Change, model store.ID) (m merged, err error) {
	m.tree = into
	// Removals go first, as they make room: for a file where a folder was, and the other way round.
	for _, removals := range []bool{true, false} {
		edits := map[string]tree.Entry{}
		for _, c := range changes {
			if c.New.Exists() == removals {
				continue
			}
			ours, blocked, err := r.occupant(m.tree, c.Path)
			if err != nil {
				return m, err
			}
			result, clean, err := r.mergeEntry(ctx, c.Old, ours, c.New)
			switch {
			case err != nil:
				return m, err
			case !clean || blocked && result.Exists():
				m.conflicts = append(m.conflicts, c)
			case !result.Same(ours):
				edits[c.Path] = touched(result, ours)
			}
		}
		m.changed = slices.AppendSeq(m.changed, maps.Keys(edits))
		if m.tree, err = r.forest.Edit(m.tree, edits, model); err != nil {
			return m, err
		}
	}
	slices.Sort(m.changed)
	return m, nil
}

// occupant returns the entry at path, and whether a file or link stands where a folder above it should.
func (r *run) occupant(root store.ID, path string) (e tree.Entry, blocked bool, err error) {
	for at, b := range []byte(path) {
		if b == '/' {
			if e, err = r.forest.Lookup(root, path[:at]); !e.IsDir() {
				return tree.Entry{}, e.Exists(), err
			}
		}
	}
	e, err = r.forest.Lookup(root, path)
	return e, false, err
}

// mergeEntry merges one path, of which base and theirs are no folders unless empty.
func (r *run) mergeEntry(ctx context.Context, base, ours, theirs tree.Entry) (_ tree.Entry, clean bool, err error) {
	// An empty folder is no one's work.
	vacant := func(e tree.Entry) bool { return !e.Exists() || e.IsDir() && e.ID == store.ID{} }
	switch {
	case ours.Same(theirs):
		return ours, true, nil
	case base.IsFile() && ours.IsFile() && theirs.IsFile():
		return r.mergeFile(ctx, base, ours, theirs)
	case ours.Same(base) || vacant(ours) && vacant(base) && theirs.Exists():
		theirs.Mode = theirs.TameMode()
		return theirs, true, nil
	}
	return ours, vacant(theirs) && (vacant(base) || ours.IsDir() || !ours.Exists()), nil
}

func (r *run) mergeFile(ctx context.Context, base, ours, theirs tree.Entry) (result tree.Entry, clean bool, err error) {
	result = ours
	if ours.ID == base.ID {
		result, result.Mode = theirs, ours.Mode
	}
	if base.Executable() != theirs.Executable() {
		if result.Mode &^= 0o111; theirs.Executable() {
			result.Mode |= result.Mode&0o044>>2 | 0o100
		}
	}
	if ours.ID == base.ID || theirs.ID == base.ID || ours.ID == theirs.ID {
		return result, true, nil
	}
	text, clean, err := r.mergeText(ctx, r.content(base), r.content(ours), r.content(theirs))
	if !clean {
		return ours, false, err
	}
	result, err = r.forest.WithContent(ctx, result, text)
	return result, true, err
}

func (r *run) mergeText(ctx context.Context, base, ours, theirs gitobj.Content) (text []byte, clean bool, err error) {
	var texts [3][]byte
	for i, content := range []gitobj.Content{base, ours, theirs} {
		if content.Size > tree.MaxText {
			return nil, false, nil
		}
		if texts[i], err = content.Read(); err != nil {
			return nil, false, err
		}
	}
	git, err := r.git()
	if err != nil {
		return nil, false, err
	}
	return git.MergeText(ctx, texts[0], texts[1], texts[2])
}

// touched dates e so that nothing built from the file it replaces passes for current:
// make looks for a newer time, and Python for another size or another whole second.
func touched(e, replaced tree.Entry) tree.Entry {
	if !e.Exists() || e.IsDir() {
		return e
	}
	const second = int64(time.Second)
	if e.MTime = time.Now().UnixNano(); e.Size == replaced.Size && e.MTime/second == replaced.MTime/second {
		e.MTime += second - e.MTime%second
	}
	return e
}
