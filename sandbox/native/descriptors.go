package native

import (
	"encoding/binary"
	"errors"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/descriptor"
)

func socketPair() (ours *net.UnixConn, theirs *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	theirs = os.NewFile(uintptr(fds[1]), "socket")
	if ours, err = adoptSocket(fds[0]); err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return ours, theirs, nil
}

// adoptSocket takes over fd. The result is not inherited by commands.
func adoptSocket(fd int) (*net.UnixConn, error) {
	file := os.NewFile(uintptr(fd), "socket")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		return nil, errors.Join(errors.New("not a Unix socket"), conn.Close())
	}
	return socket, nil
}

func sendSocket(socket *net.UnixConn, sent syscall.Conn, serial uint64) error {
	return descriptor.Use(sent, func(fd int) error {
		_, _, err := socket.WriteMsgUnix(binary.BigEndian.AppendUint64(nil, serial), unix.UnixRights(fd), nil)
		return err
	})
}

// receiveSocket closes the sockets that came too late for earlier requests.
func receiveSocket(socket *net.UnixConn, serial uint64) (*os.File, error) {
	// Init sent it before it reported success, so there is nothing to wait for.
	if err := socket.SetReadDeadline(time.Now().Add(10 * time.Second)); err != nil {
		return nil, err
	}
	for {
		var got [8]byte
		file, err := receiveFile(socket, got[:])
		if err != nil || binary.BigEndian.Uint64(got[:]) == serial {
			return file, err
		}
		_ = file.Close()
	}
}

func receiveFile(socket *net.UnixConn, data []byte) (*os.File, error) {
	control := make([]byte, unix.CmsgLen(4)) // room for one descriptor; the kernel drops any more
	_, size, _, _, err := socket.ReadMsgUnix(data, control)
	if err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:size])
	if err != nil || len(messages) != 1 {
		return nil, errors.Join(errors.New("no descriptor came"), err)
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil || len(fds) != 1 {
		return nil, errors.Join(errors.New("no descriptor came"), err)
	}
	return os.NewFile(uintptr(fds[0]), "socket"), nil
}
