package tree

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sort"

	"golang.org/x/sys/unix"
)

// A shelf is a mapped file with no name, which never changes. What lies on it takes none of this process's memory.
type shelf []byte

func (s shelf) from(at int) *decoder { return &decoder{data: s[at:]} }

// rest leaves the pages that were read to the file cache.
func (s shelf) rest() {
	if s != nil {
		_ = unix.Madvise(s, unix.MADV_DONTNEED) // else they stay
	}
}

func (s shelf) remove() {
	if s != nil {
		_ = unix.Munmap(s) // it fails only for what is not mapped
	}
}

// A shelver fills a shelf.
type shelver struct {
	out  *bufio.Writer
	size int
}

// newShelf returns what fill puts, which must be something, from the disk that beside is on.
func newShelf(beside string, fill func(*shelver)) (shelf, error) {
	file, err := os.CreateTemp(filepath.Dir(beside), tempPrefix)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := os.Remove(file.Name()); err != nil {
		return nil, err
	}
	s := &shelver{out: bufio.NewWriterSize(file, 64<<10)}
	fill(s)
	// A write that failed only later would read back as zeros.
	if err := errors.Join(s.out.Flush(), file.Sync()); err != nil {
		return nil, err
	}
	return unix.Mmap(int(file.Fd()), 0, s.size, unix.PROT_READ, unix.MAP_SHARED)
}

// put returns where data will be.
func (s *shelver) put(data []byte) (at int) {
	_, _ = s.out.Write(data) // Flush reports it
	s.size += len(data)
	return s.size - len(data)
}

// A row is a key, and where on the shelf one of its paths is.
type row struct{ key, at uint64 }

const rowSize = 16

func (s *shelver) putPath(key uint64, path string) row {
	return row{key, uint64(s.put(appendText(s.out.AvailableBuffer(), path)))}
}

// A table is where a shelf has rows, in the order of their keys.
type table struct{ at, rows int }

func (s *shelver) putTable(rows []row) table {
	t := table{s.size, len(rows)}
	slices.SortFunc(rows, func(a, b row) int { return cmp.Compare(a.key, b.key) })
	for _, r := range rows {
		s.put(binary.NativeEndian.AppendUint64(binary.NativeEndian.AppendUint64(s.out.AvailableBuffer(), r.key), r.at))
	}
	return t
}

// A pathIndex has some paths for each key. The zero pathIndex is empty.
type pathIndex struct {
	recent map[uint64][]string // these take the place of what is shelved
	shelf  shelf
	table  table
}

func (x *pathIndex) keyAt(i int) uint64 {
	return binary.NativeEndian.Uint64(x.shelf[x.table.at+i*rowSize:])
}

func (x *pathIndex) pathAt(i int) string {
	return x.shelf.from(int(binary.NativeEndian.Uint64(x.shelf[x.table.at+i*rowSize+8:]))).text()
}

func (x *pathIndex) shelved(key uint64) (paths []string) {
	i := sort.Search(x.table.rows, func(i int) bool { return x.keyAt(i) >= key })
	for ; i < x.table.rows && x.keyAt(i) == key; i++ {
		paths = append(paths, x.pathAt(i))
	}
	return paths
}

func (x *pathIndex) get(key uint64) []string {
	if paths, found := x.recent[key]; found {
		return paths
	}
	return x.shelved(key)
}

func (x *pathIndex) set(key uint64, paths []string) {
	if x.recent == nil {
		x.recent = map[uint64][]string{}
	}
	x.recent[key] = paths
}

func (x *pathIndex) forget(key uint64) {
	if delete(x.recent, key); x.shelved(key) != nil {
		x.set(key, nil)
	}
}

// reset empties x, and keeps its room.
func (x *pathIndex) reset() {
	clear(x.recent)
	x.shelf, x.table = nil, table{}
}

func (s *shelver) putIndex(x *pathIndex) table {
	rows := make([]row, 0, x.table.rows+len(x.recent))
	for i := range x.table.rows {
		if _, replaced := x.recent[x.keyAt(i)]; !replaced {
			rows = append(rows, s.putPath(x.keyAt(i), x.pathAt(i)))
		}
	}
	for key, paths := range x.recent {
		for _, path := range paths {
			rows = append(rows, s.putPath(key, path))
		}
	}
	return s.putTable(rows)
}
