package window

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/paths"
)

const (
	// stopLook is the least time between two looks, and the most where nothing tells of a new name.
	stopLook = 200 * time.Millisecond
	// stopBackstop is for what no notification shows, such as another folder in the project's place.
	stopBackstop = time.Minute
)

// AwaitStop reports true once StopRequested does, or false when ctx ends.
func AwaitStop(ctx context.Context, project string) bool { return awaitStop(ctx, project, isLocal) }

func awaitStop(ctx context.Context, project string, notifies func(*os.File) bool) bool {
	return await(ctx, []string{project, filepath.Join(project, Folder)}, func() bool { return StopRequested(project) }, notifies)
}

// Await is AwaitStop for anything that a new name in one of folders brings about. Only the first must exist.
func Await(ctx context.Context, folders []string, happened func() bool) bool {
	return await(ctx, folders, happened, isLocal)
}

func await(ctx context.Context, folders []string, happened func() bool, notifies func(*os.File) bool) bool {
	for !happened() {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(stopLook):
			awaitNewName(ctx, folders, happened, notifies)
		}
	}
	return true
}

// awaitNewName returns once a name may have appeared, which is at once where there is no telling.
// It uses dnotify: an account has few inotify instances, and closing one delays the exit by milliseconds.
func awaitNewName(ctx context.Context, folders []string, happened func() bool, notifies func(*os.File) bool) {
	const created = 0x4 // DN_CREATE, which a rename into the folder also gives
	told := make(chan os.Signal, 1)
	signal.Notify(told, unix.SIGIO)
	defer signal.Stop(told)
	for i, path := range folders {
		folder, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
		if errors.Is(err, fs.ErrNotExist) && i > 0 {
			continue
		} else if err != nil {
			return
		}
		defer folder.Close()
		// Left to itself, the kernel sends the signal by way of this thread, which may have ended by then.
		_, unowned := unix.FcntlInt(folder.Fd(), unix.F_SETOWN, os.Getpid())
		if _, err := unix.FcntlInt(folder.Fd(), unix.F_NOTIFY, created); errors.Join(unowned, err) != nil || !notifies(folder) {
			return
		}
	}
	if !happened() {
		select {
		case <-ctx.Done():
		case <-told:
		case <-time.After(stopBackstop):
		}
	}
}

// isLocal reports whether every change to the folder is sure to pass through this kernel, as on NFS, 9p or FUSE it need not.
func isLocal(folder *os.File) bool {
	var system unix.Statfs_t
	return unix.Fstatfs(int(folder.Fd()), &system) == nil && (paths.IsLocalDisk(system.Type) || system.Type == unix.OVERLAYFS_SUPER_MAGIC)
}
