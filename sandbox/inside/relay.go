package inside

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"

	"sbx/internal/frame"
)

// RelayService stands in for SocketService where descriptors cannot cross: the conversation
// that asks for a Socket becomes that socket. Init begins none, so the supervisor sets the pace.
const RelayService = "relay"

// A Relayed is init's answer to a request of RelayService.
type Relayed struct {
	Problem     string
	Destination netip.AddrPort // of an Arrival that was redirected
}

// AskRelay asks for a socket. After it, conn's stream is that socket.
func AskRelay(conn *frame.Conn, wanted Socket) (answer Relayed, err error) {
	if err := conn.Send(kindQuestion, wanted); err != nil {
		return answer, err
	}
	if err = conn.Receive(kindProblem, &answer); err == nil && answer.Problem != "" {
		err = errors.New(answer.Problem)
	}
	return answer, err
}

// relay serves RelayService.
type relay struct{ listeners sync.Map } // by port

func (r *relay) serve(conn *frame.Conn) {
	var wanted Socket
	if conn.Receive(kindQuestion, &wanted) != nil {
		return
	}
	socket, err := r.open(wanted)
	if err != nil {
		_ = conn.Send(kindProblem, Relayed{Problem: err.Error()})
		return
	}
	defer socket.Close()
	var answer Relayed
	switch socket := socket.(type) {
	case net.Listener:
		r.listeners.Store(wanted.Port, socket)
	case *net.TCPConn:
		if to, redirected := Destination(socket); redirected {
			answer.Destination = to
		}
	}
	if conn.Send(kindProblem, answer) != nil {
		return
	}
	switch socket := socket.(type) {
	case *net.TCPConn:
		splice(socket, conn.Stream())
	case *net.UDPConn:
		relayDatagrams(socket, conn)
	default:
		_, _ = conn.Read() // until the supervisor gives the port back
	}
}

func (r *relay) open(wanted Socket) (io.Closer, error) {
	if wanted.Kind != Arrival {
		return wanted.open()
	}
	listener, ok := r.listeners.Load(wanted.Port)
	for ok {
		arrival, err := listener.(net.Listener).Accept()
		if err == nil || errors.Is(err, net.ErrClosed) {
			return arrival, err
		}
		time.Sleep(10 * time.Millisecond) // out of descriptors, for now
	}
	return nil, net.ErrClosed
}

// splice passes on the end of each direction. Closing a stream ends only its writing.
func splice(socket *net.TCPConn, stream io.ReadWriteCloser) {
	var sending sync.WaitGroup
	sending.Go(func() {
		_, _ = io.Copy(stream, socket)
		_ = stream.Close()
	})
	if _, err := io.Copy(socket, stream); err != nil {
		_ = socket.Close()
		_, _ = io.CopyN(io.Discard, stream, 1<<20) // so that the writer gets as far as finding it closed
	}
	_ = socket.CloseWrite()
	sending.Wait()
}

const (
	maxDatagram = 64 << 10
	peerSize    = 6 // an IPv4 address and a port
)

// WriteDatagram sends data, which is from or for peer, as one frame.
func WriteDatagram(conn *frame.Conn, peer netip.AddrPort, data []byte) error {
	address := peer.Addr().Unmap().As4()
	return conn.Write(kindQuestion, append(binary.BigEndian.AppendUint16(address[:], peer.Port()), data...))
}

// ReadDatagram is the other end of WriteDatagram.
func ReadDatagram(conn *frame.Conn) (peer netip.AddrPort, data []byte, err error) {
	next, err := conn.Read()
	if err != nil {
		return peer, nil, err
	}
	if len(next.Data) < peerSize {
		return peer, nil, frame.Unexpected(next)
	}
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte(next.Data)), binary.BigEndian.Uint16(next.Data[4:])), next.Data[peerSize:], nil
}

func relayDatagrams(socket *net.UDPConn, conn *frame.Conn) {
	go func() {
		for buffer := make([]byte, maxDatagram); ; {
			n, peer, err := socket.ReadFromUDPAddrPort(buffer)
			if errors.Is(err, net.ErrClosed) || err == nil && WriteDatagram(conn, peer, buffer[:n]) != nil {
				return
			}
		}
	}()
	for {
		peer, data, err := ReadDatagram(conn)
		if err != nil {
			return
		}
		_, _ = socket.WriteToUDPAddrPort(data, peer) // a datagram may be lost
	}
}
