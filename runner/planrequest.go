package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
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
	work := d.Work
	work.Branch, work.Commit, work.TakenBack = r.handed.Branch, r.handed.Commit, strings.Contains(r.undone[d.ID], d.Mark)
	if r.state.Own(work.Commit); d.Alone && work.Branch != "" && !work.TakenBack {
		if work, err = r.request(forge.Request{Work: work, Title: d.Title, Body: d.Body, Earlier: r.state.Handed}); err != nil {
			return err
		}
	}
	r.progress.Waiting = &awaited{For: nextTask}
	if err := r.saveProgress(); err != nil {
		return err
	}
	r.state.Delivered(work)
	return r.read()
}

// unmark takes out the marks for a hand-back that was cut short, which would pass for the worker's.
func (r *planRun) unmark(d plan.Delivery) error {
	back := checkpoint.Back{To: d.Unmarked, Paths: slices.Compact([]string{r.file(), d.In})}
	if r.workspace.CheckBack(back) != nil { // they were never written
		return nil //nolint:nilerr // so there is nothing to take out
	}
	_, err := r.restore(back, "The supervisor", "Your work is still there, and was not handed back: say again when it is done.")
	return err
}

// request leaves the description of a pull request, and opens that if a limit grants it.
func (r *planRun) request(request forge.Request) (forge.Work, error) {
	work, text := request.Work, request.Body
	if earlier := r.untaken(work.ID); len(earlier) > 0 {
		text = "Only the last commit is this task's. It builds on these, which your own branch lacked:\n\n" + plan.Quote(strings.Join(earlier, ", ")) + "\n" + text
	}
	file := filepath.Join(r.window.Path, requestsFolder, strings.TrimPrefix(work.Branch, "sbx/")+".md")
	if err := window.Place(r.Project.Path, map[string]string{file: "# " + request.Title + "\n\n" + text}); err != nil {
		return work, err
	}
	err := r.withForge(func(ctx context.Context, f forge.Forge, local forge.Local) (err error) {
		work, err = f.Open(ctx, local, request)
		return err
	})
	if err != nil {
		if why := r.interrupted(); why != nil {
			return work, why
		}
		at := r.state.Unrequested(work, err)
		r.progress.Waiting = &awaited{For: theForge}
		return work, cmp.Or(r.recordStanding(at, at.String()), r.read(), error(&Ending{
			State: stateAfter(at.State), Reason: at.String() + "\nThe next resume tries again, or finds one that you have opened. Its description is in " + file + ".",
		}))
	}
	news := fmt.Sprintf("%s awaits your review at %s", work.ID, work.Address)
	if work.Address == "" {
		news = fmt.Sprintf("%s is on the local branch %s, and its description in %s", work.ID, work.Branch, file)
	} else if work.Onto != "" {
		news += fmt.Sprintf(", as a request into %s, which is not merged yet", work.Onto)
	}
	return work, r.recordStanding(r.state.Requested(work, file), news)
}

// untaken returns the tasks but id that the run has done, and the person's files lack.
func (r *planRun) untaken(id string) []string {
	theirs, _ := plan.Load(r.workspace.PersonsFile) // with none, they have taken none
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.plan.MarksBeyond(theirs))), func(other string) bool { return other == id })
}

// checkFooting begins no task on work whose request the person has turned down. Whatever else is amiss shows when its own is opened.
func (r *planRun) checkFooting() error {
	mode, err := r.supervision()
	if err != nil || mode != config.EachTask || len(r.state.Handed) == 0 || !slices.Contains(r.untaken(""), last(r.state.Handed).ID) {
		return err
	}
	err = r.withForge(func(ctx context.Context, f forge.Forge, local forge.Local) error {
		return f.CheckFooting(ctx, local, r.state.Handed)
	})
	if !errors.Is(err, forge.ErrTurnedDown) {
		return nil
	}
	at := plan.Standing{ID: r.state.Status.Next, State: plan.OwnerAction, Reason: err.Error()}
	r.state.Stuck = &at
	return cmp.Or(r.recordStanding(at, at.String()), r.read(), r.wait(awaited{For: nextTask}, at.String()))
}

// restack follows up the requests that went into another's branch. One that fails is tried at the next resume.
func (r *planRun) restack() {
	for i, work := range r.state.Handed {
		if work.Onto == "" || i == 0 {
			continue
		}
		if err := r.withForge(func(ctx context.Context, f forge.Forge, local forge.Local) (err error) {
			r.state.Handed[i], err = f.Restack(ctx, local, work, r.state.Handed[i-1])
			return err
		}); err != nil {
			r.note("the request for %s may show the work before it too: %v", work.ID, err)
			return
		}
	}
}

// withForge does nothing when there is no forge to turn to.
func (r *planRun) withForge(use func(context.Context, forge.Forge, forge.Local) error) error {
	if r.settings.Mode == config.Offline {
		return nil
	}
	git, err := hostgit.Find(r.Project.Path)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(r.ctx, forgeTimeout)
	defer cancel()
	local := forge.Local{Git: git, Dir: r.Project.Path, Own: r.state.Commits}
	f, granted, err := local.Granted(ctx, r.settings.Network.Publish)
	if !granted || err != nil {
		return err
	}
	f.Transport, f.TokenFor = r.proxy.Transport(), r.proxy.PlaceholderFor
	return use(ctx, f, local)
}
