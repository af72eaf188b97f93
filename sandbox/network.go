package sandbox

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"

	"sbx/sandbox/inside"
)

// ProxyPort is the one port inside that is sbx's own. No dev server wants it. The kernel
// redirects to it every TCP connection and name query that is not for the container itself.
const ProxyPort = 983

var (
	// NamedAddresses is the part of loopback that stands for hosts outside.
	NamedAddresses = netip.MustParsePrefix("127.128.0.0/9")
	// NameServer is where programs inside send their queries.
	NameServer = NamedAddresses.Addr().Next()
)

// Listen opens a TCP port inside and hands it to the caller. It closes with the container.
func (c *Container) Listen(ctx context.Context, port uint16) (net.Listener, error) {
	c.socketsMu.Lock()
	defer c.socketsMu.Unlock()
	listener, err := takeSocket(ctx, c, inside.Socket{Kind: inside.Listener, Port: port}, net.FileListener,
		func(conn *relayedConn) net.Listener { return c.relayListener(conn, port) })
	if err != nil {
		return nil, fmt.Errorf("listen on port %d inside the container: %w", port, err)
	}
	c.listeners[port] = listener
	c.CloseAtEnd(listener)
	return listener, nil
}

// Listening returns the ports that Listen holds.
func (c *Container) Listening() []uint16 {
	c.socketsMu.Lock()
	defer c.socketsMu.Unlock()
	return slices.Sorted(maps.Keys(c.listeners))
}

// Unlisten gives a port that Listen holds back to the programs inside.
func (c *Container) Unlisten(port uint16) {
	c.socketsMu.Lock()
	defer c.socketsMu.Unlock()
	_ = c.listeners[port].Close() // whoever serves it may have been first
	delete(c.listeners, port)
}

// Queries hands over the socket at which name queries arrive by UDP. It closes with the container.
func (c *Container) Queries(ctx context.Context) (net.PacketConn, error) {
	c.socketsMu.Lock()
	defer c.socketsMu.Unlock()
	socket, err := takeSocket(ctx, c, inside.Socket{Kind: inside.Datagrams, Port: ProxyPort}, net.FilePacketConn,
		func(conn *relayedConn) net.PacketConn { return relayedDatagrams{conn} })
	if err != nil {
		return nil, fmt.Errorf("open the name service inside the container: %w", err)
	}
	c.CloseAtEnd(socket)
	return socket, nil
}

// Dial connects to a program that listens inside, on either loopback address.
func (c *Container) Dial(ctx context.Context, port uint16) (net.Conn, error) {
	c.socketsMu.Lock()
	defer c.socketsMu.Unlock()
	if c.listeners[port] != nil { // it could lead back here without end
		return nil, fmt.Errorf("port %d inside leads out of the container", port)
	}
	return takeSocket(ctx, c, inside.Socket{Kind: inside.Connection, Port: port}, net.FileConn, func(conn *relayedConn) net.Conn { return conn })
}

// takeSocket needs socketsMu, since it discards every socket but its own.
func takeSocket[T any](ctx context.Context, c *Container, wanted inside.Socket, adopt func(*os.File) (T, error), relay func(*relayedConn) T) (socket T, err error) {
	handover, ok := c.Init.(Handover)
	if !ok {
		ctx, cancel := Within(ctx, time.Second)
		defer cancel()
		wanted.IPv4 = wanted.Port == ProxyPort // gVisor tells only such a socket where a connection was going
		conn, err := c.relay(ctx, wanted)
		if err != nil {
			return socket, err
		}
		return relay(conn), nil
	}
	c.serial++
	wanted.Serial = c.serial
	if err := c.ask(ctx, inside.SocketService, wanted); err != nil {
		return socket, err
	}
	file, err := handover.Socket(wanted.Serial)
	if err != nil {
		return socket, err
	}
	defer file.Close()
	return adopt(file)
}

// Destination returns where a connection accepted on ProxyPort was going before the
// kernel redirected it. It reports false for one that was made to that port.
func Destination(conn net.Conn) (to netip.AddrPort, redirected bool) {
	switch conn := conn.(type) {
	case *net.TCPConn:
		return inside.Destination(conn)
	case *relayedConn:
		return conn.destination, conn.destination.IsValid()
	}
	return to, false
}
