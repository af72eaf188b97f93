package images

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"sbx/checkpoint/tree"
	"sbx/images/layer"
	"sbx/images/oci"
	"sbx/internal/durable"
)

// A Store is the folder in which one person's layers lie unpacked, for all of their projects.
// A layer is named after all that it was made from, and appears whole or not at all.
type Store string

// The folders of a store.
const (
	layersFolder  = "layers"
	namesFolder   = "names"
	mountsFolder  = "mounts"
	scratchFolder = "scratch"
)

// StoreIn returns the store in sbx's cache folder. Another format would be another folder.
func StoreIn(cache string) Store { return Store(filepath.Join(cache, "images", "1")) }

// A Stack is an image in a store.
type Stack struct {
	Digest string   `json:"digest"`
	Layers []string `json:"layers"` // their names, base first
	oci.Settings
}

// Top returns the name of the last layer, which stands for those below it too.
func (s Stack) Top() string {
	if len(s.Layers) == 0 {
		return ""
	}
	return s.Layers[len(s.Layers)-1]
}

// Key returns a name for what parts make.
func Key(parts ...any) string {
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%#v", parts)))
}

func (s Store) path(name ...string) string { return filepath.Join(string(s), filepath.Join(name...)) }

// View shows the files of stack.
func (s Store) View(stack Stack) (view layer.View) {
	for _, name := range stack.Layers {
		view.Layers = append(view.Layers, s.path(layersFolder, name))
	}
	return view
}

// Has reports whether each of the layers is there.
func (s Store) Has(layers ...string) bool {
	return !slices.ContainsFunc(layers, func(name string) bool { return unix.Access(s.path(layersFolder, name), unix.F_OK) != nil })
}

// Hold keeps Collect away until release is called. All that adds to the store needs it,
// for as long as nothing else would tell Collect to keep what was added.
func (s Store) Hold(ctx context.Context) (release func(), err error) {
	return s.lock(ctx, "lock", unix.LOCK_SH)
}

func (s Store) lock(ctx context.Context, name string, how int) (release func(), err error) {
	for _, folder := range []string{layersFolder, namesFolder, mountsFolder, scratchFolder} {
		if err := os.MkdirAll(s.path(folder), 0o700); err != nil {
			return nil, err
		}
	}
	file, err := os.OpenFile(s.path(name), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	release = func() { _ = file.Close() } // nothing was written
	for {
		if err = unix.Flock(int(file.Fd()), how|unix.LOCK_NB); err == nil {
			return release, nil
		}
		if !errors.Is(err, unix.EWOULDBLOCK) || ctx.Err() != nil {
			release()
			return nil, errors.Join(err, context.Cause(ctx))
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// WithScratch calls use with an empty folder, and then removes it.
func (s Store) WithScratch(use func(dir string) error) error {
	dir, err := os.MkdirTemp(s.path(scratchFolder), "")
	if err != nil {
		return err
	}
	return errors.Join(use(dir), tree.RemoveAll(dir))
}

// Mount returns a folder that builds keep between them, which is the caller's alone until release.
func (s Store) Mount(ctx context.Context, name string) (dir string, release func(), err error) {
	if release, err = s.lock(ctx, filepath.Join(mountsFolder, name+".lock"), unix.LOCK_EX); err != nil {
		return "", nil, err
	}
	dir = s.path(mountsFolder, name)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		release()
		return "", nil, err
	}
	return dir, release, nil
}

// Add has fill make the layer called name in an empty folder, unless the store has it.
func (s Store) Add(ctx context.Context, name string, fill func(dir string) error) error {
	if s.Has(name) {
		return nil
	}
	release, err := s.lock(ctx, filepath.Join(scratchFolder, name+".lock"), unix.LOCK_EX)
	if err != nil {
		return err
	}
	defer release()
	if s.Has(name) { // another sbx was at it
		return nil
	}
	return s.WithScratch(func(scratch string) error {
		dir := filepath.Join(scratch, "layer")
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		if err := fill(dir); err != nil {
			return err
		}
		// Its files are on disk before it has its name, so that a power cut leaves no hollow layer.
		folder, err := os.Open(scratch)
		if err != nil {
			return err
		}
		if err := errors.Join(os.Chmod(dir, 0o755), unix.Syncfs(int(folder.Fd())), folder.Close()); err != nil {
			return err
		}
		return os.Rename(dir, s.path(layersFolder, name))
	})
}

// Remember notes the stack that name stood for.
func (s Store) Remember(name string, stack Stack) error {
	if known, found := s.Recall(name); found && known.Digest == stack.Digest {
		return nil
	}
	data, err := json.Marshal(stack)
	if err != nil {
		return err
	}
	return durable.WriteFile(s.path(namesFolder, Key(name)), data)
}

// Recall returns the stack that name last stood for, if it is still whole.
func (s Store) Recall(name string) (Stack, bool) { return s.recall(Key(name)) }

func (s Store) recall(key string) (stack Stack, found bool) {
	data, err := os.ReadFile(s.path(namesFolder, key))
	found = err == nil && json.Unmarshal(data, &stack) == nil && s.Has(stack.Layers...)
	return stack, found
}

// Freed is what Collect removed.
type Freed struct {
	Layers int
	Bytes  int64
}

// Collect removes the layers that inUse does not name, and what builds keep between
// them. It waits for every pull and build to end first.
func (s Store) Collect(ctx context.Context, inUse func() ([]string, error)) (freed Freed, err error) {
	release, err := s.lock(ctx, "lock", unix.LOCK_EX)
	if err != nil {
		return freed, err
	}
	defer release()
	kept, err := inUse()
	if err != nil {
		return freed, err
	}
	each := func(folder string, do func(name string) error) {
		entries, unlisted := os.ReadDir(s.path(folder))
		err = errors.Join(err, unlisted)
		for _, entry := range entries {
			err = errors.Join(err, do(entry.Name()))
		}
	}
	each(layersFolder, func(name string) error {
		if slices.Contains(kept, name) {
			return nil
		}
		freed.Layers++
		gone := s.path(scratchFolder, name) // it loses its name first, so that none is ever half there
		return errors.Join(tree.RemoveAll(gone), os.Rename(s.path(layersFolder, name), gone))
	})
	each(namesFolder, func(key string) error {
		if _, whole := s.recall(key); whole {
			return nil
		}
		return os.Remove(s.path(namesFolder, key))
	})
	for _, folder := range []string{mountsFolder, scratchFolder} {
		each(folder, func(name string) error {
			freed.Bytes += sizeOf(s.path(folder, name))
			return tree.RemoveAll(s.path(folder, name))
		})
	}
	return freed, err
}

func sizeOf(dir string) (bytes int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, _ error) error { // it is only for showing
		if entry != nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				bytes += info.Size()
			}
		}
		return nil
	})
	return bytes
}
