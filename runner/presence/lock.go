// Package presence is how other commands tell that a run has a supervisor, and find its processes
// without its help. None of its files needs to outlast a power cut.
package presence

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const lockFile = "lock"

// ErrBusy means that another holds the lock.
var ErrBusy = errors.New("the run has a supervisor")

// A Folder is a run's. That of a project's state has only the lock.
type Folder string

func (f Folder) path(name string) string { return filepath.Join(string(f), name) }

// Lock makes the folder if need be, and makes the caller its only writer until it closes the file or dies.
func (f Folder) Lock() (*os.File, error) {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(f.path(lockFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	err = unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
	if err == nil {
		return file, nil
	}
	_ = file.Close()
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		return nil, ErrBusy
	}
	return nil, fmt.Errorf("lock %s: %w", file.Name(), err)
}

// Held asks the kernel whether the lock is held, without taking it.
func (f Folder) Held() (bool, error) {
	file, err := os.Open(f.path(lockFile))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer file.Close()
	holder := unix.Flock_t{Type: unix.F_WRLCK}
	err = unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, &holder)
	return holder.Type != unix.F_UNLCK, err
}
