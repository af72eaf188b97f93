package loop

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"sbx/internal/render"
	"sbx/runner/step"
)

// A Shell runs a script in the project and ends it, with its children, at the timeout.
type Shell func(ctx context.Context, script string, timeout time.Duration, output io.Writer) step.Outcome

// scanTimeout bounds a read or search, which a huge sparse file could keep busy for hours.
const scanTimeout = time.Minute

// Act carries out a read, write, edit, search or run, and writes what it shows to output.
func Act(ctx context.Context, order step.Order, shell Shell, output io.Writer) step.Outcome {
	if order.Action.Tool == step.Run {
		return shell(ctx, order.Action.Cmd, order.Timeout, output)
	}
	result, err := actOnFiles(ctx, order, output)
	if err != nil {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok { // its path may be a temporary file's
			err = pathErr.Err
		}
		result = "failed: " + err.Error()
	}
	return step.Outcome{Result: render.Cut(result, 600), Failed: err != nil}
}

func actOnFiles(ctx context.Context, order step.Order, output io.Writer) (result string, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, scanTimeout, errors.New("it took too long\nName a smaller part"))
	defer cancel()
	dir, err := filepath.EvalSymlinks(order.Dir)
	if err != nil {
		return "", err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return "", err
	}
	defer root.Close()
	p, action := project{root, order.ReadOnly}, order.Action
	name, err := p.locate(action.Path)
	if err != nil {
		return "", err
	}
	switch action.Tool {
	case step.Read:
		return p.read(ctx, name, action, newPage(output, order.Room))
	case step.Search:
		return p.search(ctx, name, action.Pattern, newPage(output, order.Room))
	case step.Write:
		return p.write(name, action)
	case step.Edit:
		return p.edit(name, action)
	default:
		return "", errors.New("that is not an action on files")
	}
}

// A project is the folder that file actions are confined to. Its methods take names from locate.
type project struct {
	root     *os.Root
	readOnly map[string]string
}

// locate returns the name in the project that path leads to, with no link in it.
func (p project) locate(path string) (string, error) {
	if !filepath.IsAbs(path) {
		path = filepath.Join(p.root.Name(), path)
	}
	const maxLinks = 40
	path, err := followLinks(filepath.Clean(path), maxLinks)
	if err != nil {
		return "", err
	}
	name, err := filepath.Rel(p.root.Name(), path)
	if err != nil || !filepath.IsLocal(name) {
		return "", errors.New("it is outside the project")
	}
	return name, nil
}

// followLinks is filepath.EvalSymlinks for a path whose end may not exist yet.
func followLinks(path string, links int) (string, error) {
	const longest = 4096
	if len(path) > longest {
		return "", syscall.ENAMETOOLONG
	}
	resolved, err := filepath.EvalSymlinks(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return resolved, err
	}
	parent, err := followLinks(filepath.Dir(path), links)
	if err != nil {
		return "", err
	}
	path = filepath.Join(parent, filepath.Base(path))
	target, notLink := os.Readlink(path)
	switch {
	case notLink != nil:
		return path, nil //nolint:nilerr // this is the part that does not exist yet
	case links == 0:
		return "", syscall.ELOOP
	case !filepath.IsAbs(target):
		target = filepath.Join(parent, target)
	}
	return followLinks(target, links-1)
}

var errSpecial = errors.New("it is not an ordinary file")

// open opens a regular file or a folder, and never waits as for a FIFO.
func (p project) open(name string) (*os.File, fs.FileInfo, error) {
	file, err := p.root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() && !info.IsDir() {
		err = errSpecial
	}
	if err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	return file, info, nil
}
