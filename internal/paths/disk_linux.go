package paths

import (
	"slices"

	"golang.org/x/sys/unix"
)

// IsLocalDisk reports whether only this kernel writes a file system of that type, as statfs gives it.
func IsLocalDisk(kind int64) bool {
	const zfs = 0x2fc12fc1
	return slices.Contains([]int64{
		unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, unix.BCACHEFS_SUPER_MAGIC, unix.TMPFS_MAGIC, zfs,
	}, kind)
}

// Space is a disk's, in bytes. Taken counts 512 for each file. Size is zero on a file system that gives none.
type Space struct{ Size, Free, Taken int64 }

// DiskSpace returns that of the disk that holds path.
func DiskSpace(path string) (_ Space, ok bool) {
	var disk unix.Statfs_t
	err := unix.Statfs(path, &disk)
	taken := int64(disk.Blocks-disk.Bfree)*disk.Bsize + int64(disk.Files-disk.Ffree)*512
	return Space{int64(disk.Blocks) * disk.Bsize, int64(disk.Bavail) * disk.Bsize, taken}, err == nil
}
