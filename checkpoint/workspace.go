package checkpoint

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"sbx/checkpoint/store"
	"sbx/checkpoint/tree"
	"sbx/internal/config"
	"sbx/internal/render"
)

// A Workspace is a run's open checkpoints. Its user holds the run's lock. It is safe for
// concurrent use: each call waits for the one before.
type Workspace struct {
	mu turn
	*run
	parts  map[string]part // by the name of their tree
	masked []string        // in place: paths that the agent does not see, sorted; a folder ends in a slash

	processes atomic.Pointer[string] // what Watch was given
	snapshots int                    // calls of Snapshot
	syncs     int                    // calls of Sync
	unwatched []string               // the project's ignored folders, which come in once they are environments
	closed    bool

	// In place only.
	marks      *tree.Folder // the project, as far as it shows repositories
	guarded    []string     // paths that the agent sees read-only
	trusted    []string     // the person's own repositories, as findRepositories names them
	watchful   bool         // any other repository is disarmed
	metNew     bool         // by the last DisarmArmed
	disarmed   []string
	personsGit []heldGit // each .git that has been masked, held so that no other can get its inode
	claim      *os.File  // locked, so that no other run works in the folder
}

// A turn is one call's use of a workspace, during which nothing is collected from the store.
type turn struct {
	calls sync.Mutex
	w     *Workspace
}

func (t *turn) Lock() {
	t.calls.Lock()
	w := t.w
	w.forest.Hold()
	// Since the last turn, all but what the state names may have been collected.
	w.project.Rely(w.state.Lineage.Seen)
	for name, p := range w.parts {
		p.folder.Rely(w.state.Trees[name])
	}
}

func (t *turn) Unlock() {
	t.w.forest.Release()
	t.calls.Unlock()
}

// A part is a folder that snapshots cover.
type part struct {
	folder *tree.Folder
	filter tree.Filter
}

func newWorkspace(r *run) *Workspace {
	w := &Workspace{run: r, parts: map[string]part{}}
	w.mu.w = w
	private := func(name string, filter tree.Filter) {
		w.parts[name] = part{r.forest.Folder(r.path(name), r.path(name+".stat"), tree.Private), filter}
	}
	private(homeTree, without(".cache", ".npm"))
	w.parts[upperTree] = part{folder: r.forest.Folder(w.Upper(), r.path(upperTree+".stat"), tree.Layer)}
	if r.opts.InPlace {
		private(gitTree, nil)
		w.marks = r.forest.Folder(r.opts.Project, os.DevNull, tree.Disposable)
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
	w := newWorkspace(r)
	w.mu.Lock()
	defer w.mu.Unlock()
	if !config.ServesFor(r.state.Setup.Hide, o.Hide) {
		return nil, ErrHideChanged
	}
	if o.InPlace != r.opts.InPlace {
		return nil, errors.New("a run cannot change between working in place and in a copy: start a new run")
	}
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
	w.mu.calls.Lock()
	defer w.mu.calls.Unlock()
	return w.state.Snapshot
}

// Fingerprint is the same whenever the files that git keeps are. It is empty until a snapshot has been taken since Open.
func (w *Workspace) Fingerprint() string {
	w.mu.calls.Lock()
	defer w.mu.calls.Unlock()
	return w.lastTree
}

// Watch names the proc file system of the container that writes the folders, which lets Snapshot look only at
// what has changed. Its processes must run on this kernel. While it cannot be read, every snapshot is a full walk.
func (w *Workspace) Watch(proc string) { w.processes.Store(&proc) }

// WalkNext makes the next snapshot a full walk.
func (w *Workspace) WalkNext() {
	w.mu.calls.Lock()
	defer w.mu.calls.Unlock()
	w.distrust()
}

func (w *Workspace) distrust() {
	for _, p := range w.parts {
		p.folder.Distrust()
	}
	if w.watchful {
		w.marks.Distrust()
	}
}

// Snapshot saves the present and returns once it is on disk. If nothing changed, it returns the last snapshot.
// If it is saved but the store cannot be brought within its quota, there is both a snapshot and an error.
func (w *Workspace) Snapshot(ctx context.Context, l Label) (s Snapshot, changed bool, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	// A single command is not worth setting watches for.
	if w.snapshots++; w.snapshots > 1 && w.processes.Load() != nil {
		for _, p := range w.parts {
			p.folder.Watch()
		}
		if w.watchful {
			w.marks.Watch()
		}
	}
	// For good: set anew at each snapshot, it would start a collection each time.
	if w.snapshots == 2 && w.parts[workTree].folder.Files() > manyFiles {
		spareMemory()
	}
	before := w.state.Snapshot.ID
	if err := w.saveChanges(ctx, l); err != nil {
		return Snapshot{}, false, err
	}
	if w.state.Snapshot.ID == before {
		return w.state.Snapshot, false, nil
	}
	return w.state.Snapshot, true, w.keepQuota(ctx)
}

// manyFiles is where what is known of each file becomes most of the heap.
const manyFiles = 20_000

// spareMemory keeps such a heap from doubling between collections, until the result is called.
func spareMemory() (stop func()) {
	usual := debug.SetGCPercent(25)
	return func() { debug.SetGCPercent(usual) }
}

// snapshot saves the present by a full walk.
func (w *Workspace) snapshot(ctx context.Context, l Label) error {
	w.distrust()
	return w.saveChanges(ctx, l)
}

func (w *Workspace) saveChanges(ctx context.Context, l Label) (err error) {
	next := w.state
	if next.Trees, err = w.scan(ctx); err != nil || maps.Equal(next.Trees, w.state.Trees) {
		return err
	}
	return w.record(ctx, next, l)
}

// scan stores the folders as they are now. After a checkout it is a full walk.
func (w *Workspace) scan(ctx context.Context) (trees, error) {
	if err := w.disarm(ctx); err != nil {
		return nil, err
	}
	writers := sync.OnceValue(func() *tree.Writers {
		if proc := w.processes.Load(); proc != nil {
			return tree.FindWriters(*proc)
		}
		return nil
	})
	for _, p := range w.parts {
		if _, err := p.folder.Update(ctx, p.filter, writers); err != nil {
			return nil, fmt.Errorf("take a snapshot: %w", err)
		}
	}
	return w.checkedOut(), nil
}

// checkedOut returns the folders' trees as of the last scan or checkout.
func (w *Workspace) checkedOut() trees {
	now := trees{}
	for name, p := range w.parts {
		now[name] = p.folder.Tree()
	}
	if now[upperTree] == (store.ID{}) {
		delete(now, upperTree)
	}
	return now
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
	if err := w.save(next); err != nil {
		return err
	}
	_ = w.mergeStepPacks(ctx) // the snapshot is whole without, and the next one tries again
	return nil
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
	w.closed = true
	err := errors.Join(w.endWatch(), w.project.Close())
	for _, p := range w.parts {
		err = errors.Join(err, p.folder.Close())
	}
	return errors.Join(err, w.forest.Close())
}
