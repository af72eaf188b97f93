package record

import (
	"errors"
	"fmt"
	"io"
	"math"
)

// A Reader checks a record's chain while it reads, and stops at the first line that breaks it.
type Reader struct {
	scanner Scanner
	joiner  Joiner
	head    Hash
}

// NewReader reads a record from its first line.
func NewReader(source io.ReaderAt) *Reader { return &Reader{scanner: Scanner{Source: source}} }

// Read calls visit for each entry written so far, as a Joiner passes them on. A later call
// goes on from there. Requests that have no response yet are held back for Flush.
func (r *Reader) Read(visit func(Entry) error) error {
	r.passTo(visit)
	return r.scanner.Scan(math.MaxInt64, func(l *Line) error {
		if l.Err == nil && !r.head.Is(l.Prev) {
			l.Err = errors.New("it does not follow from the line before: the record was changed, and `sbx audit` says where")
		}
		if l.Err != nil {
			return fmt.Errorf("line %d of the record: %w", l.Number, l.Err)
		}
		r.head = l.Hash
		return r.joiner.Add(l)
	})
}

// Flush calls visit for each request that has no response, oldest first.
func (r *Reader) Flush(visit func(Entry) error) error {
	r.passTo(visit)
	return r.joiner.Flush()
}

func (r *Reader) passTo(visit func(Entry) error) {
	r.joiner.Visit = func(l *Line) error { return visit(l.Entry) }
}
