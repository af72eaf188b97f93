package tree

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"
)

// A source is a name in another folder, which a checkout may copy instead of reading the store. The kernel
// does that with no decoding, and on Btrfs and XFS the two files share their blocks. The zero source has nothing.
type source struct {
	dir    int
	node   *node
	device uint64
}

// asSource is the folder as its last Scan saw it.
func (f *Folder) asSource() source {
	var system unix.Statfs_t
	// On these, a write through a mapping also shows in the file's status.
	dating := []int64{unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC}
	if unix.Statfs(f.path, &system) != nil || !slices.Contains(dating, system.Type) {
		return source{}
	}
	top := *f.known()
	top.Name = f.path
	return source{unix.AT_FDCWD, &top, localDevice(f.path)}
}

// enter opens a folder, and returns the source of each name in it.
func (s source) enter() (child func(name string) source, leave func() error) {
	if s.node != nil && s.node.IsDir() {
		if dir, err := open(s.dir, s.node.Name, s.node.Mode, 0); err == nil {
			s.node.unfold()
			return func(name string) source { return source{dir.fd, s.node.child(name), s.device} }, dir.close
		}
	}
	return func(string) source { return source{} }, func() error { return nil }
}

// copyTo fills an empty file with e's content, or leaves it empty if the source is not sure to have that.
func (s source) copyTo(out *handle, e Entry) (copied bool, err error) {
	if s.node == nil || !s.node.settled || s.node.Entry != e {
		return false, nil
	}
	in, unopened := open(s.dir, e.Name, e.Mode, 0)
	if unopened != nil {
		return false, nil // the store has it
	}
	defer func() { err = errors.Join(err, in.close()) }()
	if sparse := e.Chunked && in.stat.Blocks*512 < e.Size; sparse || in.stat.Dev != s.device {
		return false, nil
	}
	var from, to int64
	for to < e.Size {
		if count, err := unix.CopyFileRange(in.fd, &from, out.fd, &to, int(e.Size-to), 0); count <= 0 || err != nil {
			break
		}
	}
	if to == e.Size && unix.Fstat(in.fd, &in.stat) == nil {
		if now := describe(e.Name, &in.stat); now.sameFile(s.node) {
			return true, nil
		}
	}
	if to == 0 {
		return false, nil
	}
	return false, unix.Ftruncate(out.fd, 0)
}
