package recode

import (
	"encoding/binary"
	"math/bits"
	"sync"
)

// The limits and block headers of RFC 1951.
const (
	window    = 32 << 10 // how far back a copy may reach
	minCopy   = 3
	maxCopy   = 258
	maxStored = 1<<16 - 1

	storedBlock = 0b000
	fixedBlock  = 0b010
	lastBlock   = 0b011
	headerWidth = 3
	endWidth    = 7 // the zero bits that end a block in the fixed code
)

// A code is some bits, the first lowest.
type code struct{ value, width uint16 }

type codes struct {
	literals [256]code
	lengths  [maxCopy + 1]code
	offsets  [32]uint8
}

func huffman(value, width int) code {
	return code{bits.Reverse16(uint16(value)) >> (16 - width), uint16(width)}
}

func symbol(s int) code {
	switch {
	case s < 144:
		return huffman(0b00110000+s, 8)
	case s < 256:
		return huffman(0b110010000+s-144, 9)
	case s < 280:
		return huffman(s-256, 7)
	}
	return huffman(0b11000000+s-280, 8)
}

// fixed is the code of section 3.2.6.
var fixed = sync.OnceValue(func() *codes {
	c := new(codes)
	for i := range 256 {
		c.literals[i] = symbol(i)
		extra := max(bits.Len(uint(i))-3, 0)
		base := symbol(257 + 4*extra + i>>extra)
		c.lengths[minCopy+i] = code{base.value | uint16(i&(1<<extra-1))<<base.width, base.width + uint16(extra)}
	}
	c.lengths[maxCopy] = symbol(285)
	for i := range c.offsets {
		c.offsets[i] = uint8(huffman(i, 5).value)
	}
	return c
})

// copy returns the bits of a copy within the limits.
func (c *codes) copy(length, offset int) (value uint64, width uint) {
	back, l := uint(offset-1), c.lengths[length]
	extra := uint(bits.Len(back|2)-2) & 15
	value = uint64(c.offsets[(2*extra+back>>extra)&31]) | uint64(back&(1<<extra-1))<<5
	return uint64(l.value) | value<<(l.width&15), uint(l.width) + 5 + extra
}

// ascii returns the bits of the first count of eight bytes at once, if these are all ASCII.
func ascii(text []byte, count int) (value uint64, isASCII bool) {
	const each = 0x0101010101010101
	wanted := uint64(1)<<(uint(count)*8&63) - 1
	value = binary.LittleEndian.Uint64(text) & wanted
	return bits.ReverseBytes64(bits.Reverse64(value+0b00110000*each)) & wanted, value&(0x80*each) == 0
}

// A cursor is a place in a string of bits. It is passed by value, so that it stays in registers.
type cursor struct {
	at    int    // whole bytes before it
	held  uint64 // the bits after those
	count uint
}

// put writes up to 56 bits. There must be room for 64.
func (c cursor) put(out []byte, value uint64, width uint) cursor {
	held, count := c.held|value<<(c.count&7), c.count+width
	binary.LittleEndian.PutUint64(out[c.at:], held)
	return cursor{c.at + int(count>>3), held >> (count & 56), count & 7}
}

func (c cursor) align(out []byte) cursor { return c.put(out, 0, -c.count&7) }
