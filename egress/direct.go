package egress

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"
)

// direct carries plain reads over HTTP/1.1 in the handler's own goroutine. http.Transport passes each
// request through two more, which for a small reply costs as much as all the rest of the proxy.
type direct struct {
	upstream *upstream
	roots    func() *x509.CertPool

	mu      sync.Mutex
	idle    []*directConn // oldest first
	sweeper *time.Timer
}

type directConn struct {
	net.Conn
	plain  net.Conn // closing this never waits
	socket *socket
	to     target
	secure bool
	room   io.LimitedReader // for the reply's header
	in     *bufio.Reader
	out    *bufio.Writer
	since  time.Time
}

// roundTrip tries a new connection when a kept one turns out to be dead. It gives hint each 1xx reply.
func (d *direct) roundTrip(ctx context.Context, x *exchange, hint func(*http.Response)) (*http.Response, error) {
	kept := d.take(x)
	for ; kept != nil && !kept.isQuiet(); kept = d.take(x) {
		_ = kept.plain.Close()
	}
	if kept != nil {
		reply, err := d.ask(ctx, kept, x, hint)
		if err == nil && reply.StatusCode == http.StatusRequestTimeout { // sent while it was idle
			_ = reply.Body.Close()
		} else if err == nil || kept.room.N < maxResponseHeader || ctx.Err() != nil {
			return reply, err
		}
	}
	conn, err := d.dial(ctx, x)
	if err != nil {
		return nil, err
	}
	return d.ask(ctx, conn, x, hint)
}

func (d *direct) dial(ctx context.Context, x *exchange) (*directConn, error) {
	conn, err := x.route.dial(ctx, "")
	if err != nil {
		return nil, err
	}
	quick := newSocket(conn.(*net.TCPConn))
	plain := d.upstream.hold(quick)
	c := &directConn{Conn: plain, plain: plain, socket: quick, to: x.to, secure: x.secure}
	if x.secure {
		secured := tls.Client(plain, &tls.Config{RootCAs: d.roots(), ServerName: x.to.host, NextProtos: []string{"http/1.1"}})
		ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
		defer cancel()
		if err := secured.HandshakeContext(ctx); err != nil {
			_ = plain.Close()
			return nil, err
		}
		c.Conn = secured
	}
	c.room.R = c.Conn
	c.in, c.out = bufio.NewReader(&c.room), bufio.NewWriter(c.Conn)
	return c, nil
}

func (d *direct) ask(ctx context.Context, c *directConn, x *exchange, hint func(*http.Response)) (*http.Response, error) {
	x.connected(c.plain)
	body := &directBody{direct: d, conn: c, untie: context.AfterFunc(ctx, func() { _ = c.plain.Close() })}
	reply, err := c.exchange(x, hint)
	if err != nil {
		_ = body.Close()
		return nil, err
	}
	body.source, body.reusable = reply.Body, !reply.Close
	if reply.Body == http.NoBody {
		body.end()
	}
	reply.Body = body
	return reply, nil
}

// isQuiet reports whether nothing has come since the last reply. Whatever had would be taken for the next.
func (c *directConn) isQuiet() bool {
	c.socket.hasty = true
	_, err := c.in.Peek(1)
	c.socket.hasty = false
	return errors.Is(err, os.ErrDeadlineExceeded)
}

func (c *directConn) exchange(x *exchange, hint func(*http.Response)) (*http.Response, error) {
	c.room.N = maxResponseHeader
	if err := x.writeRead(c.out); err != nil {
		return nil, err
	}
	for {
		reply, err := http.ReadResponse(c.in, nil)
		switch {
		case err != nil && c.room.N == 0:
			return nil, errors.New("the reply's header is too long")
		case err != nil:
			return nil, err
		case reply.StatusCode == http.StatusSwitchingProtocols || reply.StatusCode < http.StatusContinue:
			return nil, errors.New("the server switched protocols unasked")
		case reply.StatusCode >= http.StatusOK:
			c.room.N = math.MaxInt64
			return reply, nil
		}
		hint(reply)
	}
}

// A directBody gives its connection back once it has been read whole.
type directBody struct {
	direct   *direct
	conn     *directConn // nil once it is given back
	untie    func() bool
	source   io.Reader
	reusable bool
}

func (b *directBody) Read(p []byte) (int, error) {
	if b.conn == nil {
		return 0, io.EOF
	}
	n, err := b.source.Read(p)
	if errors.Is(err, io.EOF) {
		b.end()
	}
	return n, err
}

func (b *directBody) end() {
	if b.untie() && b.reusable && b.conn.in.Buffered() == 0 {
		b.direct.keep(b.conn)
	} else {
		_ = b.conn.plain.Close()
	}
	b.conn = nil
}

func (b *directBody) Close() error {
	if b.reusable = false; b.conn != nil {
		b.end()
	}
	return nil
}

func (d *direct) take(x *exchange) *directConn {
	d.mu.Lock()
	defer d.mu.Unlock()
	for i, c := range slices.Backward(d.idle) {
		if c.to == x.to && c.secure == x.secure {
			d.idle = slices.Delete(d.idle, i, i+1)
			return c
		}
	}
	return nil
}

func (d *direct) keep(c *directConn) {
	d.mu.Lock()
	defer d.mu.Unlock()
	c.since = time.Now()
	if d.idle = append(d.idle, c); len(d.idle) > maxIdle {
		d.drop(1)
	}
	if d.sweeper == nil {
		d.sweeper = time.AfterFunc(upstreamIdle, func() { d.sweep(upstreamIdle) })
	}
}

// sweep closes the connections that have been idle for that long.
func (d *direct) sweep(idle time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	stale, _ := slices.BinarySearchFunc(d.idle, time.Now().Add(-idle), func(c *directConn, t time.Time) int { return c.since.Compare(t) })
	if d.drop(stale); len(d.idle) > 0 {
		d.sweeper.Reset(upstreamIdle)
	} else if d.sweeper != nil {
		d.sweeper.Stop()
		d.sweeper = nil
	}
}

func (d *direct) drop(oldest int) {
	for _, c := range d.idle[:oldest] {
		_ = c.plain.Close()
	}
	d.idle = slices.Delete(d.idle, 0, oldest)
}
