package tree

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"os"

	"sbx/checkpoint/store"
)

// A Folder's cache file is a CRC, the format and its nodes, each before its children.

func (f *Folder) known() *node {
	if f.root == nil {
		f.root = readCache(f.cache)
	}
	return f.root
}

// Preload reads the cache now, which the first use would otherwise wait for.
func (f *Folder) Preload() { f.known() }

// Inherit starts from the cache of an earlier Folder of the same path, of which the tree kept is still in the store.
func (f *Folder) Inherit(cache string, kept store.ID) {
	f.root = readCache(cache)
	f.Rely(kept)
	f.learned(int64(f.Files()) << 10)
}

// readCache returns an empty node for a cache that is not sound, so that every file is read again.
func readCache(path string) *node {
	root := &node{}
	data, _ := os.ReadFile(path)
	if len(data) > 4 && crc32.ChecksumIEEE(data[4:]) == binary.BigEndian.Uint32(data) {
		if d := (decoder{data: data[4:]}); d.number() == format {
			root.decode(&d)
		}
	}
	return root
}

func (n *node) readStatus(d *decoder) {
	n.Entry = d.entry()
	n.inode, n.ctime, n.settled = d.number(), int64(d.number()), d.number() == 1
}

func (n *node) decode(d *decoder) {
	n.readStatus(d)
	if count := d.number(); count > 0 {
		n.children = make([]node, count)
	}
	for i := range n.children {
		n.children[i].decode(d)
	}
}

func (n *node) appendStatus(data []byte) []byte {
	data = n.appendTo(data)
	settled := uint64(0)
	if n.settled {
		settled = 1
	}
	for _, number := range [...]uint64{n.inode, uint64(n.ctime), settled} {
		data = binary.AppendUvarint(data, number)
	}
	return data
}

func (n *node) encode(data []byte) []byte {
	n.unfold()
	data = binary.AppendUvarint(n.appendStatus(data), uint64(len(n.children)))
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
