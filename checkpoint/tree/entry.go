// Package tree stores folders as content-addressed trees, compares and edits them,
// and keeps folders on disk in step with them.
//
// Paths are relative, with slashes. The zero ID is the empty tree.
package tree

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"sbx/checkpoint/store"
)

// format is the first byte of a stored tree.
const format = 1

// An Entry is one name in a folder. The zero Entry stands for nothing there.
type Entry struct {
	Name    string
	Mode    uint32   // type and permissions, as stat gives them
	Chunked bool     // ID names a list of chunks
	MTime   int64    // in nanoseconds; not kept for folders
	Size    int64    // for a device, its number
	ID      store.ID // a file's content, a link's target or a folder's tree
	Attrs   string   // in a Layer: the overlay's extended attributes
}

// Exists reports whether e stands for something.
func (e Entry) Exists() bool { return e.Mode != 0 }

// IsDir reports whether e is a folder.
func (e Entry) IsDir() bool { return e.Mode&unix.S_IFMT == unix.S_IFDIR }

// IsFile reports whether e is a regular file.
func (e Entry) IsFile() bool { return e.Mode&unix.S_IFMT == unix.S_IFREG }

// IsLink reports whether e is a symbolic link.
func (e Entry) IsLink() bool { return e.Mode&unix.S_IFMT == unix.S_IFLNK }

// Executable reports whether e is a file that its owner may run.
func (e Entry) Executable() bool { return e.IsFile() && e.Mode&unix.S_IXUSR != 0 }

// Same reports whether e and other differ in nothing that git records.
func (e Entry) Same(other Entry) bool {
	return e.Mode&unix.S_IFMT == other.Mode&unix.S_IFMT && e.ID == other.ID && e.Executable() == other.Executable()
}

// Subtree returns the tree of a folder, and the empty tree for anything else.
func (e Entry) Subtree() store.ID {
	if e.IsDir() {
		return e.ID
	}
	return store.ID{}
}

const (
	flagChunked = 1 << iota
	flagAttrs
)

func (e Entry) appendTo(data []byte) []byte {
	data = appendText(data, e.Name)
	flags := uint64(0)
	if e.Chunked {
		flags |= flagChunked
	}
	if e.Attrs != "" {
		flags |= flagAttrs
	}
	for _, number := range [...]uint64{uint64(e.Mode), uint64(e.MTime), uint64(e.Size), flags} {
		data = binary.AppendUvarint(data, number)
	}
	if data = append(data, e.ID[:]...); e.Attrs != "" {
		data = appendText(data, e.Attrs)
	}
	return data
}

// A decoder reads zeros once its input has run short.
type decoder struct {
	data  []byte
	short bool
}

func (d *decoder) number() uint64 {
	number, size := binary.Uvarint(d.data)
	d.short = d.short || size <= 0
	d.data = d.data[max(size, 0):]
	return number
}

func (d *decoder) bytes(count uint64) []byte {
	if count > uint64(len(d.data)) {
		d.short = true
		return nil
	}
	taken := d.data[:count]
	d.data = d.data[count:]
	return taken
}

func (d *decoder) text() string { return string(d.bytes(d.number())) }

func (d *decoder) entry() Entry {
	e := Entry{Name: d.text(), Mode: uint32(d.number()), MTime: int64(d.number()), Size: int64(d.number())}
	flags := d.number()
	copy(e.ID[:], d.bytes(uint64(len(e.ID))))
	if e.Chunked = flags&flagChunked != 0; flags&flagAttrs != 0 {
		e.Attrs = d.text()
	}
	return e
}

// A Forest reads and writes the trees and files of one store. It is safe for concurrent use.
type Forest struct {
	*store.Store

	mu     sync.Mutex
	recent map[store.ID][]Entry
	held   int // entries in recent
}

// recentEntries bounds the memory of trees that were read.
const recentEntries = 50_000

// NewForest keeps trees in s.
func NewForest(s *store.Store) *Forest { return &Forest{Store: s, recent: map[store.ID][]Entry{}} }

func (f *Forest) save(entries []Entry) (store.ID, error) {
	if len(entries) == 0 {
		return store.ID{}, nil
	}
	data := []byte{format}
	for _, e := range entries {
		data = e.appendTo(data)
	}
	return f.Put(data)
}

// Entries returns a tree's entries by name. The caller must not change them.
func (f *Forest) Entries(id store.ID) ([]Entry, error) {
	f.mu.Lock()
	entries, known := f.recent[id]
	f.mu.Unlock()
	if known || id == (store.ID{}) {
		return entries, nil
	}
	data, err := f.Get(id)
	if err != nil {
		return nil, err
	}
	d := decoder{data: data}
	if version := d.number(); version != format {
		return nil, fmt.Errorf("a stored tree has format %d, which this sbx does not read: upgrade sbx", version)
	}
	for len(d.data) > 0 && !d.short {
		entries = append(entries, d.entry())
	}
	if d.short {
		return nil, errors.New("a stored tree is damaged")
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.held += len(entries); f.held > recentEntries {
		clear(f.recent)
		f.held = len(entries)
	}
	f.recent[id] = entries
	return entries, nil
}

// ByName is the order of a tree's entries.
func ByName(a, b Entry) int { return strings.Compare(a.Name, b.Name) }

// Find returns the entry of that name among a tree's entries.
func Find(entries []Entry, name string) Entry {
	if i, found := slices.BinarySearchFunc(entries, Entry{Name: name}, ByName); found {
		return entries[i]
	}
	return Entry{}
}

// Lookup returns the entry at path. It follows no link.
func (f *Forest) Lookup(root store.ID, path string) (Entry, error) {
	e := Entry{Mode: unix.S_IFDIR, ID: root}
	for name := range strings.SplitSeq(path, "/") {
		entries, err := f.Entries(e.Subtree())
		if err != nil {
			return Entry{}, err
		}
		e = Find(entries, name)
	}
	return e, nil
}

// pairs calls visit with the entries of a and b that share a name, in order.
func pairs(a, b []Entry, visit func(name string, a, b Entry) error) error {
	for len(a)+len(b) > 0 {
		var left, right Entry
		var name string
		if len(a) > 0 && (len(b) == 0 || a[0].Name <= b[0].Name) {
			left, name, a = a[0], a[0].Name, a[1:]
		}
		if len(b) > 0 && (name == "" || b[0].Name == name) {
			right, name, b = b[0], b[0].Name, b[1:]
		}
		if err := visit(name, left, right); err != nil {
			return err
		}
	}
	return nil
}
