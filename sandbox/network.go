package sandbox

import (
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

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
	listener, err := takeSocket(ctx, c, inside.Socket{Kind: inside.Listener, Port: port}, net.FileListener)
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
	socket, err := takeSocket(ctx, c, inside.Socket{Kind: inside.Datagrams, Port: ProxyPort}, net.FilePacketConn)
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
	return takeSocket(ctx, c, inside.Socket{Kind: inside.Connection, Port: port}, net.FileConn)
}

// takeSocket needs socketsMu, since sockets arrive in the order in which they were asked for.
func takeSocket[T any](ctx context.Context, c *Container, wanted inside.Socket, adopt func(*os.File) (T, error)) (socket T, err error) {
	if err := c.ask(ctx, inside.SocketService, wanted); err != nil {
		return socket, err
	}
	file, err := c.Socket()
	if err != nil {
		return socket, err
	}
	defer file.Close()
	return adopt(file)
}

// Destination returns where a connection accepted on ProxyPort was going before the
// kernel redirected it. It reports false for one that was made to that port.
func Destination(conn net.Conn) (to netip.AddrPort, redirected bool) {
	socket, ok := conn.(*net.TCPConn)
	if !ok {
		return to, false
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return to, false
	}
	local := socket.LocalAddr().(*net.TCPAddr).AddrPort()
	local = netip.AddrPortFrom(local.Addr().Unmap(), local.Port())
	// In a sockaddr_in or sockaddr_in6, the port is at 2 and the address between these.
	level, start, end := unix.SOL_IP, 4, 8
	if local.Addr().Is6() {
		level, start, end = unix.SOL_IPV6, 8, 24
	}
	_ = raw.Control(func(fd uintptr) { // on a failure, to stays unset
		var original [unix.SizeofSockaddrInet6]byte
		size := uint32(len(original))
		_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, fd, uintptr(level), unix.SO_ORIGINAL_DST,
			uintptr(unsafe.Pointer(&original)), uintptr(unsafe.Pointer(&size)), 0)
		if addr, _ := netip.AddrFromSlice(original[start:end]); errno == 0 {
			to = netip.AddrPortFrom(addr, binary.BigEndian.Uint16(original[2:]))
		}
	})
	return to, to.IsValid() && to != local
}
