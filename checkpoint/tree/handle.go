package tree

import (
	"errors"
	"io"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// errMoved says that a name came to stand for something else between two looks at it.
var errMoved = errors.New("it keeps changing while it is read")

// A handle is an open file or folder. Names are opened relative to one, a step
// at a time and never through a link, so that nothing outside can be reached.
type handle struct {
	fd     int
	stat   unix.Stat_t // from before any permission was lifted
	lifted bool
}

// open opens name, which must be of the same type as mode. If its permissions
// lack any of lift, they are added until close.
func open(dir int, name string, mode, lift uint32) (*handle, error) {
	const reading = unix.O_RDONLY | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC
	if mode&lift == lift {
		return openAs(dir, name, mode, reading)
	}
	h, err := openAs(dir, name, mode, unix.O_PATH|unix.O_CLOEXEC)
	if err != nil {
		return nil, err
	}
	defer unix.Close(h.fd)
	// Someone else's file cannot be changed, but may be readable as it is.
	lifted := unix.Chmod(h.self(), h.stat.Mode&0o7777|lift) == nil
	fd, err := unix.Open(h.self(), reading, 0)
	if errors.Is(err, unix.ENOENT) { // which must not pass for the file being gone
		return nil, errors.New("it denies its owner, and /proc is not mounted")
	} else if err != nil {
		return nil, err
	}
	return &handle{fd, h.stat, lifted}, nil
}

func openAs(dir int, name string, mode uint32, flags int) (*handle, error) {
	fd, err := unix.Openat(dir, name, flags|unix.O_NOFOLLOW, 0)
	if errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENXIO) {
		return nil, errMoved
	} else if err != nil {
		return nil, err
	}
	h := &handle{fd: fd}
	if err = unix.Fstat(fd, &h.stat); err == nil && h.stat.Mode&unix.S_IFMT != mode&unix.S_IFMT {
		err = errMoved
	}
	if err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return h, nil
}

// self is a path for the calls that do not take an O_PATH descriptor.
func (h *handle) self() string { return "/proc/self/fd/" + strconv.Itoa(h.fd) }

// chmodSpecial sets the permissions of a FIFO, socket or device without opening it.
func chmodSpecial(dir int, name string, mode uint32) error {
	h, err := openAs(dir, name, mode, unix.O_PATH|unix.O_CLOEXEC)
	if err != nil {
		return err
	}
	return errors.Join(unix.Chmod(h.self(), mode&0o7777), h.close())
}

// lower takes back what open lifted.
func (h *handle) lower() error {
	if !h.lifted {
		return nil
	}
	h.lifted = false
	return unix.Fchmod(h.fd, h.stat.Mode&0o7777)
}

func (h *handle) close() error { return errors.Join(h.lower(), unix.Close(h.fd)) }

// hasWriter reports whether a file is open or mapped for writing, which is when the kernel refuses a lease on it.
func (h *handle) hasWriter() bool {
	_, err := unix.FcntlInt(uintptr(h.fd), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(uintptr(h.fd), unix.F_SETLEASE, unix.F_UNLCK) // closing ends it too
	}
	return errors.Is(err, unix.EAGAIN)
}

// Read reads from a file.
func (h *handle) Read(buffer []byte) (int, error) {
	count, err := unix.Read(h.fd, buffer)
	if count == 0 && len(buffer) > 0 {
		return 0, io.EOF
	}
	return max(count, 0), err
}

// Write writes to a file.
func (h *handle) Write(data []byte) (written int, err error) {
	for written < len(data) && err == nil {
		var count int
		count, err = unix.Write(h.fd, data[written:])
		written += max(count, 0)
	}
	return written, err
}

var listBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

func (h *handle) names() ([]string, error) {
	buffer := listBuffers.Get().(*[32 << 10]byte)
	defer listBuffers.Put(buffer)
	var names []string
	for {
		count, err := unix.Getdents(h.fd, buffer[:])
		if count <= 0 {
			slices.Sort(names)
			return slices.Compact(names), err
		}
		_, _, names = unix.ParseDirent(buffer[:count], -1, names)
	}
}

func lstat(dir int, name string) (node, error) {
	var st unix.Stat_t
	if err := unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return node{}, err
	}
	return describe(name, &st), nil
}
