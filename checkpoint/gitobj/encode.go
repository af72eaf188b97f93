package gitobj

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash"
	"io"
	"sync"

	"sbx/checkpoint/recode"
)

// An encoder hashes and compresses the content of an object.
type encoder struct {
	sum    hash.Hash
	stream recode.Writer
	held   bytes.Buffer
}

var encoders = sync.Pool{New: func() any { return new(encoder) }}

func (e *encoder) Write(plain []byte) (int, error) {
	e.sum.Write(plain)
	return e.stream.Write(plain)
}

// WriteBlock spares the search for what repeats.
func (e *encoder) WriteBlock(plain, block []byte) error {
	e.sum.Write(plain)
	return e.stream.WriteBlock(plain, block)
}

func (e *encoder) encode(out io.Writer, kind Kind, content Content) error {
	header := []byte{byte(kind)<<4 | byte(content.Size&15)}
	if rest := uint64(content.Size >> 4); rest > 0 {
		header = binary.AppendUvarint([]byte{header[0] | 0x80}, rest)
	}
	if _, err := out.Write(header); err != nil {
		return err
	}
	e.stream.Reset(out)
	return errors.Join(content.Write(e), e.stream.Close())
}
