package checkpoint

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"sbx/internal/lazy"
)

// plainSetting matches the lines that `git init` and `git clone` write, and an identity. None makes git run anything.
var plainSetting = lazy.Regexp(`(?i)^\s*(\[(core|user|extensions|(remote|branch) "[\w./-]+")\]|` +
	`(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|objectformat|name|email|url|fetch|remote|merge) = [^\\]*)?\s*$`)

// DisarmArmed does not wait for the end of the step with a new repository in which git on the host
// could run something. One that only has git's own settings stays usable until then, as for a test suite.
func (w *Workspace) DisarmArmed(ctx context.Context) error {
	w.mu.calls.Lock()
	defer w.mu.calls.Unlock()
	if !w.watchful {
		return nil
	}
	w.marks.Watch()
	root, err := os.OpenRoot(w.opts.Project)
	if err != nil {
		return err
	}
	defer root.Close()
	w.metNew = false
	return w.disarmIf(ctx, func(mark string) bool {
		w.metNew = true
		return path.Base(mark) != "HEAD" || isArmed(root, path.Dir(mark))
	})
}

// AwaitChange returns once DisarmArmed may have more to do. While a new repository is there, that is
// at once: a write through a mapping could arm it, and gives no notification.
func (w *Workspace) AwaitChange(ctx context.Context) {
	wait := func(context.Context) {}
	w.mu.calls.Lock()
	if w.watchful && !w.metNew {
		wait = w.marks.NextChange()
	}
	w.mu.calls.Unlock()
	wait(ctx)
}

func isArmed(root *os.Root, gitDir string) bool {
	if _, err := root.Lstat(gitDir + "/commondir"); err == nil {
		return true
	}
	hooks, err := readUpTo(root, gitDir+"/hooks", func(file *os.File) ([]fs.DirEntry, error) { return file.ReadDir(maxPlain) })
	if err != nil || len(hooks) == maxPlain || slices.ContainsFunc(hooks, func(e fs.DirEntry) bool { return !strings.HasSuffix(e.Name(), ".sample") }) {
		return true
	}
	config, err := readUpTo(root, gitDir+"/config", func(file *os.File) ([]byte, error) { return io.ReadAll(io.LimitReader(file, maxPlain)) })
	return err != nil || len(config) == maxPlain ||
		slices.ContainsFunc(strings.Split(string(config), "\n"), func(line string) bool { return !plainSetting().MatchString(line) })
}

// maxPlain bounds the bytes of a plain repository's settings, and the names in its hooks folder.
const maxPlain = 4096

// readUpTo takes what is missing for empty, and refuses what is neither a file nor a folder.
func readUpTo[T any](root *os.Root, name string, read func(*os.File) ([]T, error)) ([]T, error) {
	if info, err := root.Lstat(name); os.IsNotExist(err) {
		return nil, nil
	} else if err != nil || !info.IsDir() && !info.Mode().IsRegular() {
		return nil, fs.ErrInvalid
	}
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	found, err := read(file)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return found, err
}
