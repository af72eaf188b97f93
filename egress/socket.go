package egress

import (
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A socket is a TCP connection that reads and writes without telling Go's scheduler, as it may since no such call blocks.
// A write on loopback wakes its reader, which often takes the core. The scheduler would take that for
// a blocked call, start another thread, and then check on all threads every 20 µs.
type socket struct {
	*net.TCPConn
	raw     syscall.RawConn
	in, out transfer
	hasty   bool // a read that finds nothing times out at once
}

// A transfer is one direction of a socket.
type transfer struct {
	mu    sync.Mutex
	try   func(fd uintptr) (over bool) // made once, since a closure for each call would be allocated
	data  []byte
	done  int
	errno syscall.Errno
}

// asSocket returns any other kind of connection as it is.
func asSocket(conn net.Conn) net.Conn {
	if tcp, ok := conn.(*net.TCPConn); ok {
		return newSocket(tcp)
	}
	return conn
}

func newSocket(tcp *net.TCPConn) *socket {
	s := &socket{TCPConn: tcp}
	s.raw, _ = tcp.SyscallConn() // it fails only for a nil connection
	s.in.try = func(fd uintptr) bool {
		s.in.call(unix.SYS_RECVFROM, fd, 0)
		return s.in.errno != unix.EAGAIN || s.hasty
	}
	s.out.try = func(fd uintptr) bool {
		for s.out.errno = 0; s.out.errno == 0 && s.out.done < len(s.out.data); {
			s.out.call(unix.SYS_SENDTO, fd, unix.MSG_NOSIGNAL)
		}
		return s.out.errno != unix.EAGAIN
	}
	return s
}

func (t *transfer) call(trap, fd, flags uintptr) {
	rest := t.data[t.done:]
	n, _, errno := unix.RawSyscall6(trap, fd, uintptr(unsafe.Pointer(&rest[0])), uintptr(len(rest)), flags|unix.MSG_DONTWAIT, 0, 0)
	if t.errno = errno; errno == 0 {
		t.done += int(n)
	}
}

func (s *socket) move(t *transfer, op string, await func(syscall.RawConn, func(uintptr) bool) error, p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data, t.done = p, 0
	err := await(s.raw, t.try)
	t.data = nil
	switch failure, failed := err.(*net.OpError); { //nolint:errorlint // it is made just so
	case failed:
		failure.Op = op // net/http goes by it
	case t.errno == unix.EAGAIN:
		err = os.ErrDeadlineExceeded // after which TLS can read on
	case t.errno != 0:
		err = &net.OpError{Op: op, Net: "tcp", Source: s.LocalAddr(), Addr: s.RemoteAddr(), Err: os.NewSyscallError(op, t.errno)}
	case t.done == 0:
		err = io.EOF
	}
	return t.done, err
}

func (s *socket) Read(p []byte) (int, error) { return s.move(&s.in, "read", syscall.RawConn.Read, p) }
func (s *socket) Write(p []byte) (int, error) {
	return s.move(&s.out, "write", syscall.RawConn.Write, p)
}
