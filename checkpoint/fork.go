package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/checkpoint/tree"
	"sbx/internal/config"
)

// Fork is Create for a run that starts from a snapshot of the run from, which may be
// running. The new run works in a copy, has that snapshot's files, home and upper layer, and has handed nothing back.
func Fork(ctx context.Context, o, from Options, id string, l Label) (*Workspace, error) {
	if err := o.check(); err != nil {
		return nil, err
	}
	r, err := openRun(from)
	if err != nil {
		return nil, err
	}
	private := r.state.Setup
	private.InPlace = false
	w := newWorkspace(newRun(o, state{Setup: private}, r.forest.Store))
	w.origin = origin{Repos: r.origin.Repos, unsaved: true}
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.fork(ctx, r, id, l); err != nil {
		return nil, errors.Join(err, w.forest.Close())
	}
	return w, nil
}

func (w *Workspace) fork(ctx context.Context, source *run, id string, l Label) error {
	if !config.ServesFor(w.state.Setup.Hide, w.opts.Hide) {
		return ErrHideChanged
	}
	at, err := source.find(id)
	if err != nil {
		return err
	}
	first, err := firstState(source.opts.Dir)
	if err != nil {
		return err
	}
	if source.opts.InPlace {
		if at, err = w.asCopy(ctx, at, source.state); err != nil {
			return err
		}
	}
	// The person's branch has the later steps too, so the fork's work must take them back.
	if source.opts.OnBranch {
		at.Lineage.Start, at.Lineage.Head = at.Lineage.Base, w.origin.top().Head
	}
	if err := w.makeFolders(); err != nil {
		return err
	}
	for name, p := range w.parts {
		if err := fill(ctx, p.folder, p.filter, at.Trees[name]); err != nil {
			return fmt.Errorf("fork %s: %w", at.Snapshot.ID, err)
		}
	}
	// What the person has taken in of the work so far is common ground for the new run too.
	if err := os.RemoveAll(w.path(deliveriesDir)); err != nil {
		return err
	}
	if err := os.CopyFS(w.path(deliveriesDir), os.DirFS(source.path(deliveriesDir))); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	next := state{Trees: w.checkedOut(), Lineage: at.Lineage, Setup: w.state.Setup}
	next.Handed = handed{Tree: at.Lineage.Start, AgentHead: first.Handed.AgentHead, Finished: true}
	next.Handed.Sum = workSum(nil, next.Handed.AgentHead)
	return w.begin(ctx, next, l)
}

// asCopy returns a state of a run in place as a private copy would have it. The folder holds that run's
// work up to its last state, which is therefore the common ground, and must not pass for the person's news.
func (w *Workspace) asCopy(ctx context.Context, at, last state) (state, error) {
	project, leftOut, err := w.scanProject(ctx, nil)
	if err != nil {
		return at, err
	}
	// What the person changed since is taken out of that ground, so that it does come in.
	persons, err := w.forest.Diff(last.Lineage.Start, at.Lineage.Start, nil)
	if err != nil {
		return at, err
	}
	base, err := w.follow(ctx, last.Trees[workTree], persons, at.Lineage.Start)
	if err != nil {
		return at, err
	}
	// A copy follows neither ignored files nor nested git folders, and must not take them for deleted.
	absent, err := w.forest.Diff(base, project, nil)
	if err != nil {
		return at, err
	}
	for _, c := range absent {
		if dir, _, inGit := strings.Cut(c.Path+"/", "/.git/"); inGit {
			leftOut = append(leftOut, dir+"/.git")
		}
	}
	ignored := map[string]tree.Entry{}
	for _, path := range leftOut {
		ignored[strings.TrimSuffix(path, "/")] = tree.Entry{}
	}
	if base, err = w.forest.Edit(base, ignored, base); err != nil {
		return at, err
	}
	at.Lineage.Seen, at.Lineage.Base = base, base
	work, err := w.forest.Edit(at.Trees[workTree], map[string]tree.Entry{".git": {Mode: unix.S_IFDIR | 0o755, ID: at.Trees[gitTree]}}, at.Trees[workTree])
	at.Trees = trees{workTree: work, homeTree: at.Trees[homeTree], upperTree: at.Trees[upperTree]}
	return at, err
}
