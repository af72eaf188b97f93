package checkpoint

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"sbx/checkpoint/store"
	"sbx/checkpoint/tree"
	"sbx/internal/render"
)

// A Workspace is a run's open checkpoints. Its user holds the run's lock. It is safe for
// concurrent use: each call waits for the one before.
type Workspace struct {
	mu sync.Mutex
	*run
	parts  map[string]part // by the name of their tree
	masked []string        // in place: paths that the agent does not see, sorted; a folder ends in a slash

	// In place only.
	guarded  []string // paths that the agent sees read-only
	trusted  []string // the person's own repositories, as findRepositories names them
	watchful bool     // any other repository is disarmed
	disarmed []string
	claim    *os.File // locked, so that no other run works in the folder
}

// A part is a folder that snapshots cover.
type part struct {
	folder *tree.Folder
	filter tree.Filter
}

func newWorkspace(r *run) *Workspace {
	w := &Workspace{run: r, parts: map[string]part{}}
	private := func(name string, filter tree.Filter) {
		w.parts[name] = part{r.forest.Folder(r.path(name), r.path(name+".stat"), tree.Private), filter}
	}
	private(homeTree, without(".cache", ".npm"))
	w.parts[upperTree] = part{folder: r.forest.Folder(w.Upper(), r.path(upperTree+".stat"), tree.Layer)}
	if r.opts.InPlace {
		private(gitTree, nil)
		w.parts[workTree] = part{r.forest.Folder(r.opts.Project, r.path(workTree+".stat"), tree.Shared), w.unmasked("")}
	} else {
		private(workTree, without(agentDir))
	}
	return w
}

// without skips the given mount points at the top of a folder.
func without(names ...string) tree.Filter {
	return func(tree.Listing) (tree.Judge, error) {
		return func(e tree.Entry) tree.Verdict { return tree.Verdict{Skip: slices.Contains(names, e.Name)} }, nil
	}
}

// fill makes a folder equal to a tree.
func fill(ctx context.Context, folder *tree.Folder, filter tree.Filter, id store.ID) error {
	if _, err := folder.Scan(ctx, filter); err != nil {
		return err
	}
	return folder.Checkout(ctx, id)
}

// Open continues what Create began, and takes back a Restore or Sync that a crash cut short.
// If Create never finished, the error is an fs.ErrNotExist.
func Open(o Options) (*Workspace, error) {
	r, err := openRun(o)
	if err != nil {
		return nil, err
	}
	if !slices.Equal(o.Hide, r.state.Setup.Hide) {
		return nil, ErrHideChanged
	}
	if o.InPlace != r.opts.InPlace {
		return nil, errors.New("a run cannot change between working in place and in a copy: start a new run")
	}
	w := newWorkspace(r)
	ctx := context.Background()
	if err = w.makeFolders(); err == nil && o.InPlace {
		_, err = w.survey(ctx)
	}
	if err == nil && w.state.Rollback != nil {
		err = w.rollBack(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, w.endWatch(), r.forest.Close())
	}
	return w, nil
}

// Home returns the folder to mount as the agent's home.
func (w *Workspace) Home() string { return w.path(homeTree) }

// Upper returns the folder to mount as the upper layer over the image.
func (w *Workspace) Upper() string { return w.path(upperTree) }

// UpperWork returns the work folder for that overlay. No snapshot holds it.
func (w *Workspace) UpperWork() string { return w.path(upperTree + "-work") }

// Pin keeps the snapshots with these ids from being thinned, in place of those pinned before.
func (w *Workspace) Pin(ids ...string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	next := w.state
	next.Pinned = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(ids))), func(id string) bool { return id == "" })
	if slices.Equal(next.Pinned, w.state.Pinned) {
		return nil
	}
	return w.save(next)
}

// Last returns the latest snapshot.
func (w *Workspace) Last() Snapshot {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.state.Snapshot
}

// Snapshot saves the present and returns once it is on disk. If nothing changed, it returns the last snapshot.
func (w *Workspace) Snapshot(ctx context.Context, l Label) (s Snapshot, changed bool, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	before := w.state.Snapshot.ID
	if err := w.snapshot(ctx, l); err != nil {
		return Snapshot{}, false, err
	}
	return w.state.Snapshot, w.state.Snapshot.ID != before, nil
}

func (w *Workspace) snapshot(ctx context.Context, l Label) (err error) {
	next := w.state
	if next.Trees, err = w.scan(ctx); err != nil || maps.Equal(next.Trees, w.state.Trees) {
		return err
	}
	return w.record(ctx, next, l)
}

func (w *Workspace) scan(ctx context.Context) (_ trees, err error) {
	if err := w.disarm(ctx); err != nil {
		return nil, err
	}
	now := trees{}
	for name, p := range w.parts {
		if now[name], err = p.folder.Scan(ctx, p.filter); err != nil {
			return nil, fmt.Errorf("take a snapshot: %w", err)
		}
	}
	if now[upperTree] == (store.ID{}) {
		delete(now, upperTree)
	}
	return now, nil
}

// record makes a snapshot of next's trees, which are in the store, and moves on to next.
func (w *Workspace) record(ctx context.Context, next state, l Label) error {
	now := time.Now()
	commit, err := w.commit(ctx, next.Trees, l, now)
	if err != nil {
		return fmt.Errorf("commit a snapshot: %w", err)
	}
	// A half-restored folder is worth saving, but has no place on the person's branch.
	if w.opts.OnBranch && next.Rollback == nil && next.Trees[workTree] != w.state.Trees[workTree] {
		if err := w.commitInPlace(ctx, next.Trees, commit, l); err != nil {
			return fmt.Errorf("commit in %s: %w", w.opts.Project, err)
		}
	}
	id := store.Sum(fmt.Append(nil, commit, next.Trees, now.UnixNano()))
	id[0] = (0xa+id[6]%6)<<4 | id[0]&0xf // a letter first, so that no id reads as a step
	next.Snapshot = Snapshot{hex.EncodeToString(id[:6]), l.Step, commit, now.UTC(), render.Cut(l.Message, 2000)}
	if err := w.publishStep(commit); err != nil {
		return err
	}
	return w.save(next)
}

// save moves on to next, once all that it names is on disk.
func (w *Workspace) save(next state) error {
	if err := errors.Join(w.forest.Flush(), w.origin.save(w.path(originFile))); err != nil {
		return err
	}
	next.Format = format
	if err := appendLine(w.path(journalFile), next); err != nil {
		return fmt.Errorf("list a snapshot: %w", err)
	}
	w.state = next
	return nil
}

// Close saves what makes the next start quick, and releases the store.
func (w *Workspace) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	err := errors.Join(w.endWatch(), w.project.SaveCache())
	for _, p := range w.parts {
		err = errors.Join(err, p.folder.SaveCache())
	}
	return errors.Join(err, w.forest.Close())
}
