package gitobj

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// IndexPaths returns the sorted paths in an index file, which may be hostile. It returns nil if it cannot read them.
func (f Format) IndexPaths(index []byte) []string {
	if len(index) < 12 || string(index[:4]) != "DIRC" {
		return nil
	}
	version, count := binary.BigEndian.Uint32(index[4:]), binary.BigEndian.Uint32(index[8:])
	flagsAt := 40 + f.hash().Size() // after the file's status and id
	var paths []string
	previous, room := "", 16*len(index)
	for index = index[12:]; count > 0; count-- {
		nameAt := flagsAt + 2
		if len(index) > nameAt && index[flagsAt]&0x40 != 0 {
			nameAt += 2 // extended flags
		}
		if len(index) <= nameAt {
			return nil
		}
		kept := 0
		if version == 4 {
			dropped, size := offsetVarint(index[nameAt:])
			kept, nameAt = len(previous)-dropped, nameAt+size
		}
		length := bytes.IndexByte(index[nameAt:], 0)
		if room -= kept + length; length < 0 || kept < 0 || room < 0 {
			return nil
		}
		previous = previous[:kept] + string(index[nameAt:nameAt+length])
		paths = append(paths, previous)
		end := nameAt + length + 1
		if version != 4 {
			end = (end + 7) &^ 7
		}
		index = index[min(end, len(index)):]
	}
	slices.Sort(paths)
	return paths
}

// offsetVarint reads git's own form of a number, as far as the length of a path can go.
func offsetVarint(data []byte) (number, size int) {
	for _, b := range data[:min(len(data), 3)] {
		number, size = number|int(b&0x7f), size+1
		if b&0x80 == 0 {
			break
		}
		number = (number + 1) << 7
	}
	return number, size
}
