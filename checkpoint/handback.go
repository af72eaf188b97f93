package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sbx/checkpoint/hostgit"
	"sbx/checkpoint/store"
	"sbx/checkpoint/tree"
	"sbx/internal/program"
)

// handed is what the run has handed back.
type handed struct {
	// The last finished task: the workspace, with the person's later changes, the agent's HEAD, and where it went.
	Tree      store.ID `json:"tree"`
	AgentHead string   `json:"agent_head,omitempty"`
	Done      outcome  `json:"done,omitzero"`
	Head      string   `json:"head,omitempty"` // the person's commit that Done builds on

	WIP     outcome  `json:"wip,omitzero"`      // the unfinished work since then
	Pending string   `json:"pending,omitempty"` // a commit that a branch was about to be moved to
	Strays  []string `json:"strays,omitempty"`  // earlier such commits, at which a crash left a branch

	// The last call, so that one with nothing new can be answered at once.
	Work     store.ID `json:"work"`
	Sum      store.ID `json:"sum"`
	Finished bool     `json:"finished"`
}

// passedTrees returns the last finished task's workspace. In place, the index that says which ignored files count lies outside it.
func (s state) passedTrees() trees { return trees{workTree: s.Handed.Tree, gitTree: s.Trees[gitTree]} }

type outcome struct {
	Branch string `json:"branch,omitempty"`
	Commit string `json:"commit,omitempty"`
	Files  int    `json:"files,omitempty"`
	Note   string `json:"note,omitempty"`
}

func (h handed) result() Handed {
	if h.Finished {
		return Handed(h.Done)
	}
	return Handed(h.WIP)
}

// owns reports whether a branch is where sbx put it.
func (h handed) owns(b hostgit.Branch) bool {
	return !b.InUse && slices.Contains(append([]string{h.Done.Commit, h.WIP.Commit, h.Pending}, h.Strays...), b.Commit)
}

func workSum(changes []tree.Change, agentHead string) store.ID {
	text := []byte(agentHead)
	for _, c := range changes {
		text = fmt.Appendf(text, "%s\x00%o %s", c.Path, gitMode(c.New), c.New.ID)
	}
	return store.Sum(text)
}

// HandBack puts the work up to the last snapshot on the run's branch in the person's
// repository. With nothing new, it repeats its last answer and starts no process.
func (w *Workspace) HandBack(ctx context.Context, h Handover) (Handed, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	next := w.state
	settled := next.Handed.Finished || !h.Finished
	if w.opts.OnBranch || next.Handed.Work == next.Trees[workTree] && settled {
		return next.Handed.result(), nil
	}
	task, err := w.workSince(next.Handed.Tree, next.Trees)
	if err != nil {
		return Handed{}, err
	}
	gitDir, err := w.agentGit(next.Trees)
	if err != nil {
		return Handed{}, err
	}
	agentHead, err := w.headOf(gitDir)
	if err != nil {
		return Handed{}, err
	}
	sum := workSum(task.changes, agentHead)
	switch {
	case sum == next.Handed.Sum && settled:
	case !w.origin.top().Exists():
		files := outcome{Files: len(task.changes)}
		if next.Handed.Done, next.Handed.WIP, next.Handed.Finished, next.Handed.Sum = files, files, h.Finished, sum; h.Finished {
			next.Handed.Tree, next.Handed.Sum = task.to.root, workSum(nil, agentHead)
		}
	default:
		next.Handed.Sum = sum
		err = w.publish(ctx, func(p *publisher) error {
			return (&handing{w: w, p: p, handover: h, next: &next.Handed, agentGit: gitDir, agentHead: agentHead}).run(task)
		})
		if err != nil {
			return Handed{}, fmt.Errorf("hand back the work: %w", err)
		}
	}
	next.Handed.Work = next.Trees[workTree]
	return next.Handed.result(), w.save(next)
}

// A handing is one call of HandBack that has work for git.
type handing struct {
	w         *Workspace
	p         *publisher
	handover  Handover
	next      *handed
	agentGit  store.ID
	agentHead string
	objects   *hostgit.Objects        // the person's
	carried   map[string]hostgit.File // what the earlier tasks changed, if they go in the same commit as this one
}

func (h *handing) run(task work) error {
	branches, err := h.p.persons.Branches(h.p.ctx)
	if err != nil {
		return err
	}
	h.next.Strays = nil
	for _, b := range branches {
		if old := h.w.state.Handed; old.owns(b) && b.Commit != old.Done.Commit && b.Commit != old.WIP.Commit {
			h.next.Strays = append(h.next.Strays, b.Commit)
		}
	}
	if h.objects, err = h.p.own.Objects(h.p.ctx); err != nil {
		return err
	}
	defer h.objects.Close()
	parent, task, err := h.footing(branches, task)
	if err != nil {
		return err
	}
	result, err := h.commit(parent, task)
	if err != nil {
		return err
	}
	if result.Commit != "" {
		if err := h.moveBranch(branches, &result); err != nil {
			return err
		}
	}
	old := h.w.state.Handed
	if wip, exists := branches[old.WIP.Branch]; exists && old.owns(wip) && old.WIP.Branch != result.Branch {
		if err := h.p.persons.Move(h.p.ctx, "refs/heads/"+old.WIP.Branch, wip.Commit, "", ""); err != nil {
			return err
		}
	}

	h.next.Pending, h.next.WIP = "", outcome{}
	if h.next.Finished = h.handover.Finished || result == (outcome{}); !h.next.Finished {
		h.next.WIP = result
		return nil
	}
	if result.Commit != "" {
		h.next.Done, h.next.Head = result, h.w.state.Lineage.Head
	} else if result.Note != "" {
		h.next.Done.Note = result.Note
	}
	if h.handover.Finished {
		h.next.Tree, h.next.AgentHead, h.next.Sum = task.to.root, h.agentHead, workSum(nil, h.agentHead)
	}
	return nil
}

// footing returns the commit to build on, and the work that it lacks.
func (h *handing) footing(branches map[string]hostgit.Branch, task work) (string, work, error) {
	s := h.w.state
	done := s.Handed.Done
	if done.Commit == "" {
		return s.Lineage.Head, task, nil
	}
	if merged, err := h.w.headContains(h.p.ctx, s.Lineage.Head, done.Commit); merged || err != nil {
		return s.Lineage.Head, task, err
	}
	unpruned, err := h.p.persons.Resolve(h.p.ctx, done.Commit+"^{commit}")
	if err != nil {
		return "", task, err
	}
	goesOn, err := h.goesOn(branches, unpruned)
	if err != nil || goesOn && s.Handed.Head == s.Lineage.Head {
		return done.Commit, task, err
	}
	earlier, err := h.w.workSince(s.Lineage.Start, s.passedTrees())
	if err != nil {
		return "", task, err
	}
	d, err := h.p.newDraft(earlier, s.Lineage.Head, h.objects, false)
	if err != nil {
		return "", task, err
	}
	changed, err := h.doneChanges(unpruned)
	if err := errors.Join(err, d.carry(s.Lineage.Head, changed)); err != nil {
		return "", task, err
	}
	if len(d.final) == 0 { // HEAD has the earlier tasks in another form, as after a squash or a rebase
		return s.Lineage.Head, task, nil
	}
	// This task was done and checked on the person's newer commits, so the branch needs them.
	if goesOn {
		merge := hostgit.Commit{Message: commitMessage("Merge your newer commits with the earlier work", ""), Files: d.final, Merges: done.Commit}
		parent, err := d.write(s.Lineage.Head, []hostgit.Commit{merge}, Handover{})
		return parent, task, err
	}
	// The earlier tasks go on the new branch too, but not in the commit of a task that has a branch to itself.
	if h.handover.Branch != "" {
		parent, err := d.write(s.Lineage.Head, []hostgit.Commit{{Message: commitMessage("The earlier tasks, which the work builds on", ""), Files: d.final}}, Handover{})
		return parent, task, err
	}
	h.carried = changed
	task, err = h.w.workSince(s.Lineage.Start, s.Trees)
	return s.Lineage.Head, task, err
}

// doneChanges returns what the earlier tasks' commits changed up to done, but for the files that the person's commits have changed since.
func (h *handing) doneChanges(done string) (map[string]hostgit.File, error) {
	s := h.w.state
	if done == "" || s.Lineage.Head == "" {
		return nil, nil
	}
	changed, err := h.p.own.Changed(h.p.ctx, s.Handed.Head, done)
	if err != nil {
		return nil, err
	}
	persons, err := h.p.own.Changed(h.p.ctx, s.Handed.Head, s.Lineage.Head)
	for path := range persons {
		delete(changed, path)
	}
	return changed, err
}

// goesOn reports whether the earlier tasks' branch is still there, on history that the person still has.
func (h *handing) goesOn(branches map[string]hostgit.Branch, done string) (bool, error) {
	s := h.w.state
	if _, kept := branches[s.Handed.Done.Branch]; done == "" || !kept && h.handover.Branch == "" {
		return false, nil
	}
	if s.Handed.Head == "" || s.Handed.Head == s.Lineage.Head {
		return true, nil
	}
	return h.w.headContains(h.p.ctx, s.Lineage.Head, s.Handed.Head)
}

// maxUnfinished is the largest file that goes on a branch of unfinished work. That is written whenever
// a run stops, and git keeps each version for weeks.
const maxUnfinished = 4 << 20

// withoutLarge splits off the paths that the branch is spared.
func (h *handing) withoutLarge(w work) (_ work, large []string) {
	w.changes = slices.DeleteFunc(slices.Clone(w.changes), func(c tree.Change) bool {
		spared := !h.handover.Finished && c.New.Size > maxUnfinished
		if spared {
			large = append(large, c.Path)
		}
		return spared
	})
	return w, large
}

func (h *handing) commit(parent string, task work) (result outcome, err error) {
	task, large := h.withoutLarge(task)
	if len(large) > 0 {
		result.note("Unfinished work on files over 4 MiB is on no branch, to keep your repository small: %s. The snapshots have it.", listed(large))
	}
	d, err := h.p.newDraft(task, parent, h.objects, h.agentHead != h.w.state.Handed.AgentHead)
	if err != nil {
		return result, err
	}
	if err := d.carry(parent, h.carried); err != nil {
		return result, err
	}
	err = d.withReplay(h.agentGit, h.agentHead, func(commits []hostgit.Commit) (err error) {
		if h.handover.OneCommit || !h.handover.Finished && slices.ContainsFunc(commits, hasLarge) {
			commits = nil
		}
		result.Commit, err = d.write(parent, commits, h.handover)
		return err
	})
	result.Files = len(d.final)
	if len(d.beneath) > 0 {
		result.note("The work builds on your own changes to %s, so they are in a commit beneath it.", listed(slices.Sorted(maps.Keys(d.beneath))))
	}
	if h.w.opts.InPlace {
		if len(d.leftOff) > 0 {
			result.note("Changes to %s are in a nested repository or need a git filter, so only the folder has them.", listed(d.leftOff))
		}
		if len(d.undone) > 0 {
			result.note("The run threw away your uncommitted changes to %s. `sbx snapshots` and `sbx restore ID PATH…` bring them back.", listed(d.undone))
		}
		return result, err
	}
	if len(d.leftOff) > 0 {
		result.note("Changes to %s are in a nested repository or need a git filter, so no branch has them; `sbx apply` brings them.", listed(d.leftOff))
	}
	if len(d.undone) > 0 {
		result.note("The run threw away its copy of your uncommitted changes to %s. Yours are untouched, and `sbx apply` will not discard them.", listed(d.undone))
	}
	if err != nil || !h.handover.Finished {
		return result, err
	}
	ignored, err := task.ignored()
	if len(ignored) > 0 {
		result.note("The run also wrote %s, which git ignores: no gate saw that, and neither the branch nor `sbx apply` has it.", listed(ignored))
	}
	return result, err
}

func hasLarge(c hostgit.Commit) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(c.Files)), func(f hostgit.File) bool { return f.Content.Size > maxUnfinished })
}

// moveBranch points the first of the run's branch names that is not the person's at the result.
func (h *handing) moveBranch(branches map[string]hostgit.Branch, result *outcome) error {
	name := cmp.Or(h.handover.Branch, h.w.opts.Name)
	wanted := "sbx/" + name
	if _, inTheWay := branches["sbx"]; inTheWay {
		wanted = "sbx-" + name
	}
	if !h.handover.Finished {
		wanted += "-wip"
	}
	free := func(name string) bool {
		b, exists := branches[name]
		return exists && h.w.state.Handed.owns(b) || !exists && name != strings.TrimPrefix(h.p.repo.Branch, "refs/heads/")
	}
	result.Branch = wanted
	for n := 2; !free(result.Branch); n++ {
		result.Branch = fmt.Sprintf("%s.%d", wanted, n)
	}
	if result.Branch != wanted {
		result.note("The branch %s is checked out or has commits of yours, so sbx left it alone; the work is on %s.", wanted, result.Branch)
	}

	// Both notes come first, so that after a crash sbx knows the branch and its work for its own.
	all, err := h.w.workSince(h.w.state.Lineage.Base, h.w.state.Trees)
	if err != nil {
		return err
	}
	all, _ = h.withoutLarge(all)
	pending := h.w.state
	pending.Handed.Pending, pending.Handed.Strays = result.Commit, h.next.Strays
	if err := errors.Join(h.w.deliver(all, result.Commit), h.w.save(pending)); err != nil {
		return err
	}
	return h.p.persons.Move(context.WithoutCancel(h.p.ctx), "refs/heads/"+result.Branch, branches[result.Branch].Commit, result.Commit, "sbx: hand back")
}

func (o *outcome) note(format string, args ...any) {
	o.Note = strings.TrimSpace(o.Note + " " + program.Sprintf(format, args...))
}

// listed names the first few paths.
func listed(paths []string) string {
	const shown = 5
	text := oneLine(strings.Join(paths[:min(len(paths), shown)], ", "))
	if len(paths) > shown {
		text += fmt.Sprintf(" and %d more", len(paths)-shown)
	}
	return text
}
