package runner

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"sbx/sandbox"
	"sbx/sandbox/process"
)

// The files by which other commands find a run's supervisor. None needs to outlast a power cut.
const (
	lockFile        = "lock"
	presenceFile    = "presence.json"
	stopRequestFile = "stop-request"
)

var errBusy = errors.New("the run has a supervisor")

// lock makes the caller the run's supervisor until it closes the file or dies.
func (r *Run) lock() (*os.File, error) {
	if err := os.MkdirAll(r.path(), 0o700); err != nil {
		return nil, err
	}
	return tryLock(r.path(lockFile))
}

func tryLock(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	err = unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
	if err == nil {
		return file, nil
	}
	_ = file.Close()
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		return nil, errBusy
	}
	return nil, fmt.Errorf("lock %s: %w", path, err)
}

// Supervised asks the kernel whether the lock is held, without taking it.
func (r *Run) Supervised() (bool, error) {
	file, err := os.Open(r.path(lockFile))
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

// A presence names the processes of the last supervisor, which may be long dead.
type presence struct {
	Supervisor process.ID          `json:"supervisor"`
	Containers map[role]process.ID `json:"containers"`
	Limits     *sandbox.Limits     `json:"limits"` // those really in force
}

// announce appends, because replacing a file makes ext4 wait for the disk. The last line counts.
func (r *Run) announce(p presence, first bool) error {
	if first {
		if err := os.Remove(r.path(presenceFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	file, err := os.OpenFile(r.path(presenceFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(p), file.Close())
}

func (r *Run) presence() (last presence) {
	file, err := os.Open(r.path(presenceFile))
	if err != nil {
		return last
	}
	defer file.Close()
	for lines := json.NewDecoder(file); ; {
		var next presence
		if lines.Decode(&next) != nil {
			return last
		}
		last = next
	}
}

// stopRequested reports whether `sbx stop` was called on the present or last supervisor.
func (r *Run) stopRequested() bool { return r.has(stopRequestFile) }
