package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// sweepsFile grows by a byte with each sweep. It is all hole, so a full disk has room for that.
const sweepsFile = "sweeps"

// ErrBusy says that the store could not be had alone.
var ErrBusy = errors.New("another sbx command keeps using the snapshot store: let it finish or stop it, and try again")

// Hold keeps sweeps away until Release or Close, and waits for one that is under way. Between two
// holds, whatever no journal names may vanish. If Hold fails, every use of the store until Release does.
func (s *Store) Hold() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unheld = s.flock(unix.LOCK_SH)
}

// HoldAlone is Hold for one who sweeps. It gives up an earlier hold, even if it fails.
func (s *Store) HoldAlone(ctx context.Context, patience time.Duration) error {
	s.Release()
	s.mu.Lock()
	defer s.mu.Unlock()
	for deadline := time.Now().Add(patience); ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
		if err := s.flock(unix.LOCK_EX | unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) {
			return err
		} else if time.Now().After(deadline) {
			return ErrBusy
		}
	}
	return ctx.Err()
}

// Release ends a hold.
func (s *Store) Release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	// On a full disk, what could not be finished gives its room back.
	if s.full && s.out != nil {
		_, _ = s.out.data.Truncate(s.out.synced), s.forget() // else a sweep frees it
	}
	clear(s.written)
	if s.full = false; s.lock != nil {
		// Closing is not enough while a child that is being started has a copy.
		_, _ = unix.Flock(int(s.lock.Fd()), unix.LOCK_UN), s.lock.Close() // nothing was written
	}
	s.lock, s.unheld = nil, nil
}

// flock locks the store's folder, and forgets what was known before another's sweep.
func (s *Store) flock(how int) (err error) {
	root := filepath.Dir(s.dir)
	if s.lock == nil {
		if s.lock, err = os.Open(root); err != nil {
			return fmt.Errorf("open the snapshot store: %w", err)
		}
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(s.lock.Fd()), how)
	}
	if err != nil {
		return fmt.Errorf("lock the snapshot store %s: %w", root, err)
	}
	switch info, err := os.Stat(filepath.Join(root, sweepsFile)); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	case info.Size() != s.sweeps:
		s.sweeps = info.Size()
		return s.forget()
	}
	return nil
}

// Sweeps counts the sweeps up to the present hold.
func (s *Store) Sweeps() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sweeps
}

// announceSweep makes every other user of the store read it anew at their next hold.
func (s *Store) announceSweep() error {
	file, err := os.OpenFile(filepath.Join(filepath.Dir(s.dir), sweepsFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	s.sweeps++
	return errors.Join(file.Truncate(s.sweeps), file.Close())
}
