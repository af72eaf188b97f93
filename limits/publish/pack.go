package publish

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"strings"
)

const (
	packMark = "PACK"
	// What the commits of a pack may unfold to, each and together. A commit counts as at least leastCommit.
	maxCommit   = 4 << 20
	maxCommits  = 64 << 20
	leastCommit = 256

	kindCommit      = 1
	kindOffsetDelta = 6
	kindRefDelta    = 7
)

// A History is the commits of a pack by id. Each id was computed from the content, so it is true of any repository.
type History map[string][]byte

// History reads the commits with which git begins a pack. It stops at anything else, which can only leave an ancestry unproven.
func (p *Push) History() History {
	h := History{}
	r := &packReader{source: p.pack, idSize: p.idDigits / 2}
	count, ok := readPackHead(r)
	byOffset := map[int64][]byte{}
	for room := maxCommits; ok && count > 0 && room > 0; count-- {
		offset := r.offset
		commit := r.commit(h, byOffset)
		if ok = commit != nil; ok {
			h[idOf(commit, r.idSize)], byOffset[offset] = commit, commit
			room -= max(len(commit), leastCommit)
		}
	}
	return h
}

func readPackHead(r io.Reader) (count uint32, ok bool) {
	var head [12]byte
	_, err := io.ReadFull(r, head[:])
	return binary.BigEndian.Uint32(head[8:]), err == nil && string(head[:4]) == packMark
}

func idOf(commit []byte, size int) string {
	hash := sha1.New()
	if size == sha256.Size {
		hash = sha256.New()
	}
	fmt.Fprintf(hash, "commit %d\x00%s", len(commit), commit)
	return hex.EncodeToString(hash.Sum(nil))
}

// Descends reports whether the pack shows that old is an ancestor of tip. If not, edge is where tip's known ancestry ends.
func (h History) Descends(tip, old string) (proven bool, edge []string) {
	seen := map[string]bool{tip: true}
	for queue := []string{tip}; len(queue) > 0; queue = queue[1:] {
		if queue[0] == old {
			return true, nil
		}
		commit, known := h[queue[0]]
		if !known {
			edge = append(edge, queue[0])
		}
		_, rest, _ := bytes.Cut(commit, []byte("\n")) // git takes for parents only the lines right after the tree's
		for line := range bytes.Lines(rest) {
			parent, isParent := strings.CutPrefix(strings.TrimSuffix(string(line), "\n"), "parent ")
			if !isParent || !isID(parent) {
				break
			}
			if !seen[parent] {
				seen[parent], queue = true, append(queue, parent)
			}
		}
	}
	return false, edge
}

// A packReader knows its offset. Being an io.ByteReader keeps zlib from reading past an object.
type packReader struct {
	source   *bufio.Reader
	offset   int64
	idSize   int
	inflater io.ReadCloser
}

func (r *packReader) Read(p []byte) (int, error) {
	n, err := r.source.Read(p)
	r.offset += int64(n)
	return n, err
}

func (r *packReader) ReadByte() (byte, error) {
	r.offset++
	return r.source.ReadByte()
}

// next is zero at the end, where what follows fails.
func (r *packReader) next() byte {
	c, _ := r.ReadByte()
	return c
}

// commit returns the next object, or nil if that is no commit or delta of a known one.
func (r *packReader) commit(byID History, byOffset map[int64][]byte) []byte {
	start := r.offset
	c := r.next()
	kind := c >> 4 & 7
	for c&0x80 != 0 { // the size, which the data also gives
		c = r.next()
	}
	var base []byte
	switch kind {
	case kindCommit:
		return r.inflate()
	case kindOffsetDelta:
		c = r.next()
		distance := int64(c & 0x7f)
		for c&0x80 != 0 {
			c = r.next()
			distance = (distance+1)<<7 | int64(c&0x7f)
		}
		base = byOffset[start-distance]
	case kindRefDelta:
		id := make([]byte, r.idSize)
		_, _ = io.ReadFull(r, id) // at the end, inflate fails
		base = byID[hex.EncodeToString(id)]
	}
	if base == nil {
		return nil
	}
	return applyDelta(base, r.inflate())
}

func (r *packReader) inflate() []byte {
	var err error
	if r.inflater == nil {
		r.inflater, err = zlib.NewReader(r)
	} else {
		err = r.inflater.(zlib.Resetter).Reset(r, nil)
	}
	if err != nil {
		return nil
	}
	data, err := io.ReadAll(io.LimitReader(r.inflater, maxCommit+1))
	if err != nil || len(data) > maxCommit {
		return nil
	}
	return bytes.Clone(data) // with no spare capacity
}

// applyDelta returns nil for a delta that does not fit base.
func applyDelta(base, delta []byte) (result []byte) {
	r := bytes.NewBuffer(delta)
	for range 2 { // the sizes of base and result
		if _, err := binary.ReadUvarint(r); err != nil {
			return nil
		}
	}
	for r.Len() > 0 {
		op, _ := r.ReadByte()
		if op&0x80 == 0 {
			result = append(result, r.Next(int(op))...)
		} else {
			var numbers [8]byte // four bytes of offset and three of size, of which op says which are present
			for i := range 7 {
				if op>>i&1 == 1 {
					numbers[i], _ = r.ReadByte() // a cut delta gives another id
				}
			}
			offset, size := int64(binary.LittleEndian.Uint32(numbers[:4])), int64(binary.LittleEndian.Uint32(numbers[4:]))
			if size == 0 {
				size = 1 << 16
			}
			if offset+size > int64(len(base)) {
				return nil
			}
			result = append(result, base[offset:offset+size]...)
		}
		if len(result) > maxCommit {
			return nil
		}
	}
	return result
}
