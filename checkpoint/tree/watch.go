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
	// maxPaths bounds what is remembered of one file's or folder's names.
	maxPaths = 64

	writeEvents = unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_CLOSE_WRITE
	allEvents   = writeEvents | unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE | unix.IN_MOVE_SELF
)

// errUntracked ends a scan of what has changed, when more may have.
var errUntracked = errors.New("the notifications do not tell all")

// A watch knows which names in a folder have changed, or else knows that it does not. A nil watch never knows.
//
// A notification names only the path that a write went through, and a file may have other names, if only for a
// moment. So the files themselves are watched too. Failing that, track is lost wherever such a name could have
// come and gone: in a new folder, which had no watch yet, and where a written name is gone.
type watch struct {
	fd        int
	inodes    *inodeWatch // or nil
	namesOnly bool        // a write under a name outside the folder does not matter
	timeless  bool        // the file system may not date a write through a mapping

	mu        sync.Mutex
	folders   pathIndex           // by watch descriptor: where it is and was; empty for the top, else starting with a slash
	written   map[uint64][]string // by the inode of each writer of the last scan: at least all its paths that have a node
	lost      bool
	exhausted bool
}

// Watch lets Update spare the walk, from the one after the next. It does nothing where that
// would not pay, and for a Layer: before Linux 6.5, writes through an overlay give no notification there.
func (f *Folder) Watch() {
	if f.watch != nil || f.care == Layer || f.care != Disposable && f.Files() < worthWatching {
		return
	}
	var system unix.Statfs_t
	if unix.Statfs(f.path, &system) != nil {
		return
	}
	if fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC); err == nil { // else it is walked
		f.watch = &watch{fd: fd, namesOnly: f.care == Disposable || f.care == Personal, timeless: system.Type == unix.TMPFS_MAGIC, lost: true}
		if !f.watch.namesOnly {
			f.watch.inodes = newInodeWatch()
		}
	}
}

// Unwatch ends Watch.
func (f *Folder) Unwatch() {
	if w := f.watch; w != nil {
		if !w.exhausted {
			go unix.Close(w.fd) // the kernel takes many milliseconds over it
		}
		w.dropInodes()
	}
	f.watch = nil
}

func (w *watch) dropInodes() {
	if w.inodes != nil {
		go unix.Close(w.inodes.fd)
	}
	w.inodes = nil
}

// heardAll reports whether no change can hide behind a name that the folders' watches missed.
func (w *watch) heardAll() bool { return w.namesOnly || w.inodes != nil }

func (w *watch) loseTrack() {
	if w != nil {
		w.lost, w.written = true, nil
	}
}

// Quiet reports whether the folder is watched, and nothing has been heard of it since the last Scan.
// A write through a mapping is heard when that ends, and one through a name outside the folder is not.
func (f *Folder) Quiet() bool {
	w := f.watch
	if w == nil || w.exhausted {
		return false
	}
	if !w.drain(func(event) { w.lost = true }) {
		w.lost = true
	}
	return !w.lost
}

// Distrust makes the next Update a full walk.
func (f *Folder) Distrust() { f.watch.loseTrack() }

// restart comes before a full walk, which adds every folder.
func (w *watch) restart() {
	if w == nil {
		return
	}
	w.lost = false
	for _, x := range w.indexes() {
		x.reset()
	}
}

func (w *watch) indexes() []*pathIndex {
	switch {
	case w == nil:
		return nil
	case w.inodes == nil:
		return []*pathIndex{&w.folders}
	}
	return []*pathIndex{&w.folders, &w.inodes.paths}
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
	switch paths := w.folders.get(uint64(id)); {
	case err != nil:
		w.exhaust() // the person's editor needs watches too
	case len(paths) == maxPaths:
		w.lost = true
	case !slices.Contains(paths, path): // a folder that moves during a scan can be met in both places, in any order
		w.folders.set(uint64(id), append(paths, path))
	}
}

// distrustForGood is for a folder that can change with no notification.
func (w *watch) distrustForGood() {
	if w != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.exhaust()
	}
}

// exhaust gives all watches back.
func (w *watch) exhaust() {
	if !w.exhausted {
		_ = unix.Close(w.fd) // nothing was written
	}
	w.exhausted, w.folders, w.written = true, pathIndex{}, nil
}

type event struct {
	id           int32
	mask, cookie uint32
	name         string
}

// readEvents passes what is waiting to take, which returns the size of the first event in it.
// It reports false if events cannot be read, or come faster than they are.
func readEvents(fd int, take func(data []byte) int) bool {
	buffer := listBuffers.Get().(*[32 << 10]byte)
	defer listBuffers.Put(buffer)
	for range 1000 {
		size, err := unix.Read(fd, buffer[:])
		if err != nil {
			return errors.Is(err, unix.EAGAIN)
		}
		for data := buffer[:size]; len(data) > 0; {
			data = data[take(data):]
		}
	}
	return false
}

func (w *watch) drain(visit func(event)) bool {
	return readEvents(w.fd, func(data []byte) int {
		number := binary.NativeEndian.Uint32
		end := unix.SizeofInotifyEvent + int(number(data[12:]))
		visit(event{int32(number(data)), number(data[4:]), number(data[8:]), unix.ByteSliceToString(data[unix.SizeofInotifyEvent:end])})
		return end
	})
}

// changes returns what to look at since the last scan, or nil for everything.
// It unsettles the files whose status may not show a write.
func (f *Folder) changes(find func() *Writers) *changed {
	w, root := f.watch, f.known()
	if w == nil {
		return nil
	}
	if w.inodes != nil && (w.inodes.failed || w.exhausted) {
		w.dropInodes()
		w.lost = true
	}
	if w.exhausted {
		return nil
	}
	// Writers come first: one that is done after this has left a notification.
	writers, top := find(), &changed{}
	look := func(path string, closed bool) *changed {
		if w.timeless && closed {
			root.at(path[1:]).unsettle()
		}
		return top.at(path)
	}
	moving := map[uint32]bool{} // cookies of written files between their two names
	drained := w.drain(func(e event) {
		paths := w.folders.get(uint64(e.id))
		switch {
		case e.mask&(unix.IN_Q_OVERFLOW|unix.IN_UNMOUNT) != 0, e.mask&unix.IN_MOVE_SELF != 0 && slices.Contains(paths, ""):
			w.lost = true
		case e.mask&unix.IN_IGNORED != 0:
			w.folders.forget(uint64(e.id))
		case e.name != "":
			for _, path := range paths {
				c := look(path+"/"+e.name, e.mask&unix.IN_CLOSE_WRITE != 0)
				if c.whole = c.whole || e.isNewFolder(); !w.heardAll() {
					w.note(c, e, moving)
				}
			}
		}
	})
	if w.inodes != nil {
		drained = w.inodes.drain(func(path string) { look(path, true) }) && drained
	}
	if writers != nil {
		f.addWritten(top, writers)
	}
	if writers == nil || !drained || w.lost || len(moving) > 0 {
		return nil
	}
	return top
}

func (e event) isNewFolder() bool {
	return e.mask&unix.IN_ISDIR != 0 && e.mask&(unix.IN_CREATE|unix.IN_MOVE) != 0
}

// note loses track if a file may have been written under a name that is gone.
func (w *watch) note(c *changed, e event, moving map[uint32]bool) {
	switch {
	case e.isNewFolder():
		w.lost = true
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
	whole   bool // a folder that is new here, so that all in it is looked at
	written bool // noted only where the files themselves are not watched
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
