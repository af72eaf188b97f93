package runner

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sbx/checkpoint"
	"sbx/internal/config"
	"sbx/internal/record"
	"sbx/internal/render"
	"sbx/runner/gates"
	"sbx/runner/plan"
	"sbx/runner/step"
)

// An assignment is one piece of work, to be handed back as a whole once it passes its gates.
type assignment struct {
	id                string // the same after a resume, which then goes on with its rounds
	text, subject     string // for the worker, and for the commit
	role              gates.Role
	skill, shortSkill string
	bounds            gates.Bounds
	validate          []string // commands that must pass after the check
	serves            []string // ids of the ledger; with none, the worker names them
	milestone         string   // if set, a reviewer must find that the run's work meets the criteria
	criteria          string
	fixtures          []string // that its model must have passed
	pages             []handout
	gates             func(*hearing) []gateFunc // if set, in place of the usual ones
	overtaken         func() error              // if set, returns errRestoring once a restore has made it the wrong work
	branch            string                    // if it has one of its own
	harness           plan.Harness
	trouble           plan.State // what its last claim came to, if that was more than a failed gate
	// last makes its end the run's: a pass finishes the run, and work that fails stays in the workspace.
	last bool
}

// An upshot is how the pursuit of an assignment ended. Work that did not pass has been taken back.
type upshot struct {
	record.Outcome
	reason string // why it did not pass
}

// A pursuit is how far an assignment has come. It is saved after every turn.
type pursuit struct {
	ID        string   `json:"id"`
	Subject   string   `json:"subject,omitempty"`
	Base      string   `json:"base"`             // the snapshot from which every route starts
	Rounds    int      `json:"rounds,omitempty"` // that have failed on this route
	Abandoned []string `json:"abandoned,omitempty"`
	Discarded []string `json:"discarded,omitempty"` // paths whose changes were out of bounds
	Build     building `json:"build,omitzero"`
}

// errTurnOver ends a worker's turn, and not the run.
var errTurnOver = errors.New("the supervisor needs the workspace")

// A deadEnd ends a route.
type deadEnd struct{ reason, brief string }

func (d *deadEnd) Error() string { return d.reason }

// pursue has the worker take an assignment through rounds and routes. An error ends the run; after a
// resume, pursuing the same id goes on where that left off. Under `task` supervision it first waits for the person.
func (t *task) pursue(a assignment) (upshot, error) {
	if err := t.awaitNextTask(); err != nil {
		return upshot{}, err
	}
	if t.progress.Pursuit.ID != a.id {
		t.progress.Pursuit = pursuit{ID: a.id, Subject: a.subject, Base: t.workspace.Last().ID}
		if err := t.saveProgress(); err != nil { // for those who watch
			return upshot{}, err
		}
	}
	t.assignment, t.outcome, t.watch, t.buildKnown = a, nil, gates.Watch{}, false
	if err := t.pin(); err != nil {
		return upshot{}, err
	}
	for _, p := range a.pages {
		if _, err := t.window.Page(p.name).Update(func(string) string { return p.text }); err != nil {
			return upshot{}, err
		}
	}
	back, err := t.playAs(cmp.Or(a.role, gates.Builder), a.fixtures...)
	if err != nil {
		return upshot{}, err
	}
	defer back()
	for t.outcome == nil {
		if err := t.advance(); err != nil {
			return upshot{}, err
		}
	}
	return *t.outcome, nil
}

// pin keeps the snapshots that the supervisor may go back to, or compare with.
func (t *task) pin() error {
	ids := []string{t.progress.Pursuit.Base, t.progress.Pursuit.Build.Green, t.progress.Reviewed, t.progress.Passed}
	return t.workspace.Pin(slices.DeleteFunc(ids, func(id string) bool { return id == "" })...)
}

// takeTurn has the worker take one step or more, and deals with what ended its turn.
func (t *task) takeTurn() error {
	mode, err := t.supervision()
	if err != nil {
		return err
	}
	w, isAgent := t.worker.(*agentWorker)
	if isAgent && w.terminal != nil { // the person is there, and steers
		return w.advance()
	}
	if t.byHand = t.byHand || mode == config.ByHand; t.byHand {
		err = t.workByHand()
	} else if isAgent && t.waitsFor(anAction) {
		err = t.answerAgent()
	} else if err = t.learnBuild(); err == nil {
		err = t.worker.advance()
	}
	if broken, is := errors.AsType[*brokenBuild](err); is {
		return t.revertBuild(broken)
	}
	if end, is := errors.AsType[*deadEnd](err); is {
		return t.leaveRoute(end)
	}
	if errors.Is(err, errTurnOver) {
		return nil
	}
	return err
}

// routes is one for a plain task, whose work the person would rather see than have taken back.
func (t *task) routes() int {
	if t.flags.NewPlan == nil && (t.briefed || t.assignment.id != plainTask) {
		return cmp.Or(t.settings.Gates.Routes, 3)
	}
	return cmp.Or(t.settings.Gates.Routes, 1)
}

// leaveRoute takes the route's work back, and starts another if one is left.
func (t *task) leaveRoute(end *deadEnd) error {
	p := &t.progress.Pursuit
	advice := []string{"The gates stay as they are. Find the cause, and take a different route."}
	if len(p.Abandoned)+1 < t.routes() {
		found, err := t.research(end)
		if advice = append(advice, found...); err != nil {
			return err
		}
	}
	p.Abandoned, p.Rounds, t.watch = append(p.Abandoned, end.brief), 0, gates.Watch{}
	tried := len(p.Abandoned)
	exhausted := tried >= t.routes()
	if !exhausted || !t.assignment.last {
		why := fmt.Sprintf("route %d of %d is given up, because %s", tried, t.routes(), end.brief)
		if err := t.revert("route", p.Base, why, advice...); err != nil {
			return err
		}
		p.Build, t.buildKnown = building{}, false
	}
	if !exhausted {
		return nil
	}
	p.Abandoned = nil // a resume tries afresh
	failed := upshot{Outcome: record.Outcome{Routes: tried}, reason: end.reason}
	if tried > 1 {
		failed.reason = fmt.Sprintf("%d routes were tried, and on the last %s", tried, end.reason)
	}
	if err := t.settle(failed); err != nil || !t.assignment.last {
		return err
	}
	return &Ending{State: GateFailed, Reason: failed.reason}
}

// revert returns the workspace to a snapshot, and tells the worker why.
func (t *task) revert(cause, to, why string, advice ...string) (err error) {
	advice = append([]string{"Why: " + why}, advice...)
	if err := t.setApart(t.currentStep() + 1); err != nil {
		return err
	}
	present := t.workspace.Last().ID
	persons, err := t.workspace.PersonsPaths(to)
	if err != nil {
		return err
	}
	if t.inPlace() && cause == "route" {
		err = t.discardAll(persons, advice)
	} else if _, err = t.restore(checkpoint.Back{To: to, Spare: persons}, "The supervisor", advice...); err == nil {
		err = t.bringIn() // the restore also took out the person's later changes
	}
	if err != nil {
		return err
	}
	if t.InPlace {
		defer t.say("if you changed a file during those steps, `sbx restore %s PATH` brings it back", present)
	}
	return t.report(record.Entry{Kind: record.KindRevert, Revert: &record.Revert{Cause: cause, To: to}}, "reverted: %s", why)
}

// discardAll takes back the pending work alone. In place, an old snapshot lacks what the person has done between supervisors.
func (t *task) discardAll(spare, advice []string) error {
	t.workMu.Lock()
	defer t.workMu.Unlock()
	edits, err := t.pendingEdits(t.keepsRootPages())
	if err != nil {
		return err
	}
	t.progress.remember(step.Past{Result: "The supervisor took back your changes, whatever STATE.md says.\n" + strings.Join(advice, "\n")})
	edits = slices.DeleteFunc(edits, func(e checkpoint.Edit) bool { return slices.Contains(spare, e.Path) })
	return t.discardEdits(gates.Paths(edits, gates.Any), "Take back a route")
}

// settle records how the assignment ended.
func (t *task) settle(o upshot) error {
	o.ID, o.Milestone = t.assignment.id, t.assignment.milestone
	t.outcome, o.Result = &o, string(plan.Done)
	text := o.ID + " passed its gates"
	if !o.Passed {
		o.Result = string(cmp.Or(t.assignment.trouble, plan.Failed))
		text = render.Cut(o.ID+" did not pass: "+o.reason, 2000)
	}
	if o.Passed || !t.assignment.last {
		t.progress.Pursuit = pursuit{}
	}
	_, err := t.record.Append(record.Entry{Kind: record.KindTask, Text: text, Outcome: &o.Outcome})
	return err
}

// report says something, and keeps it in the record as the text of entry.
func (s *supervisor) report(entry record.Entry, format string, args ...any) error {
	entry.Text = render.Cut(fmt.Sprintf(format, args...), 2000)
	s.console.Say(entry.Text)
	_, err := s.record.Append(entry)
	return err
}

// finish decides whether a claim counts. The error ends the turn, or the run, once the step is recorded.
func (t *task) finish(past *step.Past) (failed bool, err error) {
	// What is judged is what is handed back, so nothing may write behind the snapshot.
	if err := t.sweep(t.ctx); err != nil {
		return true, cmp.Or(t.interrupted(), err)
	}
	if unseen, err := t.hasUnseenOverride(); err != nil || unseen {
		past.Result = "not done: the person has overridden a choice meanwhile, so apply that first"
		return true, err
	}
	p := &t.progress.Pursuit
	j := t.newHearing(past.Number, past.Action.Summary)
	v, err := j.run()
	if p.Discarded = j.discarded; err != nil {
		return true, err
	}
	if v.passed {
		past.Result = "done"
		return false, t.accept(j)
	}
	past.Result = "not done: " + v.describe() + "\nThe gates ran on a copy of the project without what you wrote in ignored paths, and your background processes were ended."
	past.Output, past.File = v.output, v.file
	if t.byHand {
		return true, &Ending{State: GateFailed, Reason: v.explain(), Waits: true}
	}
	if p.Rounds++; p.Rounds < gates.Rounds {
		return true, nil
	}
	return true, &deadEnd{
		reason: fmt.Sprintf("the model said %s that it was done, but %s", render.Count(p.Rounds, "time"), v.explain()),
		brief:  render.Line(fmt.Sprintf("%s (the worker said: %s)", v.describe(), render.Line(j.claim.Summary, 200)), 600),
	}
}

// accept takes note of work that has passed and been handed back.
func (t *task) accept(j *hearing) error {
	a, routes := t.assignment, len(t.progress.Pursuit.Abandoned)+1
	for _, milestone := range append(j.claimed, a.milestone) {
		if milestone != "" {
			t.progress.pass(milestone, t.workspace.Last().Step, j.number)
			t.progress.Reviewed = j.judged
		}
	}
	t.progress.Passed, t.progress.Waiting, t.progress.TestsRun, t.progress.Taken = j.judged, nil, j.ran, cmp.Or(a.milestone, t.progress.Taken)
	t.progress.Recount, t.progress.CheckFailed = false, false
	t.summary, t.remarks = j.claim.Summary, append(t.remarks, j.remarks...)
	passed := record.Outcome{Passed: true, Routes: routes, Commit: j.commit, Serves: j.serves, Verified: j.verified}
	if err := cmp.Or(t.markApplied(), t.settle(upshot{Outcome: passed})); err != nil {
		return err
	}
	if err := t.pin(); err != nil {
		return err
	}
	if a.last {
		return t.finishRun(j.verified)
	}
	t.progress.Recent, t.progress.Waiting = nil, &awaited{For: nextTask}
	past := step.Past{Result: fmt.Sprintf("%s has passed its gates and is handed back. The task above is the next one.", a.id)}
	t.progress.remember(past)
	return errTurnOver
}

// finishRun returns the ending of a run whose last assignment has passed these gates.
func (t *task) finishRun(verified []string) error {
	t.Finished = true
	ending := t.done()
	if t.settings.Check == "" && len(verified) > 0 {
		ending.Reason = "there is no check; what was verified: " + strings.Join(verified, "; ")
	}
	return cmp.Or(t.save(), error(ending.noting(t.remarks)))
}

// noting adds what keeps a pass from being a clean one.
func (e *Ending) noting(remarks []string) *Ending {
	e.Reason = strings.Join(append([]string{e.Reason}, remarks...), "; ")
	return e
}
