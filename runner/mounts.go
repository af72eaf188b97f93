package runner

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"sbx/runner/window"
)

// holdMounted opens the person's files that the agent's container mounts read-only, the
// window first. While one is open, nothing that replaces it can have its inode number.
func (t *task) holdMounted() error {
	t.dropMounted()
	if err := t.window.Ensure(); err != nil {
		return err
	}
	folder, err := os.OpenFile(filepath.Join(t.Project.Path, window.Folder), unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	if t.mounted = append(t.mounted, folder); !t.hasRootPages() {
		return nil
	}
	for _, name := range rootPages {
		page, err := window.RootPage(t.Project.Path, name)()
		if err != nil {
			return err
		}
		t.mounted = append(t.mounted, page)
	}
	return nil
}

func (t *task) dropMounted() {
	for _, file := range t.mounted {
		_ = file.Close() // nothing was written
	}
	t.mounted = nil
}

func isReplaced(file *os.File) bool {
	held, unknown := file.Stat()
	now, missing := os.Lstat(file.Name())
	return errors.Join(unknown, missing) != nil || !os.SameFile(held, now)
}

// guardMounts ends the container once an editor or `git clean` has replaced what it had
// mounted read-only, which takes the mount away. The next container mounts what is there now.
// The model is told of that, and of any other loss of its container.
func (t *task) guardMounts() error {
	told := t.tellOfLoss() != loss{}
	if !slices.ContainsFunc(t.mounted, isReplaced) {
		return nil
	}
	if err := t.endContainer(agent); err != nil {
		return err
	}
	if !told {
		t.progress.remember(restartNotice)
	}
	if t.hasRootPages() && isReplaced(t.mounted[0]) { // the agent could write the new window
		for _, name := range rootPages {
			if _, err := t.window.Page(name).Update(func(string) string { return "" }); err != nil {
				return err
			}
		}
	}
	return t.holdMounted()
}
