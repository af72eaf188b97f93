// Package scratch makes temporary files and folders, and removes the folders that a killed sbx left with a project's files in them.
package scratch

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// unclaimed is how long a new folder is spared, while its maker has yet to lock it.
const unclaimed = time.Minute

func prefix() string { return "sbx-scratch-" + strconv.Itoa(os.Geteuid()) + "-" }

var swept sync.Once

// Folder makes a private folder in $TMPDIR, which is locked until it is removed or this process ends.
func Folder() (path string, remove func() error, err error) {
	swept.Do(sweep)
	if path, err = os.MkdirTemp("", prefix()); err != nil {
		return "", nil, err
	}
	folder, err := os.Open(path)
	if err != nil {
		return "", nil, errors.Join(err, os.Remove(path))
	}
	lock(folder) // where folders cannot be locked, none is swept
	return path, func() error { return errors.Join(os.RemoveAll(path), folder.Close()) }, nil
}

func lock(folder *os.File) bool {
	return unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil
}

func sweep() {
	entries, _ := os.ReadDir(os.TempDir()) // one that cannot be listed may still take a new folder
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix()) {
			removeIfAbandoned(filepath.Join(os.TempDir(), entry.Name()))
		}
	}
}

// Anyone may put anything under such a name.
func removeIfAbandoned(path string) {
	folder, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return
	}
	defer folder.Close()
	var status unix.Stat_t
	if unix.Fstat(int(folder.Fd()), &status) == nil && int(status.Uid) == os.Geteuid() &&
		time.Since(time.Unix(status.Mtim.Unix())) > unclaimed && lock(folder) {
		_ = os.RemoveAll(path) // the next sweep tries again
	}
}

// File makes a file in $TMPDIR that has no name, and so is gone once it is closed.
func File() (*os.File, error) {
	file, err := os.CreateTemp("", "sbx-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
