// Package frame carries bounded, typed messages over a stream.
package frame

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"sync"
)

// MaxSize bounds one frame's payload.
const MaxSize = 16 << 20

const (
	headerSize = 5 // the kind, then the payload's length
	chunkSize  = 64 << 10
)

// Kind tells the frames of one conversation apart. Each protocol names its own, from 1.
type Kind byte

const kindService Kind = 0

// A Frame is one message. Its Data is valid until the next Read.
type Frame struct {
	Kind Kind
	Data []byte
}

// Decode reads a frame that Send wrote.
func (f Frame) Decode(value any) error {
	if err := json.Unmarshal(f.Data, value); err != nil {
		return fmt.Errorf("malformed frame: %w", err)
	}
	return nil
}

// A Conn is one conversation. Any number of goroutines may write, and one may read.
type Conn struct {
	stream   io.ReadWriteCloser
	incoming []byte
	mu       sync.Mutex
	outgoing []byte
}

// New speaks frames on stream. It never reads past the end of a frame.
func New(stream io.ReadWriteCloser) *Conn { return &Conn{stream: stream} }

// Open begins a conversation with one of the other side's Services.
func Open(stream io.ReadWriteCloser, service string) (*Conn, error) {
	conn := New(stream)
	if err := conn.Write(kindService, []byte(service)); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// Services are what one side offers, by name.
type Services map[string]func(*Conn)

// Serve hands stream to the service that it asks for, and then closes it.
func (s Services) Serve(stream io.ReadWriteCloser) {
	conn := New(stream)
	defer conn.Close()
	first, err := conn.Read()
	if serve := s[string(first.Data)]; err == nil && first.Kind == kindService && serve != nil {
		serve(conn)
	}
}

// Write sends data as one frame.
func (c *Conn) Write(kind Kind, data []byte) error {
	if len(data) > MaxSize {
		return tooLarge(len(data))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.outgoing = binary.BigEndian.AppendUint32(append(c.outgoing[:0], byte(kind)), uint32(len(data)))
	c.outgoing = append(c.outgoing, data...)
	_, err := c.stream.Write(c.outgoing)
	return err
}

func tooLarge(size int) error {
	return fmt.Errorf("a message of %d bytes is over the limit of %d", size, MaxSize)
}

// Send sends value as one frame.
func (c *Conn) Send(kind Kind, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return c.Write(kind, data)
}

// Read returns the next frame.
func (c *Conn) Read() (Frame, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(c.stream, header[:]); err != nil {
		return Frame{}, err
	}
	size := int(binary.BigEndian.Uint32(header[1:]))
	if size > MaxSize {
		return Frame{}, tooLarge(size)
	}
	c.incoming = slices.Grow(c.incoming[:0], size)[:size]
	if _, err := io.ReadFull(c.stream, c.incoming); err != nil {
		return Frame{}, err
	}
	return Frame{Kind: Kind(header[0]), Data: c.incoming}, nil
}

// Receive decodes the next frame, which must be of the given kind.
func (c *Conn) Receive(kind Kind, value any) error {
	next, err := c.Read()
	if err != nil {
		return err
	}
	if next.Kind != kind {
		return Unexpected(next)
	}
	return next.Decode(value)
}

// Unexpected is the error for a frame that its protocol does not allow at that point.
func Unexpected(f Frame) error { return fmt.Errorf("unexpected frame of kind %d", f.Kind) }

// Writer sends all that is written to it as frames of one kind.
func (c *Conn) Writer(kind Kind) io.Writer { return writer{c, kind} }

type writer struct {
	conn *Conn
	kind Kind
}

func (w writer) Write(data []byte) (int, error) {
	written := 0
	for chunk := range slices.Chunk(data, chunkSize) {
		if err := w.conn.Write(w.kind, chunk); err != nil {
			return written, err
		}
		written += len(chunk)
	}
	return written, nil
}

// Stream returns what c speaks on, for a conversation that goes on without frames.
func (c *Conn) Stream() io.ReadWriteCloser { return c.stream }

// Close closes the stream.
func (c *Conn) Close() error { return c.stream.Close() }
