package tree

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"sbx/checkpoint/store"
)

// Care says how a Folder may be treated.
type Care int

const (
	// Private is sbx's own folder. Permissions are lifted for a moment where they deny its owner.
	Private Care = iota
	// Layer is Private, and the upper layer of an overlay, whose extended attributes are kept.
	Layer
	// Disposable is Private, but only ever checked out to, so that Scan stores nothing.
	Disposable
	// Shared is the person's folder, with an agent at work in it. Checkout replaces
	// only what Scan saw, and syncs what it writes.
	Shared
	// Personal is Shared, except that Scan changes no permissions.
	Personal
)

func (c Care) guarded() bool { return c >= Shared }

// A Folder is a folder on disk, with what is known of its files. It is not safe for concurrent use.
type Folder struct {
	forest *Forest
	path   string
	cache  string
	care   Care
	root   *node
	behind atomic.Int64 // what a next start would do again for lack of a newer cache file, as bytes to read
	kept   *store.ID    // what Rely was given since the last Scan
	watch  *watch
}

// A node is an Entry with the identity of the file that it was read from.
type node struct {
	Entry
	inode    uint64
	ctime    int64
	settled  bool // any later write must change ctime
	linked   bool // it has other names; not kept in the cache
	children []node
}

func describe(name string, st *unix.Stat_t) node {
	n := node{Entry: Entry{Name: name, Mode: st.Mode}}
	if n.IsDir() {
		return n
	}
	n.MTime, n.Size, n.inode, n.ctime = st.Mtim.Nano(), st.Size, st.Ino, st.Ctim.Nano()
	if n.linked = st.Nlink > 1; !n.IsFile() && !n.IsLink() {
		n.Size = int64(st.Rdev)
	}
	return n
}

func (n *node) sameFile(other *node) bool {
	return n.Mode == other.Mode && n.MTime == other.MTime && n.Size == other.Size && n.inode == other.inode && n.ctime == other.ctime
}

// wholeSeconds reports whether n seems to be on a file system with coarse timestamps.
func (n *node) wholeSeconds() bool { return n.ctime%int64(time.Second) == 0 }

func (n *node) child(name string) *node {
	if i, found := slices.BinarySearchFunc(n.children, name, func(c node, name string) int { return strings.Compare(c.Name, name) }); found {
		return &n.children[i]
	}
	return &nothing
}

// childAt is child, with a guess at its place.
func (n *node) childAt(i int, name string) *node {
	if i < len(n.children) && n.children[i].Name == name {
		return &n.children[i]
	}
	return n.child(name)
}

var nothing node

func entriesOf(nodes []node) []Entry {
	entries := make([]Entry, len(nodes))
	for i := range nodes {
		entries[i] = nodes[i].Entry
	}
	return entries
}

// Folder returns the folder at path. What is known of it lasts in the file cache, which may be lost at any time.
func (f *Forest) Folder(path, cache string, care Care) *Folder {
	return &Folder{forest: f, path: path, cache: cache, care: care}
}

// Rely says that nothing but the given tree is sure to be still in the store. The next Scan reads
// again whatever else it knew.
func (f *Folder) Rely(kept store.ID) { f.kept = &kept }

// reduce makes n describe the stored tree id, and keeps what it knows of the files that are the same there.
func (n *node) reduce(forest *Forest, id store.ID) error {
	if n.ID == id {
		return nil
	}
	entries, err := forest.Entries(id)
	children := make([]node, len(entries))
	for i, e := range entries {
		if old := n.child(e.Name); old.Entry == e || old.IsDir() && e.IsDir() {
			children[i] = *old
		}
		if e.IsDir() && err == nil {
			err = children[i].reduce(forest, e.ID)
		}
		children[i].Entry = e
	}
	if err == nil {
		n.ID, n.children = id, children
	}
	return err
}

// Tree returns the tree of the last Scan or Checkout.
func (f *Folder) Tree() store.ID { return f.known().ID }

// Files counts what the last Scan or Checkout found, folders aside.
func (f *Folder) Files() int { return f.known().files() }

func (n *node) files() (count int) {
	for i := range n.children {
		if child := &n.children[i]; child.IsDir() {
			count += child.files()
		} else {
			count++
		}
	}
	return count
}

// Paths lists what Files counts.
func (f *Folder) Paths() []string { return f.known().appendPaths(nil, nil) }

func (n *node) appendPaths(paths []string, dir []byte) []string {
	for i := range n.children {
		if child := &n.children[i]; child.IsDir() {
			paths = child.appendPaths(paths, append(append(dir, child.Name...), '/'))
		} else {
			paths = append(paths, string(dir)+child.Name)
		}
	}
	return paths
}

// Has reports whether the last Scan or Checkout found path.
func (f *Folder) Has(path string) bool { return f.known().at(path).Exists() }

func (n *node) at(path string) *node {
	for name := range strings.SplitSeq(path, "/") {
		n = n.child(name)
	}
	return n
}

func (n *node) unsettle() {
	if n.Exists() {
		n.settled = false
	}
}

func (f *Folder) known() *node {
	if f.root != nil {
		return f.root
	}
	f.root = &node{}
	// Without a sound cache, every file is read again.
	data, _ := os.ReadFile(f.cache)
	if len(data) > 4 && crc32.ChecksumIEEE(data[4:]) == binary.BigEndian.Uint32(data) {
		if d := (decoder{data: data[4:]}); d.number() == format {
			f.root.decode(&d)
		}
	}
	return f.root
}

func (n *node) decode(d *decoder) {
	n.Entry = d.entry()
	n.inode, n.ctime, n.settled = d.number(), int64(d.number()), d.number() == 1
	n.children = make([]node, d.number())
	for i := range n.children {
		n.children[i].decode(d)
	}
}

func (n *node) encode(data []byte) []byte {
	data = n.appendTo(data)
	settled := uint64(0)
	if n.settled {
		settled = 1
	}
	for _, number := range [...]uint64{n.inode, uint64(n.ctime), settled, uint64(len(n.children))} {
		data = binary.AppendUvarint(data, number)
	}
	for i := range n.children {
		data = n.children[i].encode(data)
	}
	return data
}

// learned notes that the cache lacks an entry of that size.
func (f *Folder) learned(size int64) { f.behind.Add(size + 16<<10) }

// SaveCache writes the cache, if that is cheaper than learning its news again. It flushes the store first, as the cache names contents.
func (f *Folder) SaveCache() error {
	if f.behind.Load() == 0 {
		return nil
	}
	size := 110 * f.Files() // about
	if f.behind.Load() < int64(size/8) {
		return nil
	}
	if err := f.forest.Flush(); err != nil {
		return err
	}
	data := f.root.encode(append(make([]byte, 4, 5+size), format))
	binary.BigEndian.PutUint32(data, crc32.ChecksumIEEE(data[4:]))
	// Renaming over the old cache would have ext4 write the new one out at once.
	if err := os.Remove(f.cache); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	f.behind.Store(0)
	return os.WriteFile(f.cache, data, 0o600)
}
