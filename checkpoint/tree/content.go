package tree

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/restic/chunker"

	"sbx/checkpoint/store"
)

// A file over wholeLimit is cut where its content says, so that an edit stores only the chunks around it.
// Other values would still read every store, but equal files would no longer have equal IDs.
const (
	wholeLimit = 1 << 20
	minChunk   = 256 << 10
	maxChunk   = 4 << 20
	polynomial = chunker.Pol(0x3DA3358B4DC173)
)

var contentBuffers = sync.Pool{New: func() any { return new([maxChunk]byte) }}

// fill passes at most e.Size bytes of source to put, and describes them in e.
func (e *Entry) fill(ctx context.Context, source io.Reader, put func([]byte) (store.ID, error)) error {
	buffer := contentBuffers.Get().(*[maxChunk]byte)
	defer contentBuffers.Put(buffer)
	var data []byte
	if e.Chunked = e.Size > wholeLimit; e.Chunked {
		chunks := chunker.NewWithBoundaries(io.LimitReader(source, e.Size), polynomial, minChunk, maxChunk)
		for e.Size = 0; ; {
			chunk, err := chunks.Next(buffer[:])
			if errors.Is(err, io.EOF) {
				break
			}
			if err := errors.Join(err, ctx.Err()); err != nil {
				return err
			}
			id, err := put(chunk.Data)
			if err != nil {
				return err
			}
			data, e.Size = append(data, id[:]...), e.Size+int64(chunk.Length)
		}
	} else {
		count, err := io.ReadFull(source, buffer[:e.Size])
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			return err
		}
		data, e.Size = buffer[:count], int64(count)
	}
	var err error
	e.ID, err = put(data)
	return err
}

// WithContent stores data and returns e with it as content.
func (f *Forest) WithContent(ctx context.Context, e Entry, data []byte) (Entry, error) {
	e.Size = int64(len(data))
	err := e.fill(ctx, bytes.NewReader(data), f.Put)
	return e, err
}

// Copy writes the content of a file, or the target of a link.
func (f *Forest) Copy(out io.Writer, e Entry) error {
	if !e.Chunked {
		return f.Write(out, e.ID)
	}
	ids, err := f.Get(e.ID)
	for id := range slices.Chunk(ids, len(e.ID)) {
		if err == nil {
			err = f.Write(out, store.ID(id))
		}
	}
	return err
}

// MaxText bounds the files that are read whole: rules, refs and indexes, and those to merge.
const MaxText = 32 << 20

var errTooLarge = errors.New("it is over 32 MiB, too large for a file of its kind: shrink or remove it")

// Read returns the content of a file or the target of a link, up to MaxText.
func (f *Forest) Read(e Entry) ([]byte, error) {
	if e.Size > MaxText {
		return nil, fmt.Errorf("read %q: %w", e.Name, errTooLarge)
	}
	content := bytes.NewBuffer(make([]byte, 0, e.Size))
	err := f.Copy(content, e)
	return content.Bytes(), err
}

// ReadFile returns the content of the file at path, or nil if no regular file is there.
func (f *Forest) ReadFile(root store.ID, path string) ([]byte, error) {
	e, err := f.Lookup(root, path)
	if !e.IsFile() {
		return nil, err
	}
	return f.Read(e)
}
