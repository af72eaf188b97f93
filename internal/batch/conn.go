// Package batch moves bulk data over a connection in few system calls. TLS reads and writes
// 16 KiB at a time, and on loopback each call costs more than the encryption.
package batch

import (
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

// A Conn reads ahead while reads are large, and can gather writes.
type Conn struct {
	net.Conn

	flowing bool // the last read was large
	ahead   []byte
	taken   int

	mu        sync.Mutex
	gathering int
	pending   []byte
	timer     *time.Timer
	failure   error // of a write that was put off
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
	case c.pending == nil && (c.gathering == 0 || len(p) < bulk || len(p) > capacity/4):
		return c.Conn.Write(p)
	case c.pending == nil:
		c.pending = borrow()
		if c.timer == nil {
			c.timer = time.AfterFunc(linger, func() { c.adjust(0) })
		}
		c.timer.Reset(linger)
	}
	if c.pending = append(c.pending, p...); len(p) < bulk {
		c.flush()
	}
	return len(p), c.failure
}

// Gather puts large writes off for a moment, until Release. A small write still leaves at once.
// Calls may nest. A write that fails later makes the next one fail.
func (c *Conn) Gather() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.gathering++
}

// Release ends one Gather, and returns once all that was put off is sent.
func (c *Conn) Release() { c.adjust(-1) }

func (c *Conn) adjust(gathering int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.gathering += gathering
	c.flush()
}

func (c *Conn) flush() {
	if c.pending != nil {
		c.timer.Stop()
		_, c.failure = c.Conn.Write(c.pending)
		giveBack(c.pending)
		c.pending = nil
	}
}
