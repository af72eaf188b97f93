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

// DiskSpace returns the bytes that are free on the disk of path, and those that are taken, with 512 for each file.
// It is not known for a file system that gives no size.
func DiskSpace(path string) (free, taken int64, known bool) {
	var disk unix.Statfs_t
	known = unix.Statfs(path, &disk) == nil && disk.Blocks > 0
	return int64(disk.Bavail) * disk.Bsize, int64(disk.Blocks-disk.Bfree)*disk.Bsize + int64(disk.Files-disk.Ffree)*512, known
}
