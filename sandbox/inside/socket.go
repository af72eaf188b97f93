package inside

import (
	"context"
	"fmt"
	"io"
	"net"
	"strconv"
	"syscall"
	"time"
)

// A Socket is what the supervisor asks of SocketService.
type Socket struct {
	Kind   SocketKind
	Port   uint16
	IPv4   bool   // for a Listener: no other
	Serial uint64 // comes back with the descriptor
}

// A SocketKind says what to do with a Socket's port.
type SocketKind int

// The kinds of Socket.
const (
	Listener   SocketKind = iota // on every address
	Datagrams                    // on 127.0.0.1 alone, since a redirected query must be answered from there
	Connection                   // to either loopback address
	Arrival                      // the next connection to a Listener of RelayService
)

// dialTimeout is spent only on a server that has stopped accepting.
const dialTimeout = 2 * time.Second

func (l Link) handOver(wanted Socket) error {
	socket, err := wanted.open()
	if err != nil {
		return err
	}
	defer socket.Close()
	return l.HandOver(socket.(syscall.Conn), wanted.Serial)
}

func (s Socket) open() (io.Closer, error) {
	port := ":" + strconv.Itoa(int(s.Port))
	var plain net.ListenConfig
	plain.SetMultipathTCP(false)
	switch s.Kind {
	case Listener:
		if s.IPv4 {
			return plain.Listen(context.Background(), "tcp4", port)
		}
		return plain.Listen(context.Background(), "tcp", port)
	case Datagrams:
		return plain.ListenPacket(context.Background(), "udp", "127.0.0.1"+port)
	case Connection:
		for _, host := range []string{"127.0.0.1", "[::1]"} {
			if conn, err := net.DialTimeout("tcp", host+port, dialTimeout); err == nil {
				return conn, nil
			}
		}
	}
	return nil, fmt.Errorf("nothing inside answers on port %d", s.Port)
}
