package tree

import (
	"sort"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"sbx/checkpoint/store"
	"sbx/internal/paths"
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
	hollow atomic.Int64 // such bytes that were read since all were last counted
	kept   *store.ID    // what Rely was given since the last Scan
	watch  *watch

	shelf   shelf     // of the last Shed
	byInode pathIndex // the files on it
}

// A node is an Entry with the identity of the file that it was read from.
type node struct {
	Entry
	inode    uint64
	ctime    int64
	settled  bool // any later write must change ctime; of a folder, children are also all the names in it
	linked   bool // it has other names; not kept in the cache
	children []node
	folded   *fold // in place of children; see unfold
}

func describe(name string, st *unix.Stat_t) node {
	n := node{Entry: Entry{Name: name, Mode: st.Mode}, inode: st.Ino, ctime: st.Ctim.Nano()}
	if n.IsDir() {
		return n
	}
	n.MTime, n.Size = st.Mtim.Nano(), st.Size
	if n.linked = st.Nlink > 1; !n.IsFile() && !n.IsLink() {
		n.Size = int64(st.Rdev)
	}
	return n
}

func (n *node) sameFile(other *node) bool {
	return n.Mode == other.Mode && n.MTime == other.MTime && n.Size == other.Size && n.inode == other.inode && n.ctime == other.ctime
}

// settledBy reports whether a write after the moment must change n's ctime.
func (n *node) settledBy(moment time.Time) bool {
	if moment = moment.Add(-settleTime); n.wholeSeconds() {
		moment = moment.Add(-2 * time.Second)
	}
	return n.ctime < moment.UnixNano()
}

// wholeSeconds reports whether n seems to be on a file system with coarse timestamps.
func (n *node) wholeSeconds() bool { return n.ctime%int64(time.Second) == 0 }

func (n *node) child(name string) *node {
	n.unfold()
	// It reads only their names, since other children may be unfolding.
	if i, found := sort.Find(len(n.children), func(i int) int { return strings.Compare(name, n.children[i].Name) }); found {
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
	n.unfold()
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
		n.ID, n.children, n.settled = id, children, false
	}
	return err
}

// Tree returns the tree of the last Scan or Checkout.
func (f *Folder) Tree() store.ID { return f.known().ID }

// Files counts what the last Scan or Checkout found, folders aside.
func (f *Folder) Files() int { return f.known().files() }

func (n *node) files() (count int) {
	if n.folded != nil {
		return n.folded.files
	}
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
	n.unfold()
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

// localDevice returns the device of path if only this kernel writes its file system, which then dates and
// reports every change to a folder's names. Otherwise it returns zero.
func localDevice(path string) uint64 {
	var system unix.Statfs_t
	var st unix.Stat_t
	if unix.Statfs(path, &system) != nil || unix.Stat(path, &st) != nil || !paths.IsLocalDisk(system.Type) {
		return 0
	}
	return st.Dev
}
