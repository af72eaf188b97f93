package record

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
)

func decode(line []byte) (Entry, error) {
	var e Entry
	if err := json.Unmarshal(line, &e); err != nil {
		return e, fmt.Errorf("not a record entry: %w", err)
	}
	if e.Format > Format {
		return e, fmt.Errorf("format %d is newer than this sbx reads (%d): upgrade sbx", e.Format, Format)
	}
	return e, nil
}

// A Reader checks a record's chain while it reads, and joins each request to its
// response, so that a request comes out once, with what it finally cost.
type Reader struct {
	source  *bufio.Reader
	partial []byte
	lines   int
	head    string
	open    map[int64]Entry
}

// NewReader reads a record from its first line.
func NewReader(source io.Reader) *Reader {
	return &Reader{source: bufio.NewReaderSize(source, 64<<10), open: map[int64]Entry{}}
}

// Read calls visit for each entry written so far. A later call goes on from there.
// Requests that have no response yet are held back for Flush.
func (r *Reader) Read(visit func(Entry) error) error {
	for {
		piece, err := r.source.ReadSlice('\n')
		r.partial = append(r.partial, piece...)
		switch {
		case len(r.partial) > MaxLine:
			return fmt.Errorf("line %d of the record is too long", r.lines+1)
		case errors.Is(err, bufio.ErrBufferFull):
			continue
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("read the record: %w", err)
		}
		e, err := r.follow(r.partial[:len(r.partial)-1])
		if err != nil {
			return fmt.Errorf("line %d of the record: %w", r.lines, err)
		}
		r.partial = r.partial[:0]
		if err := r.join(e, visit); err != nil {
			return err
		}
	}
}

func (r *Reader) follow(line []byte) (Entry, error) {
	r.lines++
	e, err := decode(line)
	if err != nil {
		return e, err
	}
	if e.Prev != r.head {
		return e, errors.New("it does not follow from the line before: the record was changed")
	}
	r.head = hash(line)
	return e, nil
}

func (r *Reader) join(e Entry, visit func(Entry) error) error {
	switch {
	case e.Request != nil && e.Verdict == Allowed:
		r.open[e.Seq] = e
		return nil
	case e.Response != nil:
		if request, ok := r.open[e.Of]; ok {
			delete(r.open, e.Of)
			request.Response, request.Cost = e.Response, e.Cost
			e = request
		}
	case e.Kind == KindStart || e.Kind == KindEnd:
		if err := r.Flush(visit); err != nil {
			return err
		}
	}
	return visit(e)
}

// Flush calls visit for each request that has no response, oldest first.
func (r *Reader) Flush(visit func(Entry) error) error {
	for _, seq := range slices.Sorted(maps.Keys(r.open)) {
		if err := visit(r.open[seq]); err != nil {
			return err
		}
	}
	clear(r.open)
	return nil
}
