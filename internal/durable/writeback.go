//go:build linux

package durable

import (
	"os"

	"golang.org/x/sys/unix"

	"sbx/internal/descriptor"
)

// A Writeback has a growing file go to the disk early, so that its sync has little left to wait for.
// The value is how far that has begun.
type Writeback int64

// Reached says how much of file is written. It does not wait for the disk, whose failure the sync reports.
func (w *Writeback) Reached(file *os.File, size int64) {
	from := int64(*w)
	if size-from < 8<<20 {
		return
	}
	*w = Writeback(size)
	go func() {
		_ = descriptor.Use(file, func(fd int) error { return unix.SyncFileRange(fd, from, size-from, unix.SYNC_FILE_RANGE_WRITE) })
	}()
}

// Uncache frees the memory that holds a synced file.
func Uncache(file *os.File) { _ = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED) }
