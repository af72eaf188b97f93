package egress

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"sbx/internal/batch"
)

// maxConnections bounds the connections from inside. Further ones wait their turn.
const maxConnections = 2048

// A tiedConn is closed when a context ends, whoever holds it by then.
type tiedConn struct {
	net.Conn
	untie   func() bool
	release func()
}

func tieTo(life context.Context, conn net.Conn, release func()) *tiedConn {
	return &tiedConn{conn, context.AfterFunc(life, func() { _ = conn.Close() }), sync.OnceFunc(release)}
}

func (c *tiedConn) Close() error {
	c.untie()
	c.release()
	return c.Conn.Close()
}

// CloseWrite lets net/http deliver a refusal to a client that is still sending.
func (c *tiedConn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// A clientConn is a connection from inside, and what is settled about where it leads.
type clientConn struct {
	*tiedConn
	batched  *batch.Conn // the same connection, for writing
	early    []byte      // read from the connection, and not yet by its user
	tunnel   *target     // set once it can lead nowhere else
	secure   bool        // the tunnel is TLS
	unjudged atomic.Bool // bytes came that have not reached the handler as a request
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
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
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
	life  context.Context
	slots chan struct{}
	take  func(*clientConn) bool // reports whether it has taken the connection off the server's hands
}

func (d door) Accept() (net.Conn, error) {
	for {
		conn, err := d.Listener.Accept()
		if err != nil {
			return nil, err
		}
		select {
		case d.slots <- struct{}{}:
		case <-d.life.Done():
			return nil, errors.Join(net.ErrClosed, conn.Close())
		}
		if client := (&clientConn{tiedConn: tieTo(d.life, conn, func() { <-d.slots }), batched: batch.New(conn)}); !d.take(client) {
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
