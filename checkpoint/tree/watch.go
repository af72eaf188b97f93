package tree

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	// A folder with fewer files is walked as quickly as it is watched.
	worthWatching = 200

	writeEvents = unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_CLOSE_WRITE
	allEvents   = writeEvents | unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE | unix.IN_MOVE_SELF
)

// errUntracked ends a scan of what has changed, when more may have.
var errUntracked = errors.New("the notifications do not tell all")

// A watch knows which names in a folder have changed, or else knows that it does not. A nil watch never knows.
//
// A notification names only the path that a write went through, and a file may have other names, if only for a
// moment. So track is lost wherever such a name could have come and gone: in a new folder, which had no
// watch yet, and where a written name is gone.
type watch struct {
	fd       int
	timeless bool // the file system may not date a write through a mapping

	mu        sync.Mutex
	folders   map[int32]string // by watch descriptor: empty for the top, else starting with a slash
	lost      bool
	exhausted bool
}

// Watch lets Update spare the walk, from the one after the next. It does nothing where that
// would not pay, and for a Layer: before Linux 6.5, writes through an overlay give no notification there.
func (f *Folder) Watch() {
	if f.watch != nil || f.care == Layer || f.Files() < worthWatching {
		return
	}
	var system unix.Statfs_t
	if unix.Statfs(f.path, &system) != nil {
		return
	}
	if fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC); err == nil { // else it is walked
		f.watch = &watch{fd: fd, timeless: system.Type == unix.TMPFS_MAGIC, lost: true}
	}
}

// Unwatch ends Watch.
func (f *Folder) Unwatch() {
	if w := f.watch; w != nil && !w.exhausted {
		go unix.Close(w.fd) // the kernel takes many milliseconds over it
	}
	f.watch = nil
}

func (w *watch) loseTrack() {
	if w != nil {
		w.lost = true
	}
}

// Distrust makes the next Update a full walk.
func (f *Folder) Distrust() { f.watch.loseTrack() }

// restart comes before a full walk, which adds every folder.
func (w *watch) restart() {
	if w != nil {
		w.lost, w.folders = false, make(map[int32]string, len(w.folders))
	}
}

func (w *watch) add(dir *handle, path string) {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.exhausted {
		return
	}
	id, err := unix.InotifyAddWatch(w.fd, dir.self(), allEvents)
	if w.folders[int32(id)] = path; err != nil {
		// The person's editor needs watches too, so all are given back.
		w.exhausted, w.folders = true, nil
		_ = unix.Close(w.fd) // nothing was written
	}
}

type event struct {
	id           int32
	mask, cookie uint32
	name         string
}

// drain visits the waiting events. It reports false if they cannot be read, or come faster than they are.
func (w *watch) drain(visit func(event)) bool {
	buffer := listBuffers.Get().(*[32 << 10]byte)
	defer listBuffers.Put(buffer)
	for range 1000 {
		size, err := unix.Read(w.fd, buffer[:])
		if err != nil {
			return errors.Is(err, unix.EAGAIN)
		}
		for data, number := buffer[:size], binary.NativeEndian.Uint32; len(data) > 0; {
			end := unix.SizeofInotifyEvent + number(data[12:])
			visit(event{int32(number(data)), number(data[4:]), number(data[8:]), unix.ByteSliceToString(data[unix.SizeofInotifyEvent:end])})
			data = data[end:]
		}
	}
	return false
}

// changes returns what to look at since the last scan, which gave root, or nil for everything.
// It unsettles the files whose status may not show a write.
func (w *watch) changes(root *node, find func() *Writers) *changed {
	if w == nil || w.exhausted {
		return nil
	}
	// Writers come first: one that is done after this has left a notification.
	writers, top := find(), &changed{}
	moving := map[uint32]bool{} // cookies of written files between their two names
	drained := w.drain(func(e event) {
		path, known := w.folders[e.id]
		switch {
		case e.mask&(unix.IN_Q_OVERFLOW|unix.IN_UNMOUNT|unix.IN_MOVE_SELF) != 0,
			e.mask&unix.IN_ISDIR != 0 && e.mask&(unix.IN_CREATE|unix.IN_MOVE) != 0:
			w.lost = true
		case known && e.name != "":
			path += "/" + e.name
			if w.note(top.at(path), e, moving); w.timeless && e.mask&unix.IN_CLOSE_WRITE != 0 {
				root.at(path[1:]).unsettle()
			}
		}
	})
	if writers != nil && len(writers.open) > 0 {
		top.addWriters(root, nil, writers)
	}
	if writers == nil || !drained || w.lost || len(moving) > 0 {
		return nil
	}
	return top
}

func (w *watch) note(c *changed, e event, moving map[uint32]bool) {
	switch {
	case e.mask&unix.IN_ISDIR != 0:
	case e.mask&writeEvents != 0:
		c.written = true
	case e.mask&unix.IN_MOVED_FROM != 0 && c.written:
		moving[e.cookie], c.written = true, false
	case c.written: // it is removed or replaced
		w.lost = true
	case moving[e.cookie]:
		c.written = true
		delete(moving, e.cookie)
	}
}

// changed is a name to look at, and in a folder, the names inside to look at.
type changed struct {
	inside  map[string]*changed
	written bool
}

// at adds a path that starts with a slash.
func (c *changed) at(path string) *changed {
	for name := range strings.SplitSeq(path[1:], "/") {
		if c.inside == nil {
			c.inside = map[string]*changed{}
		}
		if c.inside[name] == nil {
			c.inside[name] = &changed{}
		}
		c = c.inside[name]
	}
	return c
}

func (c *changed) addWriters(n *node, path []byte, writers *Writers) {
	for i := range n.children {
		if child := &n.children[i]; child.IsDir() {
			c.addWriters(child, append(append(path, '/'), child.Name...), writers)
		} else if writers.open[child.inode] {
			if c.at(string(path) + "/" + child.Name); writers.mapped[child.inode] {
				child.unsettle()
			}
		}
	}
}

// namesWith returns the sorted names that a folder may have now, given those it had.
func (c *changed) namesWith(old *node) []string {
	names := make([]string, len(old.children), len(old.children)+len(c.inside))
	for i := range names {
		names[i] = old.children[i].Name
	}
	for name := range c.inside {
		if !old.child(name).Exists() {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// hides reports whether a write to the name, whose status is now, may have changed a file under another name.
func (c *changed) hides(now *node) bool {
	return c != nil && c.written && (now.linked || !now.Exists())
}
