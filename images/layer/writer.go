package layer

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// What one layer may hold.
const (
	maxBytes   = 64 << 30
	maxEntries = 4_000_000
)

// The person must be able to read all of a layer, whatever its modes say.
const (
	leastFileMode = 0o400
	leastDirMode  = 0o500
)

// A Writer fills a new layer. Nothing else may write in its folder meanwhile.
type Writer struct {
	dir        string
	lower, all View
	folders    map[string]attributes // set last, since a folder may be read-only
	// Entries come folder by folder, so the last one is kept.
	lastName, lastPath string
	bytes, entries     int64
	buffer             []byte
}

type attributes struct {
	mode uint32
	time time.Time
}

// NewWriter writes in the empty folder dir, as a layer over lower.
func NewWriter(dir string, lower []string) *Writer {
	return &Writer{
		dir: dir, lower: View{Layers: lower}, all: View{Layers: append(slices.Clone(lower), dir)},
		folders: map[string]attributes{}, buffer: make([]byte, 128<<10),
	}
}

// View shows the lower layers with what has been written so far.
func (w *Writer) View() View { return w.all }

// Folder makes sure that name leads to a folder, and returns its path with no links.
func (w *Writer) Folder(name string) (string, error) {
	if name == w.lastName {
		return w.lastPath, nil
	}
	trail, err := w.all.trail(name, true)
	if err != nil {
		return "", err
	}
	for _, e := range trail[1:] {
		switch {
		case e.Info == nil:
			err = w.makeFolder(e.Path, attributes{0o755, time.Now()})
		case !e.IsDir():
			err = fmt.Errorf("/%s is not a folder", e.Path)
		case e.in[0] != w.dir:
			err = w.makeFolder(e.Path, attributes{Mode(e.Info), e.Info.ModTime()})
		}
		if err != nil {
			return "", err
		}
	}
	w.lastName, w.lastPath = name, trail[len(trail)-1].Path
	return w.lastPath, nil
}

// Mode returns a file's permissions as chmod takes them.
func Mode(info fs.FileInfo) uint32 {
	mode := uint32(info.Mode().Perm())
	for flag, bit := range map[fs.FileMode]uint32{fs.ModeSetuid: unix.S_ISUID, fs.ModeSetgid: unix.S_ISGID, fs.ModeSticky: unix.S_ISVTX} {
		if info.Mode()&flag != 0 {
			mode |= bit
		}
	}
	return mode
}

func (w *Writer) onHost(name string) string { return w.dir + "/" + name }

func (w *Writer) makeFolder(name string, wanted attributes) error {
	if _, made := w.folders[name]; made {
		w.folders[name] = wanted
		return nil
	}
	replaced, err := w.create(name, func(at string) error { return unix.Mkdir(at, 0o700) })
	if w.folders[name] = wanted; replaced && err == nil { // what it replaced hid the lower layers
		return w.hideBelow(name)
	}
	return err
}

// create calls put, and again after removing what this layer already has at name.
func (w *Writer) create(name string, put func(at string) error) (replaced bool, err error) {
	if w.entries++; w.entries > maxEntries {
		return false, fmt.Errorf("a layer may hold at most %d files", maxEntries)
	}
	if err := put(w.onHost(name)); !errors.Is(err, fs.ErrExist) {
		return false, err
	}
	// Close must not reach a folder that is gone through a link that took its place.
	_ = filepath.WalkDir(w.onHost(name), func(at string, _ fs.DirEntry, _ error) error {
		delete(w.folders, at[len(w.dir)+1:])
		return nil
	})
	if err := os.RemoveAll(w.onHost(name)); err != nil {
		return false, err
	}
	return true, put(w.onHost(name))
}

// Add writes one entry. It keeps no owner and no extended attribute, and leaves devices out.
func (w *Writer) Add(h *tar.Header, content io.Reader) error {
	dir, base := path.Split(path.Clean("/" + h.Name))
	if base == "" {
		return nil
	}
	parent, err := w.Folder(dir)
	if err != nil {
		return err
	}
	name, mode := path.Join(parent, base), uint32(h.Mode&0o7777)
	switch h.Typeflag {
	case tar.TypeDir:
		return w.makeFolder(name, attributes{mode, h.ModTime})
	case tar.TypeLink:
		return w.link(name, h.Linkname)
	case tar.TypeChar, tar.TypeBlock:
		return w.whiteOut(name)
	case tar.TypeReg, tar.TypeGNUSparse:
		err = w.write(name, mode, h.Size, content)
	case tar.TypeSymlink:
		_, err = w.create(name, func(at string) error { return unix.Symlink(h.Linkname, at) })
	case tar.TypeFifo:
		if _, err = w.create(name, func(at string) error { return unix.Mkfifo(at, 0o600) }); err == nil {
			err = unix.Chmod(w.onHost(name), mode)
		}
	default:
		err = fmt.Errorf("its type, %q, is no kind of file", h.Typeflag)
	}
	if err != nil {
		return err
	}
	return setTime(w.onHost(name), h.ModTime)
}

func (w *Writer) write(name string, mode uint32, size int64, content io.Reader) error {
	if size > maxBytes-w.bytes {
		return fmt.Errorf("a layer may hold at most %d GiB", maxBytes>>30)
	}
	w.bytes += size
	var fd int
	if _, err := w.create(name, func(at string) (err error) {
		fd, err = unix.Open(at, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
		return err
	}); err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), name)
	// Hiding the file's ReadFrom makes the copy use this buffer, not a new one.
	_, err := io.CopyBuffer(struct{ io.Writer }{file}, io.LimitReader(content, size), w.buffer)
	return errors.Join(err, unix.Fchmod(fd, mode|leastFileMode), file.Close())
}

func (w *Writer) link(name, target string) error {
	e, err := w.all.FindLink(target)
	if err != nil || e.Path == name && e.Info != nil {
		return err
	}
	if e.Info == nil || e.IsDir() {
		return fmt.Errorf("it is a hard link to %s, which is no file of the image", target)
	}
	_, err = w.create(name, func(at string) error { return unix.Link(e.onHost(), at) })
	return err
}

func setTime(at string, when time.Time) error {
	stamp := unix.Timespec{Sec: when.Unix(), Nsec: int64(when.Nanosecond())}
	return unix.UtimesNanoAt(unix.AT_FDCWD, at, []unix.Timespec{stamp, stamp}, unix.AT_SYMLINK_NOFOLLOW)
}

// whiteOut hides what the lower layers have at name, and leaves what this layer has.
func (w *Writer) whiteOut(name string) error {
	e, err := w.all.FindLink(name)
	switch {
	case err != nil || e.Info == nil: // a whiteout over nothing would be listed
		return err
	case e.in[0] != w.dir:
		_, err := w.create(name, func(at string) error { return unix.Mknod(at, unix.S_IFCHR, 0) })
		return err
	case e.IsDir():
		return w.hideBelow(name)
	}
	return nil
}

// hideBelow hides all that the lower layers have in a folder of this layer.
func (w *Writer) hideBelow(name string) error {
	if name == "" { // the kernel takes no root for opaque
		root, unfound := w.lower.root()
		entries, err := w.lower.List(root)
		for _, e := range entries {
			err = errors.Join(err, w.whiteOut(e.Path))
		}
		return errors.Join(unfound, err)
	}
	if isOpaque(w.onHost(name)) {
		return nil
	}
	if err := unix.Lsetxattr(w.onHost(name), opaqueAttribute, []byte("y"), 0); err != nil {
		return fmt.Errorf("images need a file system with extended attributes: set XDG_CACHE_HOME to a folder on a local disk: %w", err)
	}
	return filepath.WalkDir(w.onHost(name), func(at string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type()&fs.ModeCharDevice != 0 {
			return os.Remove(at)
		}
		return err
	})
}

// Close gives the folders their modes and times.
func (w *Writer) Close() error {
	for name, wanted := range w.folders {
		if err := errors.Join(unix.Chmod(w.onHost(name), wanted.mode|leastDirMode), setTime(w.onHost(name), wanted.time)); err != nil {
			return err
		}
	}
	return nil
}

// Adopt makes what a container left in its writable layer readable as a lower one.
func Adopt(dir string) error {
	return filepath.WalkDir(dir, func(at string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		least := uint32(leastFileMode)
		if entry.IsDir() {
			least = leastDirMode
		} else if !entry.Type().IsRegular() {
			return nil
		}
		info, err := entry.Info()
		if err != nil || uint32(info.Mode())&least == least {
			return err
		}
		return unix.Chmod(at, Mode(info)|least)
	})
}
