// Package descriptor makes system calls on files and sockets that Go manages.
package descriptor

import (
	"errors"
	"syscall"
)

// Use lends use the descriptor of owner, without making it block, as Fd would.
func Use(owner syscall.Conn, use func(fd int) error) error {
	raw, err := owner.SyscallConn()
	if err != nil {
		return err
	}
	var used error
	err = raw.Control(func(fd uintptr) { used = use(int(fd)) })
	return errors.Join(err, used)
}
