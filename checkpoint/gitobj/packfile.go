package gitobj

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"sbx/internal/durable"
)

const (
	packHeader  = "PACK\x00\x00\x00\x02\x00\x00\x00\x00"
	indexHeader = "\xfftOc\x00\x00\x00\x02"
)

// A packFile is one of git's packs in the making.
type packFile struct {
	format    Format
	file      *os.File
	size      int64
	tail      []byte // the last of these bytes, which wait to be written together
	writeback durable.Writeback
	objects   map[string]packed
}

type packed struct {
	offset int64
	crc    uint32
}

func (f Format) newPackFile(dir string) (*packFile, error) {
	file, err := os.CreateTemp(dir, "tmp_pack_")
	if err != nil {
		return nil, err
	}
	return &packFile{format: f, file: file, size: int64(len(packHeader)), objects: map[string]packed{}}, nil
}

func (p *packFile) writeTail() error {
	_, err := p.file.WriteAt(p.tail, p.size-int64(len(p.tail)))
	p.tail = p.tail[:0]
	p.writeback.Reached(p.file, p.size)
	return err
}

// finish returns once the objects are in the repository and on disk.
func (p *packFile) finish() error {
	if len(p.objects) == 0 {
		return nil
	}
	if err := p.writeTail(); err != nil {
		return err
	}
	header := binary.BigEndian.AppendUint32([]byte(packHeader[:8]), uint32(len(p.objects)))
	if _, err := p.file.WriteAt(header, 0); err != nil {
		return err
	}
	hasher := p.format.hash()
	if _, err := bufio.NewReaderSize(io.NewSectionReader(p.file, 0, p.size), 64<<10).WriteTo(hasher); err != nil {
		return err
	}
	sum := hasher.Sum(nil)
	if _, err := p.file.WriteAt(sum, p.size); err != nil {
		return err
	}
	index, err := p.index(sum)
	if err := errors.Join(err, p.file.Truncate(p.size+int64(len(sum))), p.file.Sync()); err != nil {
		return err
	}
	name := filepath.Join(filepath.Dir(p.file.Name()), "pack-"+hex.EncodeToString(sum))
	if err := os.Rename(p.file.Name(), name+".pack"); err != nil {
		return err
	}
	return durable.WriteFile(name+".idx", index)
}

// index encodes version 2 of git's pack index.
func (p *packFile) index(packSum []byte) ([]byte, error) {
	var names, crcs, offsets, largeOffsets []byte
	var startingWith [256]uint32
	for _, id := range slices.Sorted(maps.Keys(p.objects)) {
		name, err := hex.DecodeString(id)
		if err != nil {
			return nil, err
		}
		startingWith[name[0]]++
		object := p.objects[id]
		names, crcs = append(names, name...), binary.BigEndian.AppendUint32(crcs, object.crc)
		offset := uint32(object.offset)
		if object.offset >= 1<<31 {
			offset = 1<<31 | uint32(len(largeOffsets)/8)
			largeOffsets = binary.BigEndian.AppendUint64(largeOffsets, uint64(object.offset))
		}
		offsets = binary.BigEndian.AppendUint32(offsets, offset)
	}
	index, total := []byte(indexHeader), uint32(0)
	for _, count := range startingWith {
		total += count
		index = binary.BigEndian.AppendUint32(index, total)
	}
	index = slices.Concat(index, names, crcs, offsets, largeOffsets, packSum)
	hasher := p.format.hash()
	hasher.Write(index)
	return hasher.Sum(index), nil
}

// PackedIDs returns the ids in version 2 of a pack's index.
func (f Format) PackedIDs(index []byte) (ids []string, err error) {
	const namesAt = len(indexHeader) + 256*4
	if len(index) < namesAt || string(index[:len(indexHeader)]) != indexHeader {
		return nil, errors.New("it is not the index of a pack")
	}
	size := f.hash().Size()
	end := namesAt + size*int(binary.BigEndian.Uint32(index[namesAt-4:]))
	if end > len(index) {
		return nil, io.ErrUnexpectedEOF
	}
	for name := range slices.Chunk(index[namesAt:end], size) {
		ids = append(ids, hex.EncodeToString(name))
	}
	return ids, nil
}

// close drops the pack, unless it was finished.
func (p *packFile) close() error {
	err := os.Remove(p.file.Name())
	if errors.Is(err, os.ErrNotExist) {
		err = nil
	}
	return errors.Join(err, p.file.Close())
}
