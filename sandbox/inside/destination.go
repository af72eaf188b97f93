package inside

import (
	"encoding/binary"
	"net"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Destination returns where an accepted connection was going, and whether the kernel redirected it.
func Destination(socket *net.TCPConn) (to netip.AddrPort, redirected bool) {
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
