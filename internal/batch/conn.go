// Package batch moves bulk data over a connection in few system calls. TLS reads and writes
// 16 KiB at a time, and on loopback each call costs more than the encryption.
package batch

import (
	"errors"
	"net"
	"sync"
	"time"
)

const (
	bulk     = 16 << 10 // a read or write of this size suggests that more is coming
	capacity = 256 << 10
	// linger bounds how long a bulk write waits for the next.
	linger = 500 * time.Microsecond
)

// Buffers are held only while data flows in bulk, so that idle streams cost nothing.
var buffers = sync.Pool{New: func() any { return new([capacity]byte) }}

func borrow() []byte { return buffers.Get().(*[capacity]byte)[:0] }

func giveBack(buffer []byte) { buffers.Put((*[capacity]byte)(buffer[:capacity])) }

// A Conn reads ahead and gathers writes while they are large. A small write leaves at once.
type Conn struct {
	net.Conn

	flowing bool // the last read was large
	ahead   []byte
	taken   int

	mu      sync.Mutex
	pending []byte
	timer   *time.Timer
	failure error // of a write that was put off
}

// New wraps conn. Only one goroutine may read at a time.
func New(conn net.Conn) *Conn { return &Conn{Conn: conn} }

func (c *Conn) Read(p []byte) (n int, err error) {
	if c.ahead == nil {
		if !c.flowing {
			n, err = c.Conn.Read(p)
			c.flowing = n >= bulk
			return n, err
		}
		buffer := borrow()
		n, err = c.Conn.Read(buffer[:capacity]) // a socket gives data or an error, never both
		c.ahead, c.taken, c.flowing = buffer[:n], 0, n >= bulk
	}
	n = copy(p, c.ahead[c.taken:])
	if c.taken += n; c.taken == len(c.ahead) {
		giveBack(c.ahead)
		c.ahead = nil
	}
	return n, err
}

func (c *Conn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.pending)+len(p) > capacity {
		c.flush()
	}
	switch {
	case c.failure != nil:
		return 0, c.failure
	case c.pending == nil && (len(p) < bulk || len(p) > capacity/4):
		return c.Conn.Write(p)
	case c.pending == nil:
		c.pending = borrow()
		if c.timer == nil {
			c.timer = time.AfterFunc(linger, func() { _ = c.Flush() }) // the next write reports it
		}
		c.timer.Reset(linger)
	}
	if c.pending = append(c.pending, p...); len(p) < bulk {
		c.flush()
	}
	return len(p), c.failure
}

// Flush sends what has been put off.
func (c *Conn) Flush() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.flush()
	return c.failure
}

func (c *Conn) flush() {
	if c.pending != nil {
		c.timer.Stop()
		_, c.failure = c.Conn.Write(c.pending)
		giveBack(c.pending)
		c.pending = nil
	}
}

// CloseWrite sends what has been put off, and then the end.
func (c *Conn) CloseWrite() error {
	half, ok := c.Conn.(interface{ CloseWrite() error })
	if !ok {
		return errors.ErrUnsupported
	}
	return errors.Join(c.Flush(), half.CloseWrite())
}

// Close sends what has been put off, so it waits for a peer that does not read.
// To cut the connection, close the one that was wrapped.
func (c *Conn) Close() error { return errors.Join(c.Flush(), c.Conn.Close()) }
