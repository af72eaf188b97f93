package runner

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sbx/internal/config"
	"sbx/internal/durable"
	"sbx/internal/program"
	"sbx/internal/record"
	"sbx/internal/render"
	"sbx/runner/plan"
)

// wholePlan is the task of a run on a plan that was given no words of its own.
const wholePlan = "Work through the plan"

// ErrPlanNotApproved means that no task of a catalogue is active.
var ErrPlanNotApproved = errors.New(plan.NotApproved)

// OnPlan completes a job on the project's plan. With no task it goes on with a run that follows the plan, so that nothing is done twice.
func (p *Project) OnPlan(job Job) (Job, error) {
	r, err := p.Run(job.Name)
	if job.Name == "" && r != nil && !r.Flags.Plan {
		runs, _ := p.Runs() // one that cannot be read could not be resumed
		if runs = slices.DeleteFunc(runs, func(r *Run) bool { return !r.Flags.Plan }); len(runs) > 0 {
			r = last(runs)
		}
	}
	switch {
	case err != nil && !isMissing(err):
		return job, err
	case job.Task == "" && r != nil && r.Flags.Plan:
		job.Name = r.Name
		return job, nil
	case job.FollowUp != "":
		return job, errors.New("that run follows no plan: leave out --plan or --continue")
	}
	switch own, err := p.ReadPlan(); {
	case errors.Is(err, plan.ErrNone) && job.Task != "":
	case err != nil:
		return job, err
	case own.Status(own.Facts).Unapproved:
		return job, ErrPlanNotApproved
	}
	job.Task = cmp.Or(job.Task, wholePlan)
	return job, nil
}

// A planRun is a task that takes its assignments from a plan, as that stands in the work that has passed.
type planRun struct {
	*task
	state   plan.Progress
	plan    *plan.Plan // nil until a first turn has written it
	beside  plan.Companions
	facts   plan.Facts
	undone  plan.Marks // that the person took back
	checked bool       // this supervisor has looked for regressions that came from outside
}

// pursueJob returns why the run ends.
func (t *task) pursueJob(job Job) error {
	if t.flags.NewPlan != nil {
		return t.followChain()
	}
	if !t.flags.Plan {
		return t.pursueTask()
	}
	state, err := t.loadPlanState()
	if err != nil {
		return err
	}
	if state.Stuck = nil; state.Halted {
		state.Aside, state.Halted = nil, false
	}
	r := &planRun{task: t, state: state}
	if err := r.read(); err != nil {
		return err
	}
	if job.FollowUp != "" && r.plan != nil && r.state.Status.Complete() {
		return errors.New("the plan has nothing left to which that could apply: add to the plan, or start a task with `sbx up \"TASK\"`")
	}
	r.restack()
	for err == nil || errors.Is(err, errRestoring) || errors.Is(err, errUnpassed) {
		err = r.takeNext()
	}
	if r.plan != nil && !strings.HasPrefix(err.Error(), r.count()) {
		r.say("%s", r.state.Status.Outlook())
	}
	return cmp.Or(r.leaveFiles(), t.saveProgress(), err)
}

// between keeps the person's restores away from what the supervisor does between two assignments.
func (t *task) between(do func() error) error {
	defer t.turns.take()()
	err := t.interrupted()
	if err == nil {
		err = do()
	}
	if err != nil && isFault(err) {
		return cmp.Or(t.interrupted(), err)
	}
	return err
}

func (r *planRun) takeNext() error {
	var next *attempt
	err := r.between(func() (err error) {
		if next, err = r.choose(); next != nil {
			err = r.brief(next)
		}
		return err
	})
	if err != nil || next == nil {
		return err
	}
	next.overtaken = r.overtaken
	back := r.pickModel(next)
	o, err := r.pursue(next.assignment)
	back()
	if err != nil || o.Passed {
		return err
	}
	return r.between(func() error { return r.setAside(next, o) })
}

// read derives the plan's status afresh, and saves it for those who look.
func (r *planRun) read() (err error) {
	if r.undone, err = r.undoneMarks(); err != nil {
		return err
	}
	r.plan, err = plan.Load(r.workspace.PassedFile)
	if err != nil && !errors.Is(err, plan.ErrNone) {
		return err
	}
	if r.beside = (plan.Companions{}); r.plan == nil || !r.plan.IsCatalog() {
		if r.beside, err = plan.CompanionsOf(r.workspace.PassedFile, r.file()); err != nil {
			return err
		}
	}
	if r.plan == nil {
		return nil
	}
	r.state.TakeBack(r.plan, r.undone)
	if r.plan, err = r.plan.Without(r.undone); err != nil {
		return err
	}
	if r.facts, err = r.Project.planFacts(r.plan, r.workspace.PassedFile); err != nil {
		return err
	}
	r.facts = r.state.Derive(r.plan, r.facts, r.Name)
	return r.keep()
}

func (r *planRun) keep() error { return durable.WriteJSON(r.path(planStateFile), r.state) }

func (r *planRun) file() string {
	if r.plan == nil {
		return plan.RootList
	}
	return r.plan.File
}

// choose returns what to pursue next, or nil to be asked again.
func (r *planRun) choose() (*attempt, error) {
	if err := r.read(); err != nil {
		return nil, err
	}
	if err := r.followDelivery(); err != nil {
		return nil, err
	}
	if err := r.commitInside(); err != nil {
		return nil, err
	}
	if r.plan == nil || len(r.beside.Missing) > 0 {
		return r.firstTurn()
	}
	if r.state.Restored { // the pursuit's base is from before that
		r.progress.Pursuit, r.progress.Recent, r.state.Restored = pursuit{}, nil, false
		if err := cmp.Or(r.saveProgress(), r.keep()); err != nil {
			return nil, err
		}
	}
	if err := r.recordBlocked(); err != nil {
		return nil, err
	}
	status, current := r.state.Status, r.progress.Pursuit.ID
	switch {
	case status.Unapproved:
		return nil, &Ending{State: Waiting, Reason: program.Reword(plan.NotApproved + ". If you have, take the run's work with `sbx apply`, and make your edit again.")}
	case current == smokeRepair && !r.plan.IsCatalog():
		return r.repair(r.state.Brief), nil
	case slices.Contains(status.Ready, current):
		return r.attemptAt(*r.plan.Task(current)), nil
	case current != "":
		return nil, r.giveUp(status.Of(current).State, "it is no longer ready")
	case status.Gate != nil:
		return nil, r.awaitGate(*status.Gate)
	}
	if err := r.awaitPerson(); err != nil {
		return nil, err
	}
	if !r.plan.IsCatalog() && (status.Next != "" || !r.checked || len(r.toSurvey()) > 0) {
		if repair, flipped, err := r.lookBeforeTurn(); repair != nil || flipped || err != nil {
			return repair, err
		}
	}
	if status.Next == "" {
		return nil, r.ending()
	}
	return r.attemptAt(*r.plan.Task(status.Next)), nil
}

// awaitPerson holds the run after each task under `task` supervision, the last one too.
func (r *planRun) awaitPerson() error {
	status := r.state.Status
	if status.Next != "" {
		if err := r.awaitNextTask(); err != nil {
			return err
		}
		return r.checkFooting()
	}
	mode, err := r.supervision()
	if err != nil || mode != config.EachTask || !status.Complete() || !r.waitsFor(nextTask) {
		return err
	}
	if _, given := r.answered(nextTask); !given {
		return r.wait(awaited{For: nextTask}, status.Count()+", and the run ends when you say so")
	}
	r.progress.Waiting = nil
	r.tell(record.KindAnswer, "the person lets the run end")
	return nil
}

// recordBlocked gives each task that cannot be started an entry, once for each cause.
func (r *planRun) recordBlocked() error {
	news := r.state.NewlyBlocked()
	for _, at := range news {
		if err := r.recordStanding(at, at.String()); err != nil {
			return err
		}
	}
	if len(news) == 0 {
		return nil
	}
	return r.keep()
}

func (r *planRun) recordStanding(at plan.Standing, text string) error {
	return r.report(record.Entry{Kind: record.KindPlan, Standing: &record.Standing{ID: at.ID, State: string(at.State), Branch: at.Branch, Request: at.Request}}, "%s", text)
}

// awaitGate holds the run at the end of a phase until the person passes it.
func (r *planRun) awaitGate(phase plan.Phase) error {
	gate := awaited{For: "the gate of phase " + phase.ID}
	if _, given := r.answered(gate.For); !given {
		return r.wait(gate, r.state.Status.Count()+"; "+phase.Question())
	}
	r.progress.Waiting = nil
	r.tell(record.KindAnswer, "the person passes %s", gate.For)
	return r.Project.withClerk(r.ctx, func(clerk) error {
		approval, err := r.Project.planApproval()
		if err != nil {
			return err
		}
		approval.Pass(r.plan, phase.ID)
		return durable.WriteJSON(r.Project.stateDir(planApprovalFile), approval)
	})
}

// giveUp takes back the work of the pursuit that is under way.
func (r *planRun) giveUp(state plan.State, reason string) error {
	p, o := r.progress.Pursuit, upshot{reason: reason}
	r.assignment = assignment{id: p.ID, trouble: state}
	if err := r.revert("route", p.Base, p.ID+" is set aside: "+o.reason); err != nil {
		return err
	}
	o.Routes = len(p.Abandoned) + 1
	return cmp.Or(r.settle(o), r.saveProgress())
}

// setAside notes how an attempt ended short of a pass. The run goes on if it may take another task.
func (r *planRun) setAside(a *attempt, o upshot) error {
	at := plan.Standing{ID: a.id, State: cmp.Or(r.assignment.trouble, plan.Failed), Reason: render.Line(o.reason, 800), Step: r.currentStep()}
	if r.progress.Pursuit.ID != "" { // the worker gave up, so no route has ended
		if err := r.giveUp(at.State, at.String()); err != nil {
			return err
		}
	}
	if r.state.Midway && len(r.state.Undone) == 0 { // its base has work that never passed
		if err := r.discardAll(nil, nil); err != nil {
			return err
		}
	}
	r.progress.Recent = nil
	r.state.SetAside(at, a.task == nil || a.task.Regressed())
	r.note("%s", at)
	mode, err := r.supervision()
	if err := cmp.Or(err, r.read()); err != nil {
		return err
	}
	ending := &Ending{State: stateAfter(at.State), Reason: at.String()}
	if r.state.Halted { // nothing is built on a broken base
		return ending
	}
	if mode == config.EachTask && r.state.Status.Next != "" {
		r.progress.Waiting, ending.Waits = &awaited{For: nextTask}, true
		return ending
	}
	return nil
}

func stateAfter(outcome plan.State) State {
	return cmp.Or(map[plan.State]State{plan.Failed: GateFailed, plan.ToolFailure: Failed}[outcome], Waiting)
}

// ending says why the run ends when no task is ready.
func (r *planRun) ending() error {
	status := r.state.Status
	if status.Complete() {
		r.Finished, r.progress.Waiting = true, nil
		if len(status.Unchecked) > 0 {
			r.remarks = append(r.remarks, "no command has verified "+render.Some(status.Unchecked))
		}
		reason := render.Cut(strings.Join(append([]string{status.Count()}, r.remarks...), "; "), 2000)
		return cmp.Or(r.save(), error(&Ending{State: Done, Reason: reason, Verified: r.settings.Check}))
	}
	ending := &Ending{State: Waiting, Reason: status.Count() + ", and none of the rest is ready"}
	for i, at := range status.Blocked {
		if state := stateAfter(at.State); ending.State == Waiting || state == GateFailed {
			ending.State = state
		}
		if i < 10 {
			ending.Reason += fmt.Sprint("\n", at)
		}
	}
	r.state.Halted = true
	return cmp.Or(r.keep(), error(ending))
}
