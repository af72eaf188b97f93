package checkpoint

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/checkpoint/tree"
	"sbx/internal/durable"
	"sbx/internal/paths"
)

// In place, git on the host would obey the settings and hooks of any repository that the
// agent made. So each new one is disarmed, by renaming the file that git knows it by.

// trustedFile, in the store, lists the person's own repositories for as long as an agent
// may have made others. It outlasts a crash, so the next start can still tell them apart.
const trustedFile = "trusted-repositories"

const disarmedSuffix = ".disarmed"

// isDisarmed reports whether a git folder is one that the person has not made their own.
func isDisarmed(gitDir string) bool {
	return !paths.Exists(gitDir+"/HEAD") && isFile(gitDir+"/HEAD"+disarmedSuffix)
}

// repositoryMarks are the names by which git knows a repository.
var repositoryMarks = []string{".git", "HEAD", "commondir", "objects", "refs"}

// marksIn keeps the folders below dir that the agent can write, and of their files only the marks.
func (w *Workspace) marksIn(dir string) tree.Filter {
	return inPlaceFilter(dir, w.marksIn, func(e tree.Entry) bool {
		if !e.IsDir() {
			return !slices.Contains(repositoryMarks, e.Name)
		}
		return e.Name != ".git" && slices.Contains(w.masked, dir+e.Name+"/")
	})
}

// findRepositories returns, sorted, the HEAD of each git folder in the project, and each .git that points to one.
func (w *Workspace) findRepositories(ctx context.Context) ([]string, error) {
	_, err := w.marks.Update(ctx, w.marksIn(""), func() *tree.Writers { return new(tree.Writers) })
	found := slices.DeleteFunc(w.marks.Paths(), func(path string) bool {
		dir, name := filepath.Split(path)
		has := func(name string) bool { return w.marks.Has(dir + name) }
		return name != ".git" && (name != "HEAD" || !has("commondir") && (!has("objects") || !has("refs")))
	})
	slices.Sort(found)
	return found, err
}

// trustRepositories takes those that are there now for the person's, unless a crash left a list.
func (w *Workspace) trustRepositories(ctx context.Context) error {
	data, err := os.ReadFile(filepath.Join(w.opts.Store, trustedFile))
	if err == nil {
		w.trusted, w.watchful = strings.FieldsFunc(string(data), func(r rune) bool { return r == 0 }), true
		return w.disarm(ctx)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	found, err := w.findRepositories(ctx)
	if err != nil {
		return err
	}
	return w.trust(found)
}

func (w *Workspace) trust(repositories []string) error {
	w.trusted, w.watchful = repositories, true
	return durable.WriteFile(filepath.Join(w.opts.Store, trustedFile), []byte(strings.Join(w.trusted, "\x00")))
}

type heldGit struct {
	*os.File
	info os.FileInfo
}

func (w *Workspace) holdPersonsGit(gitDir string) error {
	if w.isPersonsGit(gitDir) {
		return nil
	}
	file, err := os.OpenFile(gitDir, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	info, err := file.Stat()
	w.personsGit = append(w.personsGit, heldGit{file, info})
	return err
}

// isPersonsGit knows one that was masked wherever it has gone since.
func (w *Workspace) isPersonsGit(gitDir string) bool {
	now, err := os.Lstat(gitDir)
	return err == nil && slices.ContainsFunc(w.personsGit, func(held heldGit) bool { return os.SameFile(held.info, now) })
}

// isSupplanted reports whether a repository's mark lies in a .git that has taken the place of the person's.
func (w *Workspace) isSupplanted(mark string) bool {
	mark = filepath.Join(w.opts.Project, mark)
	return slices.ContainsFunc(w.personsGit, func(held heldGit) bool { return paths.Within(mark, held.Name()) && !w.isPersonsGit(held.Name()) })
}

func (w *Workspace) disarm(ctx context.Context) error {
	return w.disarmIf(ctx, func(string) bool { return true })
}

func (w *Workspace) disarmIf(ctx context.Context, wanted func(mark string) bool) error {
	if !w.watchful {
		return nil
	}
	found, err := w.findRepositories(ctx)
	for _, path := range found {
		if slices.Contains(w.trusted, path) && !w.isSupplanted(path) || !wanted(path) {
			continue
		}
		name := filepath.Base(path) + disarmedSuffix
		failed := w.marks.Rename(path, name)
		if errors.Is(failed, fs.ErrExist) {
			name += "-" + rand.Text()[:8]
			failed = w.marks.Rename(path, name)
		}
		if failed == nil {
			w.disarmed = append(w.disarmed, filepath.Join(filepath.Dir(path), name))
		} else if !errors.Is(failed, fs.ErrNotExist) {
			err = errors.Join(err, failed)
		}
	}
	if err != nil {
		return fmt.Errorf("the agent may have left a repository in %s, so look before you run git there: %w", w.opts.Project, err)
	}
	return nil
}

// claimFolder keeps out a second run in place, which would take this one's new repositories for the person's.
func (w *Workspace) claimFolder() error {
	if w.claim != nil {
		return nil
	}
	file, err := os.OpenFile(filepath.Join(w.opts.Store, "in-place.lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		err = ErrFolderTaken
	}
	if err != nil {
		return errors.Join(err, file.Close())
	}
	w.claim = file
	return nil
}

// ErrFolderTaken says that another run is at work in place.
var ErrFolderTaken = errors.New("another run is at work in this folder itself: wait for it, or end it with `sbx stop --name NAME`; `sbx ls` shows which")

// endWatch disarms for the last time, once the agent can write no more, and lets go of the folder.
func (w *Workspace) endWatch() error {
	if w.claim == nil {
		return nil
	}
	w.marks.Unwatch()
	err := w.disarm(context.Background())
	if err == nil && w.watchful {
		err = os.RemoveAll(filepath.Join(w.opts.Store, trustedFile))
	}
	for _, mountPoint := range []string{".git", agentDir} {
		_ = unix.Rmdir(filepath.Join(w.opts.Project, mountPoint)) // it is empty only if the container made it
	}
	for _, held := range w.personsGit {
		_ = held.Close() // nothing was written
	}
	err = errors.Join(err, w.claim.Close())
	w.watchful, w.personsGit, w.claim = false, nil, nil
	return err
}

// Disarmed returns the new names of the files that were renamed since the last call, so that git ignores their repositories.
func (w *Workspace) Disarmed() (paths []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	paths, w.disarmed = w.disarmed, nil
	return paths
}
