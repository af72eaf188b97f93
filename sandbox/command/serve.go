package command

import (
	"bytes"
	"context"
	"io"
	"sync/atomic"

	"sbx/internal/frame"
)

// Serve answers one Call with run. When the caller goes away, run's context ends.
func Serve(ctx context.Context, conn *frame.Conn, run Runner) {
	var asked request
	if conn.Receive(kindCommand, &asked) != nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := &served{
		conn:   conn,
		out:    output{Writer: conn.Writer(kindOut)},
		err:    output{Writer: conn.Writer(kindErr)},
		events: make(chan Event, 16),
		input:  make(chan []byte, 2),
	}
	streams := Streams{Out: &s.out, Err: &s.err, Events: s.events}
	if asked.HasInput {
		streams.In = s
	}
	go func() {
		defer cancel()
		s.listen(ctx)
	}()
	// If these cannot be sent, the caller is gone and no one is left to tell.
	if exit, err := run(ctx, asked.Command, streams); err != nil {
		_ = conn.Write(kindFailure, []byte(err.Error()))
	} else {
		_ = conn.Send(kindExit, exit)
	}
}

type served struct {
	conn     *frame.Conn
	out, err output
	events   chan Event
	input    chan []byte
	unread   []byte
}

func (s *served) listen(ctx context.Context) {
	defer close(s.input)
	for {
		next, err := s.conn.Read()
		if err != nil {
			return
		}
		var event Event
		switch {
		case next.Kind == kindInput && len(s.input) < cap(s.input):
			s.input <- bytes.Clone(next.Data)
		case next.Kind == kindEvent && next.Decode(&event) == nil:
			select {
			case s.events <- event:
			case <-ctx.Done():
			}
		case next.Kind == kindBroken && bytes.Equal(next.Data, []byte{byte(kindErr)}):
			s.err.broken.Store(true)
		case next.Kind == kindBroken:
			s.out.broken.Store(true)
		default:
			return
		}
	}
}

// Read gives the caller's input.
func (s *served) Read(buffer []byte) (int, error) {
	if len(s.unread) == 0 {
		if s.unread = <-s.input; len(s.unread) == 0 {
			return 0, io.EOF
		}
		if err := s.conn.Write(kindTaken, nil); err != nil {
			return 0, err
		}
	}
	n := copy(buffer, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

type output struct {
	io.Writer
	broken atomic.Bool
}

func (o *output) Write(data []byte) (int, error) {
	if o.broken.Load() {
		return 0, io.ErrClosedPipe
	}
	return o.Writer.Write(data)
}
