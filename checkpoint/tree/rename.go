package tree

import (
	"errors"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Rename gives the entry at path another name in its folder. It follows no link, whatever the permissions on the way.
func (f *Folder) Rename(path, name string) error {
	return failure("rename", filepath.Join(f.path, path), renameIn(unix.AT_FDCWD, f.path, path, name))
}

func renameIn(parent int, folder, path, name string) error {
	dir, err := open(parent, folder, unix.S_IFDIR, 0o700)
	if err != nil {
		return err
	}
	if first, rest, deeper := strings.Cut(path, "/"); deeper {
		err = renameIn(dir.fd, first, rest, name)
	} else {
		err = unix.Renameat2(dir.fd, path, dir.fd, name, unix.RENAME_NOREPLACE)
	}
	return errors.Join(err, dir.close())
}
