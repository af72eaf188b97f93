package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"sbx/checkpoint/hostgit"
	"sbx/checkpoint/store"
	"sbx/checkpoint/tree"
	"sbx/internal/durable"
)

const (
	// With no quota set, the store is thinned at defaultQuota, or at thrice what it cannot do without.
	defaultQuota = 10 << 30
	quotaFile    = "quota" // that figure, as of the last collection

	patience = time.Minute
)

// Collected is what a collection did. Sizes are in bytes.
type Collected struct {
	Freed   int64 `json:"freed"`
	Size    int64 `json:"size"`    // of the store afterwards
	Thinned int   `json:"thinned"` // snapshots that are no longer listed
}

// Collect frees what no snapshot of any of the project's runs needs, and thins them if the store is over its quota.
// If keep is not zero, each run keeps only that many of its newest, and those that it pinned. Runs may be running.
func Collect(ctx context.Context, o Options, keep int) (Collected, error) {
	content, err := store.Open(o.Store)
	if errors.Is(err, fs.ErrNotExist) {
		return Collected{}, nil
	} else if err != nil {
		return Collected{}, err
	}
	result, err := collect(ctx, tree.NewForest(content), o, keep)
	return result, errors.Join(err, content.Close())
}

func collect(ctx context.Context, forest *tree.Forest, o Options, keep int) (result Collected, err error) {
	if o.Runs == nil {
		return result, errors.New("nothing can be collected without the list of the project's runs")
	}
	if err := forest.HoldAlone(ctx, patience); err != nil {
		return result, err
	}
	_, before := storeSize(o.Store)
	// The commits' share is a guess, so one round may not be enough.
	for _, share := range []float64{0.75, 0.25, 0} {
		thinned, err := collectOnce(ctx, forest, o, keep, share)
		if err != nil {
			return result, fmt.Errorf("free space in the snapshot store: %w", err)
		}
		_, size := storeSize(o.Store)
		if result = (Collected{max(before-size, 0), size, result.Thinned + thinned}); size <= o.quota() {
			break
		}
	}
	return result, nil
}

// collectOnce thins down to a share of the quota. Names go before what they name: first
// the journals' lines, then contents and memos, and last the git objects that memos vouch for.
func collectOnce(ctx context.Context, forest *tree.Forest, o Options, keep int, share float64) (thinned int, err error) {
	dirs, err := o.Runs()
	if err != nil {
		return 0, err
	}
	t, err := newThinning(ctx, forest, dirs, keep)
	if err != nil {
		return 0, err
	}
	contents, total := storeSize(o.Store)
	overhead := float64(total+1) / float64(contents+1)
	if needed := max(defaultQuota, int64(3*overhead*float64(t.marks.Bytes))); o.StoreQuota == 0 && needed != o.quota() {
		if err := durable.WriteFile(filepath.Join(o.Store, quotaFile), strconv.AppendInt(nil, needed, 10)); err != nil {
			return 0, err
		}
	}
	budget := int64(math.MaxInt64)
	if total > o.quota() {
		budget = int64(share * float64(o.quota()) / overhead)
	}
	if err := t.fit(ctx, budget); err != nil {
		return 0, err
	}
	thinned, commits, err := t.unlist()
	if err != nil {
		return 0, err
	}

	git, err := hostgit.Find(o.Project)
	if err != nil {
		return 0, err
	}
	var repositories []*stepPacks
	reached := map[string]bool{}
	for _, dir := range stepRepositories(o.Store) {
		packs := newStepPacks(git, dir)
		if err := packs.cut(ctx, commits, reached); err != nil {
			return 0, err
		}
		repositories = append(repositories, packs)
	}
	if err := forest.Sweep(ctx, t.needs, func(object string) bool { return reached[object] }); err != nil {
		return 0, err
	}
	for _, packs := range repositories {
		if err := packs.prune(ctx, reached); err != nil {
			return 0, err
		}
	}
	return thinned, nil
}

func (o Options) quota() int64 {
	if o.StoreQuota > 0 {
		return o.StoreQuota
	}
	text, _ := os.ReadFile(filepath.Join(o.Store, quotaFile)) // without it, the next collection only comes sooner
	last, _ := strconv.ParseInt(string(text), 10, 64)
	return max(defaultQuota, last)
}

// storeSize returns the bytes of the contents, and of these and the step commits together.
func storeSize(dir string) (contents, total int64) {
	size := func(dir string) (bytes int64) {
		files, _ := os.ReadDir(dir) // what cannot be read fails where it is used
		for _, file := range files {
			if info, err := file.Info(); err == nil {
				bytes += info.Size()
			}
		}
		return bytes
	}
	contents = size(filepath.Join(dir, "packs"))
	for _, repository := range stepRepositories(dir) {
		total += size(packFolder(repository))
	}
	return contents, contents + total
}

// keepQuota collects if the store is over its quota, and fails if that is not enough.
func (w *Workspace) keepQuota(ctx context.Context) error {
	if _, size := storeSize(w.opts.Store); w.opts.Runs == nil || size <= w.opts.quota() {
		return nil
	}
	result, err := collect(ctx, w.forest, w.opts, 0)
	switch {
	case w.opts.StoreQuota == 0 && errors.Is(err, store.ErrBusy):
		return nil // the next snapshot tries again
	case w.opts.StoreQuota > 0 && result.Size > w.opts.StoreQuota:
		return fmt.Errorf("the snapshot store needs %s for the latest snapshot of each run, and resources.store allows %s: "+
			"raise that, delete large files, or remove old runs with `sbx rm`", mebibytes(result.Size), mebibytes(w.opts.StoreQuota))
	}
	return err
}

func mebibytes(bytes int64) string { return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20)) }

// Drop removes a run's snapshots and folders, and can be repeated. Collect then frees what only they needed.
// The caller holds the run's lock.
func Drop(o Options) error {
	// A collection that is under way could write the journal back.
	content, err := store.Open(o.Store)
	if err == nil {
		content.Hold()
		defer content.Release()
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.RemoveAll(filepath.Join(o.Dir, journalFile)); err != nil {
		return err
	}
	if err := durable.SyncDir(o.Dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, repository := range stepRepositories(o.Store) {
		if err := os.RemoveAll(stepRef(repository, o.Name)); err != nil {
			return err
		}
	}
	return tree.RemoveAll(o.Dir)
}
