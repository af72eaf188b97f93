// Package window keeps .agent in the project: the person's view of a run, and the
// place where they override its choices. The container sees it read-only.
package window

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"

	"sbx/internal/config"
)

// The names that the person and the model know.
const (
	Folder         = ".agent"
	StopFile       = Folder + "/STOP"
	StateFile      = "STATE.md"
	ChoicesFile    = "CHOICES.md"
	BriefingFile   = "BRIEFING.md"
	VerdictsFolder = "verdicts"
	LogFile        = "log.txt"
	RepliesFile    = "replies.jsonl"
)

// MaxText bounds STATE.md and CHOICES.md.
const MaxText = 4 << 20

// StopRequested reports whether the person has asked every run of the project to stop.
func StopRequested(project string) bool { return present(filepath.Join(project, StopFile)) }

// Taken reports whether the project already has something under a run's name. It may
// have come with a clone, so a new run must not adopt it.
func Taken(project, name string) bool { return present(filepath.Join(project, Folder, name)) }

func present(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// Shown returns the folder to mount, or "" when the project has none.
func Shown(project string) (string, error) {
	path := filepath.Join(project, Folder)
	if !present(path) {
		return "", nil
	}
	return path, checkFolder(path)
}

// A Window is one run's folder in .agent.
type Window struct {
	project string
	spare   string
	Path    string // relative to the project

	room   atomic.Int64
	onFull func()
}

// Allow has onFull called at each write once the log, replies and outputs have gained more than
// that many bytes, their spares included. It must come before the first write.
func (w *Window) Allow(bytes int64, onFull func()) {
	w.room.Store(bytes)
	w.onFull = onFull
}

// Open makes the run's folder if it is missing. The log, replies and outputs are
// also kept in the folder spare, from which they return if the window is deleted.
func Open(project, name, spare string) (*Window, error) {
	w := &Window{project: project, spare: spare, Path: filepath.Join(Folder, name)}
	return w, w.Ensure()
}

// Ensure brings the folder back if `git clean` has removed it. Every write does so too.
func (w *Window) Ensure() error {
	dir := filepath.Join(w.project, w.Path)
	if err := ensureFolder(filepath.Dir(dir)); err != nil {
		return err
	}
	deleted := !present(dir) && present(w.spare)
	if err := ensureFolder(dir); err != nil || !deleted {
		return err
	}
	return os.CopyFS(dir, os.DirFS(w.spare))
}

// ensureFolder makes a folder that git ignores. One that is in use is left as it is,
// since other tools also keep files in .agent.
func ensureFolder(path string) error {
	if parent, err := os.Lstat(filepath.Dir(path)); err != nil || !parent.IsDir() {
		return fmt.Errorf("cannot make %s: %s is not a folder", path, filepath.Dir(path))
	}
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := checkFolder(path); err != nil || !isHalfMade(path) {
		return err
	}
	return os.WriteFile(filepath.Join(path, ".gitignore"), []byte("*\n"), 0o644)
}

// isHalfMade reports whether a folder holds no more than a kill or a full disk leaves of its making.
func isHalfMade(path string) bool {
	begun := 0
	if rules, err := os.Lstat(filepath.Join(path, ".gitignore")); err == nil {
		if begun = 1; !rules.Mode().IsRegular() || rules.Size() > 0 {
			return false
		}
	}
	entries, err := os.ReadDir(path)
	return err == nil && len(entries) == begun
}

func checkFolder(path string) error {
	if info, err := os.Lstat(path); err != nil || !info.IsDir() {
		return fmt.Errorf("%s must be a real folder, not a link or a file: move it away", path)
	}
	return nil
}

// openFile opens one of the run's files, making it and its folder if need be.
func (w *Window) openFile(name string, flags int) (*os.File, error) {
	if err := w.Ensure(); err != nil {
		return nil, err
	}
	return openIn(filepath.Join(w.project, w.Path), name, flags)
}

func openIn(dir, name string, flags int) (*os.File, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	if err := root.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return nil, err
	}
	return root.OpenFile(name, flags|os.O_CREATE|syscall.O_NONBLOCK, 0o644)
}

// A keptFile writes to a file of the window and to its spare.
type keptFile struct {
	window       *Window
	shown, spare *os.File
}

func (f *keptFile) Write(data []byte) (int, error) {
	if w := f.window; w.onFull != nil && w.room.Add(-2*int64(len(data))) < 0 {
		w.onFull()
	}
	return io.MultiWriter(f.spare, f.shown).Write(data)
}

func (f *keptFile) Close() error { return errors.Join(f.shown.Close(), f.spare.Close()) }

func (w *Window) openKept(name string, flags int) (*keptFile, error) {
	if err := os.MkdirAll(w.spare, 0o700); err != nil {
		return nil, err
	}
	shown, err := w.openFile(name, os.O_WRONLY|flags)
	if err != nil {
		return nil, err
	}
	spare, err := openIn(w.spare, name, os.O_WRONLY|flags)
	if err != nil {
		return nil, errors.Join(err, shown.Close())
	}
	return &keptFile{w, shown, spare}, nil
}

// Append adds text to one of the run's files.
func (w *Window) Append(name, text string) error {
	file, err := w.openKept(name, os.O_APPEND)
	if err != nil {
		return err
	}
	_, err = io.WriteString(file, text)
	return errors.Join(err, file.Close())
}

// A Page is STATE.md or CHOICES.md, in the window or at the project's root.
type Page func() (*os.File, error)

// A SharedPage is one that `sbx override` may write while a supervisor does.
type SharedPage struct {
	page Page
	lock string // out of the container's reach, since whoever can read a file can lock it
}

// Page returns one of the window's own.
func (w *Window) Page(name string) SharedPage {
	return SharedPage{func() (*os.File, error) { return w.openFile(name, os.O_RDWR) }, w.spare + ".lock"}
}

// Update is Page.Update, one caller at a time.
func (p SharedPage) Update(change func(text string) string) (string, error) {
	lock, err := os.OpenFile(p.lock, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	return p.page.Update(change)
}

// RootPage returns a page at the project's root, which the agent may have been able to write.
func RootPage(project, name string) Page {
	return func() (*os.File, error) {
		file, err := os.OpenFile(filepath.Join(project, name), os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0o644)
		if errors.Is(err, syscall.ELOOP) {
			return nil, fmt.Errorf("%s is a link: make it a plain file", filepath.Join(project, name))
		}
		return file, err
	}
}

// Update gives change the page's text, and saves the result if it differs. It keeps the
// same file, so that a read-only mount of it stays in place.
func (p Page) Update(change func(text string) string) (string, error) {
	file, err := p()
	if err != nil {
		return "", err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > MaxText {
		return "", fmt.Errorf("%s must be a plain file of at most %d MiB: shorten it or move it away", file.Name(), MaxText>>20)
	}
	data, err := io.ReadAll(io.LimitReader(file, MaxText))
	if err != nil {
		return "", err
	}
	before, err := config.DecodeText(data)
	if err != nil {
		return "", fmt.Errorf("%s: %w", file.Name(), err)
	}
	after := change(before)
	if after == before {
		return after, nil
	}
	if _, err := file.WriteAt([]byte(after), 0); err != nil {
		_, unmended := file.WriteAt(data, 0) // on a full disk, the old text still has its room
		return "", errors.Join(err, unmended, file.Truncate(int64(len(data))))
	}
	return after, file.Truncate(int64(len(after)))
}
