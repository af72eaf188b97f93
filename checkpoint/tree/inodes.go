package tree

import (
	"encoding/binary"
	"errors"
	"hash/maphash"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// An inodeWatch hears of a change to a file under any name, even one that lasted only a moment. It uses
// fanotify, whose marks are counted apart from the inotify watches that the person's editor needs.
type inodeWatch struct {
	fd   int
	seed maphash.Seed

	mu       sync.Mutex
	paths    pathIndex // by the hash of a file's handle; some may be out of date
	unmarked []string  // files to look at next time in any case
	failed   bool
}

// newInodeWatch returns nil where the kernel offers none to ordinary users, as before Linux 5.13.
func newInodeWatch() *inodeWatch {
	fd, err := unix.FanotifyInit(unix.FAN_CLASS_NOTIF|unix.FAN_REPORT_FID|unix.FAN_NONBLOCK|unix.FAN_CLOEXEC, unix.O_RDONLY)
	if err != nil {
		return nil
	}
	return &inodeWatch{fd: fd, seed: maphash.MakeSeed()}
}

// add comes before the file's status is read. If the name changes hands meanwhile, its folder tells.
func (w *inodeWatch) add(dir int, name, path string) {
	handle, _, err := unix.NameToHandleAt(dir, name, 0)
	if err == nil {
		err = unix.FanotifyMark(w.fd, unix.FAN_MARK_ADD|unix.FAN_MARK_DONT_FOLLOW, unix.FAN_MODIFY|unix.FAN_ATTRIB|unix.FAN_CLOSE_WRITE, dir, name)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case err == nil:
		key := maphash.Bytes(w.seed, handle.Bytes())
		if paths := w.paths.get(key); len(paths) == maxPaths {
			w.unmarked = append(w.unmarked, path)
		} else if !slices.Contains(paths, path) {
			w.paths.set(key, append(paths, path))
		}
	case errors.Is(err, unix.EACCES):
		w.unmarked = append(w.unmarked, path)
	case !errors.Is(err, unix.ENOENT): // the marks have run out, or the file system has no handles
		w.failed = true
	}
}

// drain visits every path of each file that has changed, and forgets it until it is added again.
// It reports false if there may be more.
func (w *inodeWatch) drain(visit func(path string)) (whole bool) {
	// An event is its metadata, the header of a record, the file system's id and a struct file_handle.
	const handleAt = unix.FAN_EVENT_METADATA_LEN + 4 + 8
	whole = true
	drained := readEvents(w.fd, func(data []byte) int {
		event := data[:binary.NativeEndian.Uint32(data)]
		if len(event) < handleAt+8 { // an overflow names no file
			whole = false
			return len(event)
		}
		key := maphash.Bytes(w.seed, event[handleAt+8:][:binary.NativeEndian.Uint32(event[handleAt:])])
		w.unmarked = append(w.unmarked, w.paths.get(key)...)
		w.paths.forget(key)
		return len(event)
	})
	for _, path := range w.unmarked {
		visit(path)
	}
	w.unmarked = nil
	return whole && drained
}
