package egress

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// idleBuffer is all that a quiet stream holds for each direction.
	idleBuffer = 2 << 10
	// lingerTime lets a refused client read why, which a reset would discard.
	lingerTime = 250 * time.Millisecond
)

var idleBuffers = sync.Pool{New: func() any { return new([idleBuffer]byte) }}

// passage returns methodTCP or methodTLS when a rule asks that to be reached uninspected, or else "".
func (p *Proxy) passage(to target) string { return p.policy.Load().passage(to) }

// carry judges, records, dials and relays one uninspected stream, and closes conn.
func (p *Proxy) carry(conn *clientConn, to target, method string) {
	defer conn.Close()
	if !p.enter() {
		return
	}
	defer p.open.Done()
	ctx, cancel := context.WithCancelCause(p.life)
	x := &exchange{journal: p.journal, client: conn, cancel: cancel, to: to, secure: method == methodTLS, accesses: []access{{target: to, method: method}}}
	defer p.release(x)
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	var hello []byte
	no := p.admit(x, func() (no *refusal) {
		if conn.surplus {
			return refuseSurplus()
		}
		if x.permit, no = x.policy.decide(x.question()); no == nil {
			no = p.checkReview(x)
		}
		if no == nil && x.secure && hello == nil {
			hello, no = readHello(conn, to)
		}
		if no == nil {
			x.route, no = p.route(ctx, x)
		}
		return no
	})
	if no != nil {
		_ = conn.SetDeadline(time.Now().Add(lingerTime)) // the client may have left
		fmt.Fprintf(conn, "%s\r\n", explain(x.shown))
		closeWrite(conn)
		_, _ = io.Copy(io.Discard, conn)
		return
	}
	defer x.finish()
	err := p.relay(ctx, x, conn, hello)
	if x.failure = cmp.Or(context.Cause(ctx), err); errors.Is(x.failure, context.Canceled) {
		x.failure = errClientLeft
	}
}

func (p *Proxy) relay(ctx context.Context, x *exchange, client net.Conn, early []byte) error {
	server, err := x.policy.pool.dialStream(ctx, x.route, x.to)
	if err != nil {
		return err
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	x.connected(server)

	p.join(client, server, io.MultiReader(bytes.NewReader(early), client), &x.sent, &x.received, x.cancel)
	return nil
}

// join carries both directions until each has ended. fromClient is what it reads in place of client.
// fail must end the other direction.
func (p *Proxy) join(client, server net.Conn, fromClient io.Reader, toServer, toClient *atomic.Int64, fail func(error)) {
	pump := func(to net.Conn, from io.Reader, count *atomic.Int64) {
		if err := p.pump(to, from, count); err != nil {
			fail(err)
		}
		closeWrite(to)
	}
	var sending sync.WaitGroup
	sending.Go(func() { pump(server, fromClient, toServer) })
	pump(client, server, toClient)
	sending.Wait()
}

// pump is io.Copy that holds a large buffer only while bytes come faster than the small one takes them.
func (p *Proxy) pump(to io.Writer, from io.Reader, count *atomic.Int64) error {
	small := idleBuffers.Get().(*[idleBuffer]byte)
	defer idleBuffers.Put(small)
	for buffer := small[:]; ; {
		n, err := from.Read(buffer)
		if n > 0 {
			written, failed := to.Write(buffer[:n])
			count.Add(int64(written))
			err = cmp.Or(failed, err)
		}
		if busy, large := n >= idleBuffer && err == nil, len(buffer) > idleBuffer; busy && !large {
			buffer = p.buffers.Get()
		} else if !busy && large {
			p.buffers.Put(buffer)
			buffer = small[:]
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// closeWrite passes the end of one direction on. Where a connection cannot, it ends both.
func closeWrite(conn net.Conn) {
	if errors.Is(closeHalf(conn), errors.ErrUnsupported) {
		_ = conn.Close()
	}
}

// readHello returns the bytes that it took from conn, provided that they begin with a ClientHello for to.
func readHello(conn net.Conn, to target) ([]byte, *refusal) {
	var taken bytes.Buffer
	var name *string
	_ = conn.SetReadDeadline(time.Now().Add(handshakeTimeout)) // a failure shows in the read
	_ = tls.Server(listenOnly{conn, io.TeeReader(conn, &taken)}, &tls.Config{
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			name = &hello.ServerName
			return nil, errors.ErrUnsupported // ends the handshake
		},
	}).Handshake()
	_ = conn.SetReadDeadline(time.Time{})
	if name == nil {
		return nil, refuse(ruleTunnel, "a TLS grant carries only TLS from the first byte: a protocol that starts in the clear needs a TCP grant")
	}
	// A client that was given an address sends no name.
	if host, _ := normalHost(*name); !sameHost(host, to.host) && (*name != "" || to.named()) {
		return nil, refuse(ruleTunnel, "a TLS grant carries only TLS to the host that it names, and its server name is %q", *name)
	}
	return taken.Bytes(), nil
}

// listenOnly keeps crypto/tls from answering a client whose handshake is with another.
type listenOnly struct {
	net.Conn
	reader io.Reader
}

func (c listenOnly) Read(p []byte) (int, error) { return c.reader.Read(p) }
func (listenOnly) Write([]byte) (int, error)    { return 0, errors.ErrUnsupported }
