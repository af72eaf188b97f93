package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sbx/checkpoint"
	"sbx/checkpoint/hostgit"
	"sbx/internal/config"
	"sbx/runner/forge"
	"sbx/runner/plan"
	"sbx/runner/window"
)

const (
	requestsFolder = "requests"
	forgeTimeout   = 15 * time.Minute
	// theForge is what a run waits for when its pull request could not be opened.
	theForge = "forge"
)

// A delivery is work that is about to be handed back. It is saved first, so that what must follow does, after a crash too.
type delivery struct {
	ID    string `json:"id"`
	Mark  string `json:"mark"`            // it has been handed back once this text
	In    string `json:"in"`              // is in this file of the work that passed
	Alone bool   `json:"alone,omitempty"` // it has a branch and a pull request of its own
	Title string `json:"title"`
	Body  string `json:"body"`

	Unmarked string `json:"unmarked"` // the snapshot of the work before its marks
}

// followDelivery does what follows a hand-back.
func (r *planRun) followDelivery() error {
	d := r.state.Delivery
	if d == nil {
		return nil
	}
	passed, err := plan.Source(r.workspace.PassedFile).Text(d.In)
	if err != nil {
		return err
	}
	if !strings.Contains(passed, d.Mark) {
		r.state.Delivery = nil
		return cmp.Or(r.unmark(*d), r.keep())
	}
	if r.progress.Pursuit.ID == d.ID { // the last supervisor died before it could take note
		r.note("%s had passed its gates, and was handed back", d.ID)
		r.progress.Pursuit, r.progress.Recent = pursuit{}, nil
	}
	r.given, r.handed = nil, r.workspace.Finished() // an answer was not to the question that comes now
	if r.noteCommit(); d.Alone {
		if err := r.request(*d); err != nil {
			return err
		}
	}
	r.progress.Waiting = &awaited{For: nextTask}
	if err := r.saveProgress(); err != nil {
		return err
	}
	r.state.Delivery, r.state.Brief, r.state.Uncommitted = nil, "", d.Title
	return r.read()
}

// noteCommit counts the last hand-back among those that a push may carry.
func (r *planRun) noteCommit() {
	if commit := r.workspace.Finished().Commit; commit != "" && !slices.Contains(r.state.Commits, commit) {
		r.state.Commits = append(r.state.Commits, commit)
	}
}

// untaken returns the tasks before id that the run has done, and the person's files lack.
func (r *planRun) untaken(id string) (ids []string) {
	theirs, _ := plan.Load(r.workspace.PersonsFile) // with none, they have taken none
	for _, t := range r.plan.Tasks {
		if taken := cmp.Or(theirs, &plan.Plan{}).Task(t.ID); t.Done && t.ID != id && (taken == nil || !taken.Done) {
			ids = append(ids, t.ID)
		}
	}
	return ids
}

// unmark takes out the marks for a hand-back that was cut short, which would pass for the worker's.
func (r *planRun) unmark(d delivery) error {
	back := checkpoint.Back{To: d.Unmarked, Paths: slices.Compact([]string{r.file(), d.In})}
	if r.workspace.CheckBack(back) != nil { // they were never written
		return nil //nolint:nilerr // so there is nothing to take out
	}
	_, err := r.restore(back, "The supervisor", "Your work is still there, and was not handed back: say again when it is done.")
	return err
}

// request leaves the description of a pull request, and opens that if a limit grants it.
func (r *planRun) request(d delivery) error {
	work := r.workspace.Finished()
	if work.Branch == "" {
		return nil
	}
	if earlier := r.untaken(d.ID); len(earlier) > 0 {
		d.Body = "Only the last commit is this task's. It builds on these, which may show here too:\n\n" + plan.Quote(strings.Join(earlier, ", ")) + "\n" + d.Body
	}
	file := filepath.Join(r.window.Path, requestsFolder, strings.TrimPrefix(work.Branch, "sbx/")+".md")
	if err := window.Place(r.Project.Path, map[string]string{file: "# " + d.Title + "\n\n" + d.Body}); err != nil {
		return err
	}
	address, err := r.openRequest(forge.Request{Branch: work.Branch, Commit: work.Commit, Title: d.Title, Body: d.Body})
	if err != nil {
		at := plan.Standing{ID: d.ID, State: plan.ToolFailure, Reason: fmt.Sprintf("it is done, on %s, but has no pull request: %v", work.Branch, err)}
		if _, refused := errors.AsType[forge.Refusal](err); refused {
			at.State = plan.OwnerAction
		}
		r.progress.Waiting, r.state.Status.Blocked = &awaited{For: theForge}, append(r.state.Status.Blocked, at)
		return cmp.Or(r.interrupted(), r.keep(), error(&Ending{
			State: stateAfter(at.State), Reason: at.String() + "\nThe next resume tries again, or finds one that you have opened. Its description is in " + file + ".",
		}))
	}
	if r.state.Requests == nil {
		r.state.Requests = map[string]plan.Standing{}
	}
	if r.state.Requests[d.ID] = (plan.Standing{Branch: work.Branch, Request: cmp.Or(address, file)}); address == "" {
		r.note("%s is on the local branch %s, and its description in %s", d.ID, work.Branch, file)
	} else {
		r.note("%s awaits your review at %s", d.ID, address)
	}
	return nil
}

// openRequest returns no address when there is no forge to turn to.
func (r *planRun) openRequest(request forge.Request) (address string, err error) {
	if r.settings.Mode == config.Offline {
		return "", nil
	}
	git, err := hostgit.Find(r.Project.Path)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(r.ctx, forgeTimeout)
	defer cancel()
	local := forge.Local{Git: git, Dir: r.Project.Path, Own: r.state.Commits}
	f, granted, err := local.Granted(ctx, r.settings.Network.Publish)
	if !granted || err != nil {
		return "", err
	}
	f.Transport, f.Token = r.proxy.Transport(), r.proxy.PlaceholderFor(f.APIHost())
	return f.Open(ctx, local, request)
}
