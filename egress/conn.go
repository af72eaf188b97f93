package egress

import (
	"bufio"
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"sbx/internal/batch"
)

// A tiedConn is closed when a context ends, whoever holds it by then.
type tiedConn struct {
	net.Conn
	untie   func() bool
	release func()
	closed  atomic.Bool
}

func tieTo(life context.Context, conn net.Conn, release func()) *tiedConn {
	return &tiedConn{Conn: conn, untie: context.AfterFunc(life, func() { _ = conn.Close() }), release: release}
}

func (c *tiedConn) Close() error {
	if !c.closed.Swap(true) {
		c.untie()
		c.release()
	}
	return c.Conn.Close()
}

// CloseWrite lets net/http deliver a refusal to a client that is still sending.
func (c *tiedConn) CloseWrite() error { return closeHalf(c.Conn) }

func closeHalf(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// A clientConn is a connection from inside, and what is settled about where it leads.
type clientConn struct {
	*tiedConn
	accepted net.Conn    // as its listener gave it
	batched  *batch.Conn // the same connection, for writing
	early    []byte      // read from the connection, and not yet by its user
	tunnel   *target     // set once it can lead nowhere else
	secure   bool        // the tunnel is TLS
	unjudged atomic.Bool // bytes came that have not reached the handler as a request

	surplus   bool        // it came past maxConnections, so all that it asks is refused
	used      atomic.Bool // a request other than CONNECT has come
	idleSince atomic.Int64
}

func (c *clientConn) Read(p []byte) (int, error) {
	if len(c.early) == 0 {
		return c.tiedConn.Read(p)
	}
	n := copy(p, c.early)
	c.early = c.early[n:]
	return n, nil
}

func (c *clientConn) Write(p []byte) (int, error) { return c.batched.Write(p) }

// peek returns the first bytes to come, and leaves them to be read.
func (c *clientConn) peek(patience time.Duration) ([]byte, error) {
	if len(c.early) > 0 {
		return c.early, nil
	}
	if err := c.SetReadDeadline(time.Now().Add(patience)); err != nil {
		return nil, err
	}
	first := make([]byte, 2048) // room for most ClientHellos
	n, err := c.tiedConn.Read(first)
	c.early = first[:n]
	return c.early, errors.Join(err, c.SetReadDeadline(time.Time{}))
}

type clientKey struct{}

func asClient(conn net.Conn) *clientConn {
	if outer, ok := conn.(interface{ NetConn() net.Conn }); ok {
		return asClient(outer.NetConn())
	}
	return conn.(*clientConn)
}

func withClient(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, clientKey{}, asClient(conn))
}

func clientOf(r *http.Request) *clientConn { return r.Context().Value(clientKey{}).(*clientConn) }

// A door is one listener of the proxy's.
type door struct {
	net.Listener
	welcome func(net.Conn) *clientConn
	take    func(*clientConn) bool // reports whether it has taken the connection off the server's hands
}

func (d door) Accept() (net.Conn, error) {
	for {
		conn, err := d.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if client := d.welcome(conn); client != nil && !d.take(client) {
			return client, nil
		}
	}
}

// A handover is a listener that gives the server one connection.
type handover struct{ conn net.Conn }

func (h *handover) Accept() (net.Conn, error) {
	conn := h.conn
	if h.conn = nil; conn == nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (*handover) Close() error   { return nil }
func (*handover) Addr() net.Addr { return &net.TCPAddr{} }

// keepEarlyBytes hands over a hijacked connection with what the server had already
// read from it, such as a ClientHello sent with the CONNECT. goproxy would drop that.
type keepEarlyBytes struct{ http.ResponseWriter }

func (w keepEarlyBytes) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	client := asClient(conn)
	early, err := buffered.Peek(buffered.Reader.Buffered())
	client.early = slices.Concat(early, client.early)
	return conn, buffered, err
}
