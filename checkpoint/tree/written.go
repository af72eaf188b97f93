package tree

import "slices"

// addWritten adds to top the files that writers have open, and unsettles those that are mapped.
// Most writers last for many scans, so the nodes are searched only for new ones.
func (f *Folder) addWritten(top *changed, writers *Writers) {
	written, fresh := map[uint64][]string{}, map[uint64]bool{}
	for inode := range writers.open {
		paths, known := f.watch.written[inode]
		if !known {
			paths, fresh[inode] = f.byInode.get(inode), true // a folded node never moves, so its shelved path holds
		}
		written[inode] = paths
	}
	if len(fresh) > 0 {
		f.root.search(nil, fresh, written)
	}
	for inode, paths := range written {
		slices.Sort(paths)
		written[inode] = slices.DeleteFunc(slices.Compact(paths), func(path string) bool {
			n := f.root.at(path[1:])
			if !n.Exists() || n.IsDir() || n.inode != inode {
				return true
			}
			if top.at(path); writers.mapped[inode] {
				n.unsettle()
			}
			return false
		})
	}
	f.watch.written = written
}

// search adds the paths of the wanted inodes, passing over what is folded.
func (n *node) search(path []byte, wanted map[uint64]bool, found map[uint64][]string) {
	for i := range n.children {
		if child := &n.children[i]; child.IsDir() {
			child.search(append(append(path, '/'), child.Name...), wanted, found)
		} else if wanted[child.inode] {
			found[child.inode] = append(found[child.inode], string(path)+"/"+child.Name)
		}
	}
}

// met follows each node that a scan makes. Nodes that are made in any other way lose track.
func (w *watch) met(n *node, path string) {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if paths, open := w.written[n.inode]; open {
		w.written[n.inode] = append(paths, path)
	}
}
