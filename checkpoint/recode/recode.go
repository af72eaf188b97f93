// Package recode turns the store's S2 blocks into the zlib stream of a git object.
//
// Both formats are runs of literal bytes and copies of earlier ones, and most of the time of compressing goes
// into finding the copies. So those that S2 found are written again in deflate's fixed code.
package recode

import (
	"encoding/binary"
	"hash"
	"hash/adler32"
	"io"
	"slices"

	"github.com/klauspost/compress/s2"
)

// longRun is how many bytes that no copy covers are worth a search, or a block of their own.
const longRun = 128

// A Writer writes one zlib stream after another. Each begins with Reset.
type Writer struct {
	out    io.Writer
	sum    hash.Hash32
	data   []byte
	cursor cursor
	block  []byte
}

// Reset begins a stream.
func (w *Writer) Reset(out io.Writer) {
	w.out, w.sum, w.cursor = out, adler32.New(), cursor{}
	w.reserve(0)
	w.cursor = w.cursor.put(w.data, 0x0178|fixedBlock<<16, 16+headerWidth)
}

// reserve makes room for the worst that so many bytes can become.
func (w *Writer) reserve(size int) {
	w.data = slices.Grow(w.data[:w.cursor.at], size+size/8+64)
	w.data = w.data[:cap(w.data)]
}

// Write adds content for which no block is at hand.
func (w *Writer) Write(plain []byte) (int, error) {
	w.reserve(len(plain))
	w.cursor = w.search(w.cursor, plain)
	return len(plain), w.flush(plain)
}

// WriteBlock adds content. The block must be one that s2.Decode turns into just that.
func (w *Writer) WriteBlock(plain, block []byte) error {
	w.reserve(len(plain))
	w.cursor = w.recode(w.cursor, plain, block)
	return w.flush(plain)
}

func (w *Writer) flush(plain []byte) error {
	w.sum.Write(plain)
	_, err := w.out.Write(w.data[:w.cursor.at])
	w.cursor.at = 0
	return err
}

// Close ends the stream.
func (w *Writer) Close() error {
	end := w.cursor.put(w.data, lastBlock<<endWidth, endWidth+headerWidth+endWidth).align(w.data)
	_, err := w.out.Write(w.sum.Sum(w.data[:end.at]))
	return err
}

// search finds copies in pieces so short that all are within reach.
func (w *Writer) search(c cursor, plain []byte) cursor {
	for piece := range slices.Chunk(plain, window) {
		w.block = s2.Encode(w.block[:cap(w.block)], piece)
		c = w.recode(c, piece, w.block)
	}
	return c
}

func (w *Writer) recode(c cursor, plain, block []byte) cursor {
	codes, out := fixed(), w.data
	_, at := binary.Uvarint(block)
next:
	for done, offset := 0, 0; at < len(block); {
		tag := int(block[at])
		length := tag>>2 + 1
		switch at++; tag & 3 {
		case 0:
			if size := length - 60; size > 0 {
				length, at = number(block[at:at+size])+1, at+size
			}
			for length < longRun && at+8 <= len(block) {
				count := min(length, 7)
				value, isASCII := ascii(block[at:], count)
				if !isASCII {
					break
				}
				c, at, done = c.put(out, value, uint(count)*8), at+count, done+count
				if length -= count; length == 0 {
					continue next
				}
			}
			c, at, done = w.literals(c, plain[done:done+length]), at+length, done+length
			continue
		case 1:
			length = tag>>2&7 + 4
			near := tag>>5<<8 | int(block[at])
			if at++; near != 0 {
				offset = near
			} else if size := length - 8; size > 0 { // the last offset again, with a longer length
				length, at = number(block[at:at+size])+[...]int{1: 8, 2: 260, 3: 65540}[size], at+size
			}
		case 2:
			offset, at = int(binary.LittleEndian.Uint16(block[at:])), at+2
		case 3:
			offset, at = number(block[at:at+4]), at+4
		}
		if offset <= window && length >= minCopy && length <= maxCopy {
			value, width := codes.copy(length, offset)
			c = c.put(out, value, width)
		} else {
			c = w.unfit(c, plain[done:done+length], offset)
		}
		done += length
	}
	return c
}

// unfit writes a copy that is beyond deflate's limits.
func (w *Writer) unfit(c cursor, run []byte, offset int) cursor {
	if offset > window && len(run) >= longRun {
		return w.search(c, run)
	} else if offset > window || len(run) < minCopy {
		return w.literals(c, run)
	}
	for rest := len(run); rest > 0; {
		length := rest
		if rest > maxCopy {
			length = min(maxCopy, rest-minCopy)
		}
		value, width := fixed().copy(length, offset)
		c, rest = c.put(w.data, value, width), rest-length
	}
	return c
}

func (w *Writer) literals(c cursor, run []byte) cursor {
	out := w.data
	if len(run) < longRun {
		codes := fixed()
		for _, b := range run {
			c = c.put(out, uint64(codes.literals[b].value), uint(codes.literals[b].width))
		}
		return c
	}
	for part := range slices.Chunk(run, maxStored) {
		c = c.put(out, storedBlock<<endWidth, endWidth+headerWidth).align(out)
		c = c.put(out, uint64(len(part))|uint64(^uint16(len(part)))<<16, 32)
		c.at += copy(out[c.at:], part)
		c = c.put(out, fixedBlock, headerWidth)
	}
	return c
}

func number(data []byte) (n int) {
	for i, b := range data {
		n |= int(b) << (8 * i)
	}
	return n
}
