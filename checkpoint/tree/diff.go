package tree

import (
	"maps"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/checkpoint/store"
)

// A Change is a path whose two sides are not the Same. A side is a folder only if that is empty.
type Change struct {
	Path     string
	Old, New Entry
}

// Diff lists the changes from one tree to another, at a cost that grows with them alone.
// It does not look into folders for which skip is true.
func (f *Forest) Diff(from, to store.ID, skip func(name string) bool) ([]Change, error) {
	var changes []Change
	var compare func(dir string, from, to store.ID) error
	compare = func(dir string, from, to store.ID) error {
		if from == to {
			return nil
		}
		before, err := f.Entries(from)
		if err != nil {
			return err
		}
		after, err := f.Entries(to)
		if err != nil {
			return err
		}
		return pairs(before, after, func(name string, a, b Entry) error {
			if a.Same(b) || skip != nil && skip(name) {
				return nil
			}
			if c := (Change{dir + name, a.Leaf(), b.Leaf()}); (!a.IsDir() || !b.IsDir()) && !c.Old.Same(c.New) {
				changes = append(changes, c)
			}
			return compare(dir+name+"/", a.Subtree(), b.Subtree())
		})
	}
	err := compare("", from, to)
	return changes, err
}

// Leaf returns e, unless it is a folder that its entries stand for.
func (e Entry) Leaf() Entry {
	if e.Subtree() != (store.ID{}) {
		return Entry{}
	}
	return e
}

// Edit returns root with each path set to its entry; the zero Entry removes. An entry
// replaces whatever is in its way. The tree model says which emptied folders stay, and
// lends its permissions to new ones.
func (f *Forest) Edit(root store.ID, edits map[string]Entry, model store.ID) (store.ID, error) {
	if len(edits) == 0 {
		return root, nil
	}
	entries, err := f.Entries(root)
	if err != nil {
		return root, err
	}
	models, err := f.Entries(model)
	if err != nil {
		return root, err
	}
	byName := make(map[string]Entry, len(entries))
	for _, e := range entries {
		byName[e.Name] = e
	}
	deeper := map[string]map[string]Entry{}
	for path, e := range edits {
		name, rest, isDeeper := strings.Cut(path, "/")
		if !isDeeper {
			byName[name] = e
			continue
		}
		if deeper[name] == nil {
			deeper[name] = map[string]Entry{}
		}
		deeper[name][rest] = e
	}
	for name, inside := range deeper {
		e, like := byName[name], Find(models, name)
		id, err := f.Edit(e.Subtree(), inside, like.Subtree())
		switch empty := id == (store.ID{}); {
		case err != nil:
			return root, err
		case empty && !e.IsDir():
		case empty && !like.IsDir():
			e = Entry{}
		case e.IsDir():
			e.ID = id
		case like.IsDir():
			e = Entry{Mode: like.TameMode(), ID: id}
		default:
			e = Entry{Mode: unix.S_IFDIR | 0o755, ID: id}
		}
		byName[name] = e
	}
	entries = nil
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if e := byName[name]; e.Exists() {
			e.Name = name
			entries = append(entries, e)
		}
	}
	return f.save(entries)
}

// TameMode returns e's mode as it may arrive in someone else's folder: usable by its
// owner, writable by no one else, and with no special bit.
func (e Entry) TameMode() uint32 {
	switch {
	case e.IsDir():
		return e.Mode&(unix.S_IFMT|0o755) | 0o700
	case e.IsFile():
		return e.Mode&(unix.S_IFMT|0o755) | 0o600
	}
	return e.Mode
}
