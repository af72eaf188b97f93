package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"sbx/checkpoint/gitobj"
	"sbx/checkpoint/hostgit"
	"sbx/checkpoint/store"
	"sbx/checkpoint/tree"
	"sbx/internal/paths"
)

// adoptInPlace readies the person's folder to be the workspace.
func (w *Workspace) adoptInPlace(ctx context.Context, next *state) (Imported, error) {
	if err := w.claimFolder(); err != nil {
		return Imported{}, err
	}
	if _, err := w.inspect(ctx, ""); err != nil {
		return Imported{}, err
	}
	if top := w.origin.top(); w.opts.OnBranch && (!top.Exists() || top.Prefix != "" && len(top.Tracked) == 0) {
		git, err := w.git()
		if err != nil {
			return Imported{}, err
		}
		if err := git.InitFolder(ctx, w.opts.Project, "/"+agentDir+"/\n"); err != nil {
			return Imported{}, err
		}
		if _, err := w.inspect(ctx, ""); err != nil {
			return Imported{}, err
		}
	}
	hidden, err := w.survey(ctx)
	if err != nil {
		return Imported{}, err
	}
	for _, path := range w.masked {
		if dir := strings.TrimSuffix(strings.TrimSuffix(path, "/"), ".git"); strings.HasSuffix(dir, "/") {
			// Git is not asked about it, as an earlier run's agent may have made it.
			w.origin.Repos[dir] = &hostgit.Repo{GitDir: filepath.Join(w.opts.Project, path), Head: w.origin.top().Gitlinks[dir[:len(dir)-1]]}
		}
	}
	if err := w.prepareStepRepository(ctx); err != nil {
		return Imported{}, err
	}
	work := w.parts[workTree].folder
	next.Lineage.Seen = work.Tree()
	_, err = w.clone(ctx, "", work.Tree(), w.path(gitTree), func() error { return nil })
	return Imported{work.Files(), hidden}, err
}

// checkCommittable refuses a repository on whose branch steps cannot be committed.
func checkCommittable(top *hostgit.Repo) error {
	gitDir := filepath.Join(top.Folder, ".git")
	_, merging := os.Stat(filepath.Join(gitDir, "MERGE_HEAD"))
	switch {
	case top.Prefix != "":
		return fmt.Errorf("it is part of the repository at %s; start there", top.Top)
	case top.GitDir != gitDir || top.CommonDir != gitDir:
		return errors.New("its .git points elsewhere, as that of a linked worktree or a submodule does; use a clone")
	case top.Unmerged || merging == nil:
		return errors.New("a merge is unfinished; finish it")
	case top.Enabled("core.sparsecheckout") || top.Enabled("core.splitindex"):
		return errors.New("it has a sparse checkout or a split index; turn that off")
	}
	return nil
}

// checkMaskable refuses a repository that the agent could change in spite of the masks.
func checkMaskable(top *hostgit.Repo) error {
	gitDir := filepath.Join(top.Folder, ".git")
	if info, err := os.Lstat(gitDir); err == nil && info.Mode()&os.ModeSymlink != 0 {
		return errors.New("its .git is a link, which the agent could replace; put the real thing there")
	}
	for _, dir := range []string{top.GitDir, top.CommonDir} {
		if top.Exists() && paths.Within(dir, top.Folder) && !paths.Within(dir, gitDir) {
			return fmt.Errorf("git keeps its files in %s, where the agent could write them; move them out of the folder", dir)
		}
	}
	return nil
}

// survey finds what the agent must not see or write, and returns the part of it that Hide selects.
func (w *Workspace) survey(ctx context.Context) (hidden []string, err error) {
	if err := w.claimFolder(); err != nil {
		return nil, err
	}
	if _, err := w.inspect(ctx, ""); err != nil {
		return nil, err
	}
	if w.opts.OnBranch && w.state.Trees == nil {
		err = checkCommittable(w.origin.top())
	}
	if err := cmp.Or(err, checkMaskable(w.origin.top())); err != nil {
		return nil, fmt.Errorf("sbx cannot work in place in %s: %w, or let it work in a copy", w.opts.Project, err)
	}
	if hidden, err = w.findMasked(ctx); err != nil {
		return nil, err
	}
	if err := w.trustRepositories(ctx); err != nil {
		return nil, err
	}
	return hidden, w.findGuarded(ctx)
}

// Remask finds anew what Masks returns, after the person has moved some of it. The agent must not be running.
func (w *Workspace) Remask(ctx context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.distrust()
	defer w.distrust() // what is masked decides what a walk leaves out
	// First, since nothing is disarmed under a mask.
	if err := w.disarm(ctx); err != nil {
		return err
	}
	// The agent could make a repository where one of the person's has gone.
	if err := w.trust(slices.DeleteFunc(w.trusted, func(path string) bool { return !w.marks.Has(path) })); err != nil {
		return err
	}
	if _, err := w.findMasked(ctx); err != nil {
		return err
	}
	return w.findGuarded(ctx)
}

// findMasked walks the folder for what the agent must not see, and returns the part of it that Hide selects.
func (w *Workspace) findMasked(ctx context.Context) (hidden []string, err error) {
	var p findings
	// One of the person's that has moved is disarmed too.
	isAgents := func(gitDir string) bool { return isDisarmed(gitDir) && !w.isPersonsGit(gitDir) }
	var search func(dir string) tree.Filter
	search = func(dir string) tree.Filter {
		return inPlaceFilter(dir, search, func(e tree.Entry) bool {
			if !w.hide.Match(dir, e.Name, e.IsDir()) && (e.Name != ".git" || isAgents(filepath.Join(w.opts.Project, dir, e.Name))) {
				return false
			}
			return p.leaveOut(dir, e).Skip
		})
	}
	if _, err := w.parts[workTree].folder.Scan(ctx, search("")); err != nil {
		return nil, err
	}
	slices.Sort(p.leftOut)
	w.masked = slices.Compact(p.leftOut) // a Scan may begin again
	for _, path := range w.masked {
		if filepath.Base(path) != ".git" {
			hidden = append(hidden, path)
		} else {
			err = errors.Join(err, w.holdPersonsGit(filepath.Join(w.opts.Project, path)))
		}
	}
	return hidden, err
}

// unmasked keeps what the agent sees of the folder dir, and nothing that Hide selects.
func (w *Workspace) unmasked(dir string) tree.Filter {
	return inPlaceFilter(dir, w.unmasked, func(e tree.Entry) bool {
		return w.hide.Match(dir, e.Name, e.IsDir()) || e.Name == ".git" && (slices.Contains(w.masked, dir+".git/") || slices.Contains(w.masked, dir+".git"))
	})
}

func inPlaceFilter(dir string, inside func(dir string) tree.Filter, skip func(tree.Entry) bool) tree.Filter {
	return func(tree.Listing) (tree.Judge, error) {
		return func(e tree.Entry) tree.Verdict {
			if dir == "" && (e.Name == ".git" || e.Name == agentDir) || skip(e) {
				return tree.Verdict{Skip: true}
			}
			if e.IsDir() {
				return tree.Verdict{Inside: inside(dir + e.Name + "/")}
			}
			return tree.Verdict{}
		}, nil
	}
}

// Masks returns, in place, what to mount over paths of the project, in order. They are as found by Create, Open or Remask.
func (w *Workspace) Masks() []Mask {
	if !w.opts.InPlace {
		return nil
	}
	masks := map[string]Mask{".git": {Path: ".git", Source: w.path(gitTree)}}
	// A mount point cannot be renamed. Otherwise the agent could move a path from under its mask.
	pin := func(path, source string, readOnly bool) {
		masks[path] = Mask{path, source, readOnly}
		for dir := filepath.Dir(path); dir != "." && masks[dir].Path == ""; dir = filepath.Dir(dir) {
			masks[dir] = Mask{Path: dir, Source: filepath.Join(w.opts.Project, dir)}
		}
	}
	for _, path := range w.guarded {
		pin(path, filepath.Join(w.opts.Project, path), true)
	}
	for _, path := range w.masked {
		path = strings.TrimSuffix(path, "/")
		// A link has no content to hide, and a mount on it would land on its target.
		if info, err := os.Lstat(filepath.Join(w.opts.Project, path)); err == nil && info.Mode()&os.ModeSymlink != 0 {
			continue
		}
		pin(path, "", true)
	}
	// A mount below another must not undo it.
	for path, mask := range masks {
		for dir := filepath.Dir(path); dir != "."; dir = filepath.Dir(dir) {
			if above := masks[dir]; above.ReadOnly && above.Source == "" {
				delete(masks, path)
				break
			} else if above.ReadOnly {
				masks[path] = Mask{path, mask.Source, true}
			}
		}
	}
	// No folder can be mounted over the file that a linked worktree or a submodule has, so the agent's goes where that leads.
	if pointer := filepath.Join(w.opts.Project, ".git"); isFile(pointer) {
		target, _ := filepath.Rel(w.opts.Project, w.origin.top().GitDir) // both are absolute
		masks[".git"], masks[target] = Mask{".git", pointer, true}, Mask{Path: target, Source: w.path(gitTree)}
	}
	return slices.SortedFunc(maps.Values(masks), func(a, b Mask) int { return strings.Compare(a.Path, b.Path) })
}

func isFile(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().IsRegular()
}

// syncInPlace takes what has changed in the folder since the last snapshot for the person's, and so for no work of the run's.
// Protected paths are still judged as they were at the start.
func (w *Workspace) syncInPlace(ctx context.Context, l Label) (err error) {
	next := w.state
	if next.Trees, err = w.scan(ctx); err != nil {
		return err
	}
	changes, err := w.forest.Diff(w.state.Trees[workTree], next.Trees[workTree], nil)
	if err != nil {
		return err
	}
	for _, id := range []*store.ID{&next.Lineage.Base, &next.Lineage.Start, &next.Handed.Tree} {
		if *id, err = w.follow(ctx, *id, changes, next.Trees[workTree]); err != nil {
			return err
		}
	}
	if !maps.Equal(next.Trees, w.state.Trees) {
		if err := w.record(ctx, next, l); err != nil {
			return err
		}
	}
	next = w.state
	if next.Lineage.Head = w.origin.top().Head; next.Lineage == w.state.Lineage {
		return nil
	}
	if err := w.freshenAgentGit(ctx, &next); err != nil {
		return err
	}
	if maps.Equal(next.Trees, w.state.Trees) {
		return w.save(next)
	}
	return w.change(ctx, next, l)
}

// commitInPlace brings the folder's own branch and index up to a step commit, in all but the paths that sbx leaves alone.
func (w *Workspace) commitInPlace(ctx context.Context, t trees, step string, l Label) error {
	return w.publish(ctx, func(p *publisher) error {
		head, err := p.persons.Resolve(ctx, "HEAD")
		if err != nil {
			return err
		}
		files, err := p.stepFiles(head, step, t)
		if len(files) == 0 || err != nil {
			return err
		}
		commit, err := p.write(head, hostgit.Commit{Message: l.commitMessage(), Files: files})
		if err != nil {
			return err
		}
		// If the index is written and the branch is not, the next step commits these files too.
		if err := p.own.Stage(ctx, p.repo, files); err != nil {
			return err
		}
		return p.persons.Move(context.WithoutCancel(ctx), "HEAD", head, commit, "sbx: "+oneLine(l.Message))
	})
}

func (p *publisher) stepFiles(head, step string, t trees) (map[string]hostgit.File, error) {
	git, err := p.git()
	if err != nil {
		return nil, err
	}
	changed, err := git.Own(p.stepRepository()).Borrowing(p.repo).Changed(p.ctx, head, step)
	if err != nil {
		return nil, err
	}
	v, err := p.view(t[workTree], slices.Sorted(maps.Keys(changed)))
	if err != nil {
		return nil, err
	}
	committed := sync.OnceValues(func() (map[string]hostgit.File, error) { return p.own.Files(p.ctx, head) })
	files := map[string]hostgit.File{}
	for path, file := range changed {
		conversion, err := conversionAt(v, path)
		if err != nil {
			return nil, err
		}
		if counts, err := v.counts(path); err != nil {
			return nil, err
		} else if !counts || conversion == gitobj.Foreign || file.Mode == gitobj.ModeGitlink {
			continue
		}
		e, err := p.forest.Lookup(v.root, path)
		if err != nil {
			return nil, err
		}
		if files[path], err = p.entryBlob(e, p.sparing(path, conversion)); err != nil {
			return nil, err
		}
		// The step commit lacks a file that the branch took in before it came to be ignored.
		if !files[path].Same(file) {
			old, err := committed()
			if err != nil {
				return nil, err
			}
			if files[path].Same(old[path]) {
				delete(files, path)
			}
		}
	}
	return files, nil
}
