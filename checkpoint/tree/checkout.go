package tree

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"sbx/checkpoint/store"
)

const tempPrefix = ".sbx-tmp-"

// IsTemp reports whether name is that of a file which an interrupted Checkout left behind.
func IsTemp(name string) bool { return strings.HasPrefix(name, tempPrefix) }

var errUnseen = errors.New("it has just changed, or is left out of snapshots: move it away or try again")

type checkout struct {
	*Folder
	ctx  context.Context
	pool *Pool
}

// Checkout turns the folder from what the last Scan saw into the given tree. It touches
// only what differs, and leaves alone what Scan skipped. After a failure, Scan again.
func (f *Folder) Checkout(ctx context.Context, want store.ID) error {
	return f.checkOut(ctx, want, source{})
}

// Mirror is a Checkout of what the last Scan saw in another folder.
func (f *Folder) Mirror(ctx context.Context, other *Folder) error {
	return f.checkOut(ctx, other.Tree(), other.asSource())
}

func (f *Folder) checkOut(ctx context.Context, want store.ID, from source) error {
	root := *f.known()
	mode := root.Mode
	if !f.care.guarded() {
		mode |= 0o700
	}
	if root.ID == want && root.Mode == mode {
		return nil
	}
	f.watch.loseTrack()
	c := checkout{f, ctx, NewPool()}
	root, err := c.folder(unix.AT_FDCWD, &root, Entry{Name: f.path, Mode: mode, ID: want}, from, f.path)
	if err != nil {
		return failure("write", f.path, err)
	}
	f.root = &root
	return awaitTick()
}

// awaitTick returns once the clock that stamps files has passed all that was written so far.
func awaitTick() error {
	for written := time.Now().UnixNano(); ; time.Sleep(time.Millisecond) {
		var now unix.Timespec
		if err := unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now); err != nil || now.Nano() > written || time.Now().UnixNano() < written {
			return err
		}
	}
}

func (c *checkout) folder(parent int, have *node, want Entry, from source, path string) (_ node, err error) {
	wanted, err := c.forest.Entries(want.ID)
	if err != nil {
		return node{}, err
	}
	dir, err := open(parent, want.Name, have.Mode, 0o700)
	if err != nil {
		return node{}, err
	}
	defer func() { err = errors.Join(err, dir.close()) }()
	like, leave := from.enter()
	defer func() { err = errors.Join(err, leave()) }()

	have.unfold()
	children := make([]node, len(wanted))
	group := Group{Pool: c.pool}
	next := 0
	_ = pairs(entriesOf(have.children), wanted, func(name string, old, e Entry) error { // never fails
		result := new(node)
		if e.Exists() {
			result, next = &children[next], next+1
		}
		if old == e {
			*result = *have.child(name)
			return nil
		}
		group.Go(func() (err error) {
			*result, err = c.entry(dir.fd, name, have.child(name), e, like(name), path+"/"+name)
			return failure("write", path+"/"+name, err)
		})
		return nil
	})
	if err := group.Wait(); err != nil {
		return node{}, err
	}
	if c.care.guarded() {
		err = unix.Fsync(dir.fd)
	}
	if err == nil && have.Attrs != want.Attrs {
		err = dir.setOverlayAttrs(want.Attrs)
	}
	if err == nil && dir.stat.Mode != want.Mode {
		dir.lifted, err = false, unix.Fchmod(dir.fd, want.Mode&0o7777)
	}
	return node{Entry: want, children: children}, err
}

func (c *checkout) entry(dir int, name string, have *node, want Entry, from source, path string) (node, error) {
	if err := c.ctx.Err(); err != nil {
		return node{}, err
	}
	c.learned(want.Size)
	if have.Exists() && (!want.Exists() || have.IsDir() != want.IsDir()) {
		err := c.remove(dir, have, path)
		if errors.Is(err, unix.ENOTEMPTY) && !want.Exists() {
			return node{}, nil // it holds what Scan skipped
		} else if err != nil {
			return node{}, err
		}
		have = &nothing
	}
	switch {
	case !want.Exists():
		return node{}, nil
	case !want.IsDir():
		return c.replace(dir, have, want, from)
	case !have.Exists(): // with its mode at once, so that a crash leaves none that is closed to others
		if err := unix.Mkdirat(dir, name, want.Mode&0o777|0o700); err != nil && !errors.Is(err, unix.EEXIST) {
			return node{}, err
		}
		made, err := lstat(dir, name)
		if err != nil || !made.IsDir() {
			return node{}, errors.Join(err, errUnseen)
		}
		have = &made
	}
	return c.folder(dir, have, want, from, path)
}

func (c *checkout) remove(dir int, have *node, path string) error {
	if !have.IsDir() {
		if err := c.check(dir, have.Name, have); err != nil {
			return err
		}
		return unix.Unlinkat(dir, have.Name, 0)
	}
	if _, err := c.folder(dir, have, Entry{Name: have.Name, Mode: have.Mode}, source{}, path); err != nil {
		return err
	}
	return unix.Unlinkat(dir, have.Name, unix.AT_REMOVEDIR)
}

// check refuses to lose a file of the person's that is not in the store.
func (c *checkout) check(dir int, name string, have *node) error {
	if !c.care.guarded() {
		return nil
	}
	now, err := lstat(dir, name)
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return err
	}
	now.ctime = have.ctime // removing another name of the file changes it
	if !now.sameFile(have) {
		return errUnseen
	}
	return nil
}

// replace never writes into the old file, which may have other names.
func (c *checkout) replace(dir int, have *node, want Entry, from source) (node, error) {
	name := want.Name
	if have.Exists() || c.care.guarded() {
		name = tempPrefix + rand.Text()
	}
	err := c.create(dir, name, want, from)
	if name != want.Name {
		if err == nil {
			err = c.check(dir, want.Name, have)
		}
		if err == nil {
			err = unix.Renameat(dir, name, dir, want.Name)
		}
		if err != nil {
			_ = unix.Unlinkat(dir, name, 0) // it may not have been made
		}
	}
	if err != nil {
		return node{}, err
	}
	n, err := lstat(dir, want.Name)
	n.Entry, n.settled = want, !c.care.guarded() && !n.wholeSeconds()
	return n, err
}

func (c *checkout) create(dir int, name string, e Entry, from source) (err error) {
	switch {
	case e.IsFile():
		err = c.write(dir, name, e, from)
	case e.IsLink():
		var target []byte
		if target, err = c.forest.Read(e); err == nil {
			err = unix.Symlinkat(string(target), dir, name)
		}
	default:
		if err = unix.Mknodat(dir, name, e.Mode, int(e.Size)); err == nil {
			err = chmodSpecial(dir, name, e.Mode)
		}
	}
	if err != nil {
		return err
	}
	return unix.UtimesNanoAt(dir, name, []unix.Timespec{{Nsec: unix.UTIME_OMIT}, unix.NsecToTimespec(e.MTime)}, unix.AT_SYMLINK_NOFOLLOW)
}

func (c *checkout) write(dir int, name string, e Entry, from source) error {
	fd, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, e.Mode&0o777|0o600)
	if err != nil {
		return err
	}
	file := &handle{fd: fd}
	copied, err := from.copyTo(file, e)
	switch {
	case copied || err != nil:
	case e.Chunked:
		err = errors.Join(c.forest.Copy(sparseWriter{file}, e), unix.Ftruncate(fd, e.Size))
	default:
		err = c.forest.Copy(file, e)
	}
	if err == nil && e.Attrs != "" {
		err = file.setOverlayAttrs(e.Attrs)
	}
	// Asking is cheaper than setting, which the file system journals.
	if st := new(unix.Stat_t); err == nil && (unix.Fstat(fd, st) != nil || st.Mode != e.Mode) {
		err = unix.Fchmod(fd, e.Mode&0o7777)
	}
	if err == nil && c.care.guarded() {
		err = unix.Fsync(fd)
	}
	return errors.Join(err, file.close())
}

// A sparseWriter leaves a hole for a chunk of zeros.
type sparseWriter struct{ file *handle }

func (w sparseWriter) Write(chunk []byte) (int, error) {
	if slices.ContainsFunc(chunk, func(b byte) bool { return b != 0 }) {
		return w.file.Write(chunk)
	}
	_, err := unix.Seek(w.file.fd, int64(len(chunk)), io.SeekCurrent)
	return len(chunk), err
}
