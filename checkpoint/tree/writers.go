package tree

import (
	"bufio"
	"errors"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Writers are the inodes that can change with no notification. Devices are not
// told apart, since not all file systems give the same number everywhere.
type Writers struct {
	open   map[uint64]bool // open for writing, or mapped shared: they may have been mapped for writing a moment ago
	mapped map[uint64]bool // mapped shared and writable
}

// FindWriters looks at all processes but the first in the proc file system at dir. It returns nil if it cannot see them all.
func FindWriters(dir string) *Writers {
	processes, err := os.ReadDir(dir)
	if err != nil || len(processes) == 0 {
		return nil
	}
	w := &Writers{open: map[uint64]bool{}, mapped: map[uint64]bool{}}
	for _, process := range processes {
		if id, _ := strconv.Atoi(process.Name()); id <= 1 {
			continue
		}
		// Descriptors come first: a file goes from open to mapped, never back.
		path := dir + "/" + process.Name()
		for _, err := range []error{w.addOpen(path + "/fd/"), w.addMapped(path + "/maps")} {
			if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.ESRCH) {
				return nil
			}
		}
	}
	return w
}

func (w *Writers) addOpen(dir string) error {
	descriptors, err := os.ReadDir(dir)
	for _, descriptor := range descriptors {
		// The link's permissions are the descriptor's. One that is closed meanwhile gives a notification.
		var st unix.Stat_t
		path := dir + descriptor.Name()
		if unix.Lstat(path, &st) == nil && st.Mode&unix.S_IWUSR != 0 && unix.Stat(path, &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFREG {
			w.open[st.Ino] = true
		}
	}
	return err
}

func (w *Writers) addMapped(path string) error {
	maps, err := os.Open(path)
	if err != nil {
		return err
	}
	defer maps.Close()
	lines := bufio.NewScanner(maps)
	for lines.Scan() {
		// A range, permissions such as rw-s, an offset, a device and an inode.
		if _, rest, _ := strings.Cut(lines.Text(), " "); len(rest) > 4 && rest[3] == 's' {
			if fields := strings.Fields(rest); len(fields) >= 4 {
				inode, _ := strconv.ParseUint(fields[3], 10, 64)
				w.open[inode], w.mapped[inode] = true, w.mapped[inode] || rest[1] == 'w'
			}
		}
	}
	return lines.Err()
}
