package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"

	"sbx/checkpoint"
	"sbx/checkpoint/tree"
	"sbx/internal/paths"
)

// Tidied is what a collection did in one project.
type Tidied struct {
	Project string `json:"project"`
	checkpoint.Collected
	Gone    bool     `json:"gone"`    // the project's folder
	Removed []string `json:"removed"` // runs
	Kept    []string `json:"kept"`    // runs of a folder that is gone, which hold work that was never handed back
}

// Tidy collects the store of each of the person's projects, and removes the runs of those whose folder is gone.
// Only p's snapshots are thinned: down to its quota, and to keep for each run unless that is zero. Records stay.
func (p *Project) Tidy(ctx context.Context, keep int, force bool, console Console) (all []Tidied, err error) {
	dirs, err := subfolders(filepath.Join(p.State, "projects"))
	for _, dir := range dirs {
		each := &Project{Folders: p.Folders, key: filepath.Base(dir)}
		each.Path = each.recordedPath()
		done, failed := each.tidy(ctx, each.key == p.key, keep, force, console)
		if all = append(all, done); failed != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", each.Path, failed))
		}
	}
	return all, err
}

func (p *Project) tidy(ctx context.Context, thin bool, keep int, force bool, console Console) (done Tidied, err error) {
	done = Tidied{Project: p.Path, Gone: !paths.Exists(p.Path), Removed: []string{}, Kept: []string{}}
	runs, err := subfolders(p.stateDir("runs"))
	for _, dir := range runs {
		if !done.Gone && !paths.Exists(filepath.Join(dir, removedFile)) { // else a removal was cut short
			continue
		}
		name := filepath.Base(dir)
		_, failed := p.Remove(ctx, name, force && done.Gone, console)
		_, unhanded := errors.AsType[*UnhandedError](failed)
		if _, running := errors.AsType[*RunningError](failed); unhanded || running {
			done.Kept = append(done.Kept, name)
		} else if err = errors.Join(err, failed); failed == nil {
			done.Removed = append(done.Removed, name)
		}
	}
	removed, unread := subfolders(p.stateDir(removedFolder))
	for _, dir := range removed {
		err = errors.Join(err, keepRecordOnly(dir))
	}
	if err := errors.Join(err, unread); err != nil {
		return done, err
	}
	if !thin || done.Gone {
		done.Collected, err = p.Collect(ctx)
	} else if loaded, unfit := p.settings(Flags{}); unfit != nil {
		err = unfit
	} else {
		done.Collected, err = checkpoint.Collect(ctx, (&Run{Project: p}).checkpointsUnder(loaded.Config), keep)
	}
	if err == nil && done.Gone && len(done.Kept) == 0 {
		done.Freed, done.Size = done.Freed+done.Size, 0
		err = errors.Join(tree.RemoveAll(p.stateDir("store")), tree.RemoveAll(filepath.Join(p.Cache, "projects", p.key)))
		if missing := os.Remove(p.stateDir("latest")); !errors.Is(missing, fs.ErrNotExist) {
			err = errors.Join(err, missing)
		}
	}
	return done, err
}

// Collect frees what no snapshot of the project needs, and drops none.
func (p *Project) Collect(ctx context.Context) (checkpoint.Collected, error) {
	options := (&Run{Project: p}).checkpoints()
	options.Runs, options.StoreQuota = p.checkpointDirs, math.MaxInt64
	return checkpoint.Collect(ctx, options, 0)
}
