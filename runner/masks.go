package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"sbx/images"
	"sbx/runner/window"
	"sbx/sandbox"
)

// startMasked starts the agent's container in place, and again if the person moves a masked path meanwhile.
func (s *supervisor) startMasked(image images.Stack) (*sandbox.Container, error) {
	const mostTries = 10
	changed := s.masks.replaced()
	for range mostTries {
		if s.staleMasks = s.staleMasks || changed != ""; s.staleMasks {
			if err := s.workspace.Remask(s.ctx); err != nil {
				return nil, err
			}
		}
		var err error
		if changed, err = s.holdMasks(); err != nil {
			return nil, fmt.Errorf("prepare the container: %w", err)
		}
		if s.staleMasks = changed != ""; s.staleMasks {
			continue
		}
		container, err := s.startPlanned(agent, image)
		if changed = s.masks.replaced(); changed == "" {
			if err == nil {
				s.unmasked = s.guardMasks(container, s.masks)
			}
			return container, err
		}
		if err == nil {
			delete(s.containers, agent)
			if err := container.Kill(); err != nil {
				return nil, err
			}
		}
	}
	return nil, fmt.Errorf("%s keeps changing, so it cannot be kept from the agent", changed)
}

// heldMasks are the person's files that a container in place has mounts on, by path.
type heldMasks map[string]heldMask

type heldMask struct {
	file   *os.File // nil if it has gone, and is watched for its return
	covers bool     // it is hidden or read-only, and not just a mount point
}

// holdMasks renews s.masks before the mounts are made, so that no change goes unseen. It returns
// a path that the last walk may have got wrong, if there is one. The caller holds sealMu.
func (s *supervisor) holdMasks() (doubted string, err error) {
	covers := map[string]bool{}
	for _, mask := range s.workspace.Masks() {
		if filepath.IsLocal(mask.Path) {
			covers[filepath.Join(s.Project.Path, mask.Path)] = mask.ReadOnly
		}
	}
	held := heldMasks{}
	for path, old := range s.masks {
		if _, again := covers[path]; again || !old.covers {
			continue
		}
		if _, err := os.Lstat(path); isGone(err) {
			held[path] = heldMask{covers: true}
		} else if old.isReplacedAt(path) { // it may have come after the walk
			covers[path], doubted = true, path
		}
	}
	for path, covers := range covers {
		file, err := os.OpenFile(path, unix.O_PATH|unix.O_NOFOLLOW, 0)
		switch {
		case err == nil:
			held[path] = heldMask{file, covers}
		case !isGone(err):
			held.close()
			return "", err
		case covers:
			held[path], doubted = heldMask{covers: true}, path
		}
	}
	s.masks.close()
	s.masks = held
	return doubted, nil
}

func isGone(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) }

func (held heldMasks) close() {
	for _, mask := range held {
		_ = mask.file.Close() // nothing was written
	}
}

func (m heldMask) isReplacedAt(path string) bool {
	if m.file != nil {
		return isReplaced(m.file)
	}
	_, err := os.Lstat(path)
	return !isGone(err)
}

// replaced returns a path that has lost its mount, if any has.
func (held heldMasks) replaced() string {
	for path, mask := range held {
		if mask.isReplacedAt(path) {
			return path
		}
	}
	return ""
}

// guardMasks ends the container once a path has lost its mount, as when an editor saves by
// renaming. It returns the check, which reports whether that has happened.
func (s *supervisor) guardMasks(container *sandbox.Container, held heldMasks) func() bool {
	ctx, stop := context.WithCancel(s.ctx)
	container.CloseAtEnd(polling(stop)) // before the files are closed, which makes them look replaced
	var lost atomic.Bool
	unmasked := func() bool {
		if path := held.replaced(); path != "" && ctx.Err() == nil && !lost.Swap(true) {
			go func() { // a full terminal must not delay it
				if err := container.Kill(); err != nil {
					s.halt(err)
				}
			}()
			s.note("%s was replaced, moved or removed, so the container was ended", path)
		}
		return lost.Load()
	}
	folders := []string{s.Project.Path}
	for path := range held {
		for dir := filepath.Dir(path); len(dir) > len(s.Project.Path); dir = filepath.Dir(dir) {
			folders = append(folders, dir)
		}
	}
	slices.Sort(folders)
	go window.Await(ctx, slices.Compact(folders), unmasked)
	return unmasked
}
