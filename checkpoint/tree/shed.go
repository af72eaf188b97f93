package tree

import "encoding/binary"

// A fold stands for the children of a folder's node while they are on a shelf. There they are
// a count, and the status of each, followed for a folder by the numbers of its own fold.
type fold struct {
	shelf     shelf
	at, files int
}

// unfold comes before any use of n's children. It is not safe for concurrent use on one node.
func (n *node) unfold() {
	if n.folded == nil {
		return
	}
	d := n.folded.shelf.from(n.folded.at)
	n.children = make([]node, d.number())
	for i := range n.children {
		child := &n.children[i]
		if child.readStatus(d); child.IsDir() {
			child.folded = &fold{n.folded.shelf, int(d.number()), int(d.number())}
		}
	}
	n.folded = nil
}

// unfolded counts the nodes below n that are in memory.
func (n *node) unfolded() int {
	count := len(n.children)
	for i := range n.children {
		count += n.children[i].unfolded()
	}
	return count
}

// putFolder shelves all that is below n, and shows visit each file. n is a copy, so what it unfolds is soon garbage.
func (s *shelver) putFolder(n node, path []byte, visit func(file *node, dir []byte)) fold {
	n.unfold()
	data, files := binary.AppendUvarint(make([]byte, 0, 96*len(n.children)), uint64(len(n.children))), 0
	for i := range n.children {
		child := &n.children[i]
		if data = child.appendStatus(data); !child.IsDir() {
			visit(child, path)
			files++
			continue
		}
		inner := s.putFolder(*child, append(append(path, child.Name...), '/'), visit)
		data = binary.AppendUvarint(binary.AppendUvarint(data, uint64(inner.at)), uint64(inner.files))
		files += inner.files
	}
	return fold{at: s.put(data), files: files}
}

// Shed frees the memory for what is known of the files, if that is over keep names. Nothing is
// forgotten, and the watches stay: a folder's files come back when they are next looked at.
func (f *Folder) Shed(keep int) error {
	defer func() { f.shelf.rest() }()
	if f.root == nil {
		return nil
	}
	indexes, held := f.watch.indexes(), f.root.unfolded()
	for _, x := range indexes {
		held += len(x.recent)
	}
	if held <= keep {
		return nil
	}
	var top fold
	var byInode table
	tables := make([]table, len(indexes))
	fresh, err := newShelf(f.cache, func(s *shelver) {
		var rows []row
		top = s.putFolder(*f.root, []byte("/"), func(file *node, dir []byte) {
			if f.care != Personal { // where no writers are known
				rows = append(rows, s.putPath(file.inode, string(dir)+file.Name))
			}
		})
		byInode = s.putTable(rows)
		for i, x := range indexes {
			tables[i] = s.putIndex(x)
		}
	})
	if err != nil {
		return err
	}
	f.shelf.remove()
	f.shelf, top.shelf = fresh, fresh
	f.root.children, f.root.folded, f.byInode = nil, &top, pathIndex{shelf: fresh, table: byInode}
	for i, x := range indexes {
		*x = pathIndex{shelf: fresh, table: tables[i]}
	}
	return nil
}

// Close ends Watch and saves the cache.
func (f *Folder) Close() error {
	f.Unwatch()
	err := f.SaveCache()
	if f.shelf != nil {
		f.shelf.remove()
		f.root, f.shelf, f.byInode = nil, nil, pathIndex{}
	}
	return err
}

// Shed forgets the trees that were read, if they have over keep entries.
func (f *Forest) Shed(keep int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.held > keep {
		clear(f.recent)
		f.held = 0
	}
}
