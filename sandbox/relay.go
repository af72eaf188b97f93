package sandbox

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"sbx/internal/frame"
	"sbx/sandbox/inside"
)

// A relayedConn is a socket inside, reached through a conversation with init.
type relayedConn struct {
	net.Conn
	frames      *frame.Conn
	destination netip.AddrPort
	reading     sync.Mutex
	closed      atomic.Bool
}

func (c *Container) relay(ctx context.Context, wanted inside.Socket) (*relayedConn, error) {
	stream, err := c.session.Open()
	if err != nil {
		return nil, err
	}
	conn := &relayedConn{Conn: stream}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if conn.frames, err = frame.Open(conn, inside.RelayService); err != nil {
		return nil, err
	}
	answer, err := inside.AskRelay(conn.frames, wanted)
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	conn.destination = answer.Destination
	return conn, nil
}

// CloseWrite is all that closing a stream does.
func (r *relayedConn) CloseWrite() error { return r.Conn.Close() }

func (r *relayedConn) Read(buffer []byte) (int, error) {
	r.reading.Lock()
	defer r.reading.Unlock()
	if r.closed.Load() {
		return 0, net.ErrClosed
	}
	return r.Conn.Read(buffer)
}

// Close discards what is still sent, until the stream times out. A stream cannot be reset,
// so a program that sends all of a refused request before it reads would otherwise hang.
func (r *relayedConn) Close() error {
	if r.closed.Swap(true) {
		return nil
	}
	err := errors.Join(r.SetDeadline(time.Unix(1, 0)), r.Conn.Close())
	go func() {
		r.reading.Lock() // the deadline ends a read that is under way
		_ = r.SetReadDeadline(time.Time{})
		r.reading.Unlock()
		_, _ = io.Copy(io.Discard, r.Conn)
	}()
	return err
}

// A relayedListener holds a port inside for as long as its conversation is open.
type relayedListener struct {
	*relayedConn
	container *Container
	port      uint16
	life      context.Context
	end       context.CancelFunc
}

func (c *Container) relayListener(conn *relayedConn, port uint16) net.Listener {
	life, end := context.WithCancel(context.Background())
	return &relayedListener{relayedConn: conn, container: c, port: port, life: life, end: end}
}

func (l *relayedListener) Accept() (net.Conn, error) {
	conn, err := l.container.relay(l.life, inside.Socket{Kind: inside.Arrival, Port: l.port})
	if err != nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (l *relayedListener) Addr() net.Addr { return &net.TCPAddr{Port: int(l.port)} }

// Close waits until init has let go of the port.
func (l *relayedListener) Close() error {
	l.end()
	err := errors.Join(l.CloseWrite(), l.SetReadDeadline(time.Now().Add(time.Second)))
	_, _ = io.CopyN(io.Discard, l.Conn, 1)
	return err
}

// relayedDatagrams is a net.PacketConn.
type relayedDatagrams struct{ *relayedConn }

func (d relayedDatagrams) ReadFrom(buffer []byte) (int, net.Addr, error) {
	peer, data, err := inside.ReadDatagram(d.frames)
	if err != nil {
		return 0, nil, net.ErrClosed
	}
	return copy(buffer, data), net.UDPAddrFromAddrPort(peer), nil
}

func (d relayedDatagrams) WriteTo(data []byte, peer net.Addr) (int, error) {
	return len(data), inside.WriteDatagram(d.frames, peer.(*net.UDPAddr).AddrPort(), data)
}
