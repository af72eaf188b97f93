// Package batch moves bulk data over a connection in few system calls. TLS reads and
// writes 16 KiB at a time, and each call costs more than the encryption.
package batch

import (
	"net"
	"sync"
	"time"
)

const (
	bulk     = 16 << 10 // a write of this size suggests that more is coming
	capacity = 1 << 20
	// linger bounds how long a bulk write waits for the next.
	linger = 2 * time.Millisecond
)

var (
	buffers = sync.Pool{New: func() any { return new([capacity]byte) }}
	// inUse bounds the memory of all connections together. One that finds no room does without.
	inUse = make(chan struct{}, 8)
)

// borrow returns an empty buffer, or nil when there is no room.
func borrow() []byte {
	select {
	case inUse <- struct{}{}:
		return buffers.Get().(*[capacity]byte)[:0]
	default:
		return nil
	}
}

func giveBack(buffer []byte) {
	buffers.Put((*[capacity]byte)(buffer[:capacity]))
	<-inUse
}

// A Conn can gather large writes.
type Conn struct {
	net.Conn
	mu        sync.Mutex
	gathering int
	pending   []byte
	timer     *time.Timer
	failure   error // of a write that was put off
}

// New wraps conn.
func New(conn net.Conn) *Conn { return &Conn{Conn: conn} }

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

func (c *Conn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.pending)+len(p) > capacity {
		c.flush()
	}
	if c.failure != nil {
		return 0, c.failure
	}
	if c.pending == nil && (c.gathering == 0 || len(p) < bulk || len(p) > capacity/4 || !c.begin()) {
		return c.Conn.Write(p)
	}
	if c.pending = append(c.pending, p...); len(p) < bulk {
		c.flush()
	}
	return len(p), c.failure
}

// begin starts a batch, if there is room for one.
func (c *Conn) begin() bool {
	if c.pending = borrow(); c.pending == nil {
		return false
	}
	c.timer = time.AfterFunc(linger, func() { c.adjust(0) })
	return true
}

func (c *Conn) flush() {
	if c.pending == nil {
		return
	}
	c.timer.Stop()
	_, c.failure = c.Conn.Write(c.pending)
	giveBack(c.pending)
	c.pending = nil
}
