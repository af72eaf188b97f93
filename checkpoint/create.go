package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"sbx/checkpoint/gitobj"
	"sbx/checkpoint/hostgit"
	"sbx/checkpoint/store"
	"sbx/internal/durable"
	"sbx/internal/paths"
)

// Create imports the project and takes the first snapshot. Until it has
// succeeded Open refuses the run, and Create may be called again.
func Create(ctx context.Context, o Options, l Label) (*Workspace, Imported, error) {
	if err := o.check(); err != nil {
		return nil, Imported{}, err
	}
	defer spareMemory()()
	content, err := store.Create(o.Store)
	if err != nil {
		return nil, Imported{}, err
	}
	r := newRun(o, state{Setup: setup{InPlace: o.InPlace, Hide: o.Hide}}, content)
	r.origin.Repos = map[string]*hostgit.Repo{}
	if o.Inspected != nil {
		r.origin.Repos[""], r.origin.unsaved = o.Inspected, true
	}
	w := newWorkspace(r)
	w.mu.Lock()
	defer w.mu.Unlock()
	imported, err := w.create(ctx, l)
	if err != nil {
		return nil, Imported{}, errors.Join(err, w.endWatch(), content.Close())
	}
	return w, imported, nil
}

func (o Options) check() error {
	if _, err := hostgit.Find(o.Project); err != nil {
		return err
	}
	if home, err := filepath.EvalSymlinks(os.Getenv("HOME")); o.Project == "/" || err == nil && paths.Within(home, o.Project) {
		return fmt.Errorf("%s holds your whole home, keys included: run sbx in a project's own folder", o.Project)
	}
	for _, dir := range []string{o.Store, o.Dir} {
		if paths.Within(paths.WithoutLinks(dir), o.Project) {
			return fmt.Errorf("sbx's state (%s) would lie inside the project: set XDG_STATE_HOME to a folder outside %s", dir, o.Project)
		}
	}
	name := o.Name
	if name == "" || strings.Contains(name, "..") || strings.Contains(name, "@{") || strings.Trim(name, ".") != name || strings.HasSuffix(name, ".lock") ||
		strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || strings.ContainsRune("~^:?*[\\/\x7f", r) }) {
		return fmt.Errorf("%q cannot be part of a branch's name: use letters, digits and dashes", name)
	}
	if _, err := lastState(o.Dir); !errors.Is(err, fs.ErrNotExist) {
		return errors.Join(fmt.Errorf("a run named %q exists already: choose another name", name), err)
	}
	return nil
}

func (w *Workspace) create(ctx context.Context, l Label) (imported Imported, err error) {
	if err := w.makeFolders(); err != nil {
		return imported, err
	}
	if err := w.carryHome(ctx); err != nil {
		return imported, err
	}
	if fit := w.opts.FitUpper; fit != nil {
		if err := fit(w.Upper()); err != nil {
			return imported, err
		}
	}
	next := w.state
	bring := w.importCopy
	if w.opts.InPlace {
		bring = w.adoptInPlace
	}
	if imported, err = bring(ctx, &next); err != nil {
		return imported, err
	}
	next.Setup = w.state.Setup
	if next.Trees, err = w.scan(ctx); err != nil {
		return imported, err
	}
	seen := next.Lineage.Seen
	next.Lineage = lineage{Seen: seen, Base: seen, Start: seen, Head: w.origin.top().Head}
	next.Handed.Tree, next.Handed.Work, next.Handed.Finished = seen, next.Trees[workTree], true
	next.Handed.Sum = workSum(nil, next.Handed.AgentHead)
	return imported, errors.Join(w.begin(ctx, next, l), w.project.SaveCache())
}

// begin takes a run's first snapshot.
func (w *Workspace) begin(ctx context.Context, next state, l Label) error {
	if err := w.record(ctx, next, l); err != nil {
		return err
	}
	return errors.Join(durable.SyncDir(w.opts.Dir), durable.SyncDir(filepath.Dir(w.opts.Dir)))
}

// makeFolders makes the private folders. Those of an existing run it leaves missing, but for the layer's, which format 1 lacked.
func (w *Workspace) makeFolders() error {
	err := errors.Join(os.MkdirAll(w.opts.Dir, 0o700), os.MkdirAll(w.UpperWork(), 0o700))
	for name := range w.parts {
		if _, saved := w.state.Trees[name]; !saved && (name != workTree || !w.opts.InPlace) {
			err = errors.Join(err, os.MkdirAll(w.path(name), 0o755))
		}
	}
	return err
}

func (w *Workspace) carryHome(ctx context.Context) error {
	var earlier state
	if w.opts.HomeFrom != "" {
		var err error
		if earlier, err = lastState(w.opts.HomeFrom); err != nil {
			return fmt.Errorf("carry over the earlier run's home: %w", err)
		}
	}
	if seen := earlier.Lineage.Seen; seen != (store.ID{}) && !w.opts.InPlace {
		w.project.Inherit(filepath.Join(w.opts.HomeFrom, projectCache), seen)
	}
	if !w.opts.SameImage {
		delete(earlier.Trees, upperTree)
	}
	home, upper := w.parts[homeTree], w.parts[upperTree]
	return errors.Join(fill(ctx, home.folder, home.filter, earlier.Trees[homeTree]), fill(ctx, upper.folder, nil, earlier.Trees[upperTree]))
}

// importCopy fills the private workspace.
func (w *Workspace) importCopy(ctx context.Context, next *state) (_ Imported, err error) {
	if _, err := w.inspect(ctx, ""); err != nil {
		return Imported{}, fmt.Errorf("import the project: %w", err)
	}
	if err := w.prepareStepRepository(ctx); err != nil {
		return Imported{}, err
	}
	commit, err := w.newCommitter(ctx)
	if err != nil {
		return Imported{}, err
	}
	defer func() { err = commit.close(err) }()
	seen, leftOut, err := w.pick(ctx, nil, commit.addEarly)
	if err != nil {
		return Imported{}, fmt.Errorf("import the project: %w", err)
	}
	// Git copies the history meanwhile.
	packed := meanwhile("commit the project", func() error { return commit.packAhead(seen) })
	filled := meanwhile("import the project", func() error {
		work := w.parts[workTree]
		if _, err := work.folder.Scan(ctx, work.filter); err != nil {
			return err
		}
		return work.folder.Mirror(ctx, w.project)
	})
	defer func() { err = cmp.Or(err, filled(), packed()) }()
	next.Lineage.Seen = seen
	for dir, repo := range w.origin.Repos {
		if dir != "" && (!repo.Exists() || !w.project.Has(dir[:len(dir)-1])) {
			continue
		}
		head, err := w.clone(ctx, dir, seen, filepath.Join(w.path(workTree), dir, ".git"), filled)
		if err != nil {
			return Imported{}, err
		}
		if dir == "" {
			next.Handed.AgentHead = head
		}
	}
	return Imported{w.project.Files(), collapse(leftOut, w.project)}, nil
}

// meanwhile starts a job. Each call of the result waits for it, and has its error.
func meanwhile(what string, job func() error) func() error {
	wait := sync.OnceValue(func() error {
		if err := job(); err != nil {
			return fmt.Errorf("%s: %w", what, err)
		}
		return nil
	})
	go func() { _ = wait() }()
	return wait
}

// clone gives the agent a git folder at target for the person's repository at dir, once ready returns, and returns its HEAD.
func (w *Workspace) clone(ctx context.Context, dir string, files store.ID, target string, ready func() error) (head string, err error) {
	git, err := w.git()
	if err != nil {
		return "", err
	}
	c, err := w.cloneRules(dir, files)
	if err != nil {
		return "", err
	}
	err = w.withScratch(func(scratch string) error {
		gitDir := filepath.Join(scratch, "git")
		if head, err = git.Clone(ctx, w.origin.Repos[dir], gitDir, c); err != nil {
			return err
		}
		if err := ready(); err != nil {
			return err
		}
		return errors.Join(os.RemoveAll(target), os.Rename(gitDir, target))
	})
	return head, err
}

func (w *Workspace) cloneRules(dir string, files store.ID) (c hostgit.Clone, err error) {
	v, err := w.view(files, nil)
	if err != nil {
		return c, err
	}
	if dir == "" {
		for _, file := range w.origin.top().Ignores {
			c.Exclude = append(c.Exclude, file.Lowered()...)
		}
		c.Exclude = append(c.Exclude, "/"+agentDir)
	}
	if len(w.hide) > 0 {
		c.Hidden = func(path string) bool { return w.hide.Covers(dir+path, false) }
	}
	// The agent's git would take these for changed: it cannot see them, or lacks their filter.
	c.Frozen = func(path string, file hostgit.File) (bool, error) {
		folder, name, err := v.locate(dir + path)
		if folder == nil || file.Mode == gitobj.ModeGitlink {
			return folder == nil || w.opts.InPlace, err
		}
		return folder.conversion(name) >= gitobj.LFS, nil
	}
	return c, nil
}

// prepareStepRepository also gives it what the person's HEAD has at .agent, which snapshots leave out.
func (w *Workspace) prepareStepRepository(ctx context.Context) error {
	top := w.origin.top()
	w.state.Setup.GitFormat = top.Format
	if _, err := os.Stat(filepath.Join(w.stepRepository(), "HEAD")); err != nil {
		if err := errors.Join(top.Format.Init(w.stepRepository(), durable.WriteFile), durable.SyncDir(w.opts.Store)); err != nil {
			return err
		}
	}
	tracked := below(top.Tracked, agentDir+"/")
	if top.Head == "" || len(tracked) == 0 || slices.ContainsFunc(tracked, func(path string) bool { return w.hide.Covers(path, false) }) {
		return nil
	}
	git, err := w.git()
	if err != nil {
		return err
	}
	id, err := git.In(top).Resolve(ctx, top.Head+":"+top.Prefix+agentDir+"/")
	if id == "" {
		return err
	}
	w.state.Setup.AgentTree = id
	return git.Own(w.stepRepository()).CopyTree(ctx, top, id)
}
