// Package descriptor makes system calls on files and sockets that Go manages.
package descriptor

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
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

// InBackground reports whether another process group has the terminal, as after `sbx up &`. With an error it reports false.
func InBackground(terminal syscall.Conn) (behind bool, err error) {
	err = Use(terminal, func(fd int) error {
		group, err := unix.IoctlGetUint32(fd, unix.TIOCGPGRP)
		behind = err == nil && int(group) != unix.Getpgrp()
		return err
	})
	return behind, err
}
