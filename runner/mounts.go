package runner

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"sbx/runner/window"
	"sbx/sandbox"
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
func (t *task) guardMounts() error {
	if !slices.ContainsFunc(t.mounted, isReplaced) {
		return nil
	}
	if err := t.endContainer(agent); err != nil {
		return err
	}
	t.progress.remember(restartNotice)
	if t.hasRootPages() && isReplaced(t.mounted[0]) { // the agent could write the new window
		for _, name := range rootPages {
			if _, err := t.window.Page(name).Update(func(string) string { return "" }); err != nil {
				return err
			}
		}
	}
	return t.holdMounted()
}

// heldMasks are the person's files that a container in place has mounts on, by path. One that was not found is nil.
type heldMasks map[string]*os.File

// holdMasks comes before the mounts are made, so that no change goes unseen.
func (s *supervisor) holdMasks() (heldMasks, error) {
	held := heldMasks{}
	for _, mask := range s.workspace.Masks() {
		path := filepath.Join(s.Project.Path, mask.Path)
		if filepath.IsLocal(mask.Path) && isFound(path) {
			file, err := os.OpenFile(path, unix.O_PATH|unix.O_NOFOLLOW, 0)
			if err != nil {
				return nil, errors.Join(err, held.Close())
			}
			held[path] = file
		} else if mask.ReadOnly { // of the others, sbx makes the mount point itself
			held[path] = nil
		}
	}
	return held, nil
}

func isFound(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func (held heldMasks) Close() error {
	for _, file := range held {
		_ = file.Close() // nothing was written
	}
	return nil
}

// replaced returns a path that has lost its mount, if any has.
func (held heldMasks) replaced() string {
	for path, file := range held {
		if file == nil && isFound(path) || file != nil && isReplaced(file) {
			return path
		}
	}
	return ""
}

// guardMasks ends the container once a path has lost its mount, as when an editor saves by
// renaming. It returns the check, which reports whether that has happened.
func (s *supervisor) guardMasks(container *sandbox.Container, held heldMasks) func() bool {
	ctx, stop := context.WithCancel(s.ctx)
	container.CloseAtEnd(polling(stop)) // first, since a file that is closed looks replaced
	container.CloseAtEnd(held)
	var once sync.Once
	unmasked := func() bool {
		path := held.replaced()
		if path != "" && ctx.Err() == nil {
			once.Do(func() {
				go func() { // a full terminal must not delay it
					if err := container.Kill(); err != nil {
						s.halt(err)
					}
				}()
				s.note("%s was replaced, which put it in the agent's reach, so the container was ended", path)
			})
		}
		return path != ""
	}
	folders := []string{s.Project.Path}
	for path := range held {
		folders = append(folders, filepath.Dir(path))
	}
	slices.Sort(folders)
	go window.Await(ctx, slices.Compact(folders), unmasked)
	return unmasked
}
