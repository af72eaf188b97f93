package tree

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Usage returns the bytes that a folder takes on its disk, and how many names it has. It changes no permissions,
// as a Scan may be under way, so a folder that denies its owner is passed over, and then whole is false.
func Usage(ctx context.Context, path string) (bytes, names int64, whole bool) {
	u := usage{ctx: ctx, pool: NewPool()}
	u.folder(unix.AT_FDCWD, path, 0)
	return u.bytes.Load(), u.names.Load(), !u.denied.Load()
}

type usage struct {
	ctx    context.Context
	pool   *Pool
	bytes  atomic.Int64
	names  atomic.Int64
	denied atomic.Bool
	linked sync.Map // inodes with several names
}

// folder passes over whatever has moved or gone meanwhile.
func (u *usage) folder(parent int, name string, depth int) {
	failed := func(err error) bool {
		if errors.Is(err, fs.ErrPermission) || depth > maxDepth {
			u.denied.Store(true)
		}
		return err != nil || depth > maxDepth || u.ctx.Err() != nil
	}
	dir, err := open(parent, name, unix.S_IFDIR, 0)
	if err == nil {
		defer unix.Close(dir.fd)
	}
	if failed(err) {
		return
	}
	names, _ := dir.names()
	u.names.Add(int64(len(names)))
	group := Group{Pool: u.pool}
	for _, name := range names {
		var st unix.Stat_t
		if failed(unix.Fstatat(dir.fd, name, &st, unix.AT_SYMLINK_NOFOLLOW)) {
			continue
		}
		if st.Mode&unix.S_IFMT == unix.S_IFDIR {
			group.Go(func() error {
				u.folder(dir.fd, name, depth+1)
				return nil
			})
		} else if st.Nlink > 1 {
			if _, counted := u.linked.LoadOrStore(st.Ino, true); counted {
				continue
			}
		}
		u.bytes.Add(max(st.Blocks, 1) * 512) // empty files are not free either
	}
	_ = group.Wait() // no task fails
}

// RemoveAll removes a folder of sbx's own, whatever the permissions in it. It follows no link.
func RemoveAll(path string) error {
	return failure("remove", path, removeAll(unix.AT_FDCWD, filepath.Clean(path), NewPool()))
}

func removeAll(parent int, name string, pool *Pool) error {
	if err := unix.Unlinkat(parent, name, 0); err == nil || errors.Is(err, unix.ENOENT) {
		return nil
	} else if !errors.Is(err, unix.EISDIR) {
		return err
	}
	n, err := lstat(parent, name)
	if err != nil {
		return err
	}
	dir, err := open(parent, name, n.Mode, 0o700)
	if err != nil {
		return err
	}
	names, err := dir.names()
	group := Group{Pool: pool}
	for _, name := range names {
		group.Go(func() error { return removeAll(dir.fd, name, pool) })
	}
	if err := errors.Join(err, group.Wait(), dir.close()); err != nil {
		return err
	}
	return unix.Unlinkat(parent, name, unix.AT_REMOVEDIR)
}
