package record

import (
	"maps"
	"slices"
)

// mostHeld bounds the bytes of the requests that wait for their responses: some ten thousand.
const mostHeld = 3 << 20

// A Joiner passes lines on with each request joined to its response, so that a request
// comes out once, with what it finally cost. While too many are open, a further one comes
// out at once, and its response by itself. A request that was held has no Raw.
type Joiner struct {
	Visit func(*Line) error
	open  map[int64]*heldLine
	held  int
}

type heldLine struct {
	Line
	size int
}

// Left reports whether e is a request that was let through.
func (e *Entry) Left() bool { return e.Request != nil && e.Verdict != Refused }

// Add takes the record's next line.
func (j *Joiner) Add(l *Line) error {
	switch {
	case l.Left() && j.held < mostHeld && j.open[l.Seq] == nil:
		if j.open == nil {
			j.open = map[int64]*heldLine{}
		}
		request := &heldLine{*l, max(len(l.Raw), 256)} // the fields of a short line take room too
		request.Raw, j.open[l.Seq] = nil, request
		j.held += request.size
		return nil
	case l.Response != nil && l.Request == nil:
		if request := j.open[l.Of]; request != nil {
			delete(j.open, l.Of)
			j.held -= request.size
			request.Response, request.Cost = l.Response, l.Cost
			l = &request.Line
		}
	case l.Kind == KindStart || l.Kind == KindEnd:
		if err := j.Flush(); err != nil {
			return err
		}
	}
	return j.Visit(l)
}

// Flush passes on each request that has no response, oldest first.
func (j *Joiner) Flush() error {
	if len(j.open) == 0 {
		return nil
	}
	open := j.open
	j.open, j.held = nil, 0
	for _, seq := range slices.Sorted(maps.Keys(open)) {
		if err := j.Visit(&open[seq].Line); err != nil {
			return err
		}
	}
	return nil
}
