package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"sbx/checkpoint/hostgit"
	"sbx/internal/paths"
)

// findGuarded lists what git on the host would run or obey, and the agent must therefore
// not write: hooks, programs that the settings name, and the person's other repositories.
func (w *Workspace) findGuarded(ctx context.Context) error {
	git, err := w.git()
	if err != nil {
		return err
	}
	w.guarded = nil
	folders := []string{w.opts.Project}
	for _, path := range w.trusted {
		full := filepath.Join(w.opts.Project, path)
		switch dir := filepath.Dir(full); {
		case filepath.Base(path) == ".git":
			folders, err = append(folders, dir), errors.Join(err, w.checkNoLink(full))
		case filepath.Base(dir) == ".git":
			folders = append(folders, filepath.Dir(dir))
		case !strings.Contains(path, "/.git/") && paths.Exists(full):
			err = errors.Join(err, w.guard(dir))
		}
	}
	for _, folder := range folders {
		repo, unusable := git.Inspect(ctx, folder)
		if unusable == nil {
			err = errors.Join(err, w.guardIncludes(repo), w.guardRepository(repo))
		} else if folder == w.opts.Project {
			return unusable
		}
	}
	if err != nil {
		return fmt.Errorf("sbx cannot work in place in %s: %w; or let it work in a copy, with `sbx up`", w.opts.Project, err)
	}
	return nil
}

// guardIncludes judges the files that git's settings include. The project's own may include none from its tree.
func (w *Workspace) guardIncludes(repo *hostgit.Repo) (err error) {
	for _, path := range repo.Includes {
		switch file, top := paths.WithoutLinks(path), w.opts.Project; {
		case repo.Folder == top && paths.Within(file, top) && !paths.Within(file, filepath.Join(top, ".git")):
			err = errors.Join(err, fmt.Errorf("git's settings include %s, which the agent could write: remove that include", file))
		case w.writable(file) && !paths.Exists(file):
			err = errors.Join(err, fmt.Errorf("git's settings include %s, which the agent could make: make that file, or remove the include", path))
		default:
			err = errors.Join(err, w.guardFile(path))
		}
	}
	return err
}

func (w *Workspace) guardRepository(repo *hostgit.Repo) error {
	if !repo.Exists() {
		return nil
	}
	hooks := repo.Hooks
	if filepath.Base(hooks) == "_" { // husky's stubs run the scripts beside their folder
		hooks = filepath.Dir(hooks)
	}
	err := w.guardFolder(hooks)
	entries, _ := os.ReadDir(repo.Hooks) // git runs none that it cannot reach
	for _, entry := range entries {
		if target, notLink := os.Readlink(filepath.Join(repo.Hooks, entry.Name())); notLink == nil {
			if !filepath.IsAbs(target) {
				target = filepath.Join(paths.WithoutLinks(repo.Hooks), target)
			}
			err = errors.Join(err, w.guard(target))
		}
	}
	for _, path := range repo.Programs {
		err = errors.Join(err, w.guardFile(path))
	}
	// A repository made where a submodule belongs would be entered by a mere `git status`.
	for path := range repo.Gitlinks {
		if dir := filepath.Join(repo.Folder, path); !paths.Exists(filepath.Join(dir, ".git")) {
			err = errors.Join(err, w.guardFolder(dir))
		}
	}
	return err
}

// writable reports whether the agent could write at path, were it not guarded.
func (w *Workspace) writable(path string) bool {
	rest, inside := strings.CutPrefix(path+"/", w.opts.Project+"/")
	return inside && !strings.Contains("/"+rest, "/.git/")
}

func (w *Workspace) checkNoLink(path string) error {
	if path != paths.WithoutLinks(path) {
		return fmt.Errorf("git reaches %s through a link, which the agent could replace: put the real thing there", path)
	}
	return nil
}

// guardFile is guard for what need not be a file.
func (w *Workspace) guardFile(path string) error {
	if info, missing := os.Stat(path); missing == nil && !info.IsDir() {
		return w.guard(path)
	}
	return nil
}

// guardFolder is guard for a folder that is made if it is missing.
func (w *Workspace) guardFolder(path string) error {
	if dir := paths.WithoutLinks(path); w.writable(dir) && !paths.Exists(dir) {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	return w.guard(path)
}

func (w *Workspace) guard(path string) error {
	if path = filepath.Clean(path); w.writable(path) {
		if err := w.checkNoLink(path); err != nil {
			return err
		}
	}
	switch path = paths.WithoutLinks(path); {
	case !w.writable(path):
	case path == w.opts.Project:
		return errors.New("git takes its hooks from the project's top folder: point core.hooksPath at a folder of their own")
	case !paths.Exists(path):
		return fmt.Errorf("a git hook links to %s, which the agent could make: remove that link", path)
	default:
		w.guarded = append(w.guarded, strings.TrimPrefix(path, w.opts.Project+"/"))
	}
	return nil
}
