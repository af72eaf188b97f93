package recode_test

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/klauspost/compress/s2"

	"sbx/checkpoint/recode"
)

// roundTrip recodes blocks as one stream, which Go's own zlib must read back, and returns its size.
func roundTrip(t *testing.T, w *recode.Writer, blocks ...[]byte) int {
	t.Helper()
	var stream bytes.Buffer
	var want []byte
	w.Reset(&stream)
	for _, block := range blocks {
		plain, err := s2.Decode(nil, block)
		if err := errors.Join(err, w.WriteBlock(plain, block)); err != nil {
			t.Fatal(err)
		}
		want = append(want, plain...)
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	size := stream.Len()
	in, err := zlib.NewReader(&stream)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := io.ReadAll(in); err != nil || !bytes.Equal(got, want) || stream.Len() > 0 {
		t.Fatalf("got %d bytes of %d, with %d left: %v", len(got), len(want), stream.Len(), err)
	}
	return size
}

// mixture is runs of random bytes and copies, of every order of length and distance.
func mixture(r *rand.Rand) (data []byte) {
	for range r.IntN(60) {
		length := 1 + r.IntN(1<<r.IntN(18))
		back := 1 + r.IntN(1<<r.IntN(19))
		alphabet := []int{2, 128, 144, 256}[r.IntN(4)]
		for copies := r.IntN(2) == 0 && back <= len(data); length > 0; length-- {
			if copies {
				data = append(data, data[len(data)-back])
			} else {
				data = append(data, byte(r.IntN(alphabet)))
			}
		}
	}
	return data
}

func TestEveryEncodersBlocksReadBack(t *testing.T) {
	r, w := rand.New(rand.NewPCG(1, 2)), new(recode.Writer)
	encoders := []func(dst, src []byte) []byte{s2.Encode, s2.EncodeBetter, s2.EncodeSnappy}
	for range 150 {
		var blocks [][]byte
		for range r.IntN(4) {
			blocks = append(blocks, encoders[r.IntN(len(encoders))](nil, mixture(r)))
		}
		roundTrip(t, w, blocks...)
	}
}

func TestCopiesAroundEachLimitReadBack(t *testing.T) {
	noise, w := make([]byte, 33000), new(recode.Writer)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for _, offsets := range [][2]int{{1, 300}, {32600, len(noise)}} {
		for offset := offsets[0]; offset <= offsets[1]; offset++ {
			// The noise, a copy of 1 to 63 bytes, and a repeat of 260 to 859.
			block := binary.AppendUvarint(nil, uint64(offset+1+offset%63+260+offset%600))
			block = append(binary.LittleEndian.AppendUint16(append(block, 61<<2), uint16(offset-1)), noise[:offset]...)
			block = binary.LittleEndian.AppendUint16(append(block, byte(offset%63<<2|2)), uint16(offset))
			roundTrip(t, w, binary.LittleEndian.AppendUint16(append(block, 6<<2|1, 0), uint16(offset%600)))
		}
	}
}

func TestTextShrinksAndNoiseHardlyGrows(t *testing.T) {
	text, err := os.ReadFile("recode.go")
	if err != nil {
		t.Fatal(err)
	}
	noise, w := make([]byte, 200_000), new(recode.Writer)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	if size := roundTrip(t, w, s2.Encode(nil, noise)); size > len(noise)+100 {
		t.Errorf("noise takes %d bytes", size)
	}
	// The second copy of the text is out of reach of the first.
	long := bytes.Repeat(text, 6)
	if size := roundTrip(t, w, s2.Encode(nil, slices.Concat(long, noise[:40_000], long))); size > 40_000+2*len(text) {
		t.Errorf("text takes %d bytes", size-40_000)
	}
}

func FuzzAnyBlockThatDecodesReadsBack(f *testing.F) {
	f.Add(s2.Encode(nil, bytes.Repeat([]byte("a line of text\n"), 40)))
	f.Add([]byte("\x07\x04ab\x02\x02\x00\x01\x00")) // a copy of one byte, and a repeat
	f.Fuzz(func(t *testing.T, block []byte) {
		if size, err := s2.DecodedLen(block); err == nil && size <= 1<<20 {
			if _, err := s2.Decode(nil, block); err == nil {
				roundTrip(t, new(recode.Writer), block)
			}
		}
	})
}
