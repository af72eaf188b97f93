package runner

import (
	"cmp"
	"errors"
	"maps"

	"sbx/checkpoint"
	"sbx/internal/durable"
	"sbx/runner/plan"
)

// undoneFile holds the plan.Marks that a restore took back.
const undoneFile = "undone-tasks.json"

func (r *Run) undoneMarks() (plan.Marks, error) {
	return durable.ReadOrZero[plan.Marks](r.path(undoneFile))
}

// noteUndoneTasks follows a restore by the person. What was handed back stays so, and would else still count as done.
func (s *supervisor) noteUndoneTasks() error {
	if !s.Flags.Plan {
		return nil
	}
	passed, errPassed := plan.Load(s.workspace.PassedFile)
	restored, err := plan.Load(s.workspace.SavedFile)
	if errPassed != nil || err != nil && !errors.Is(err, plan.ErrNone) {
		return nil //nolint:nilerr // a plan that cannot be read says nothing of marks
	}
	state, err := s.loadPlanState()
	if err := errors.Join(err, durable.WriteJSON(s.path(undoneFile), passed.MarksBeyond(restored))); err != nil {
		return err
	}
	return (&planRun{task: &task{supervisor: s}, state: state}).read()
}

// overtaken returns errRestoring if a restore has changed which tasks are done since the plan was read.
func (r *planRun) overtaken() error {
	marks, err := r.undoneMarks()
	if err == nil && !maps.Equal(marks, r.undone) {
		return errRestoring
	}
	return err
}

// inheritPlan gives a new fork what the first run had of its plan, or of the chain that writes one, at the fork's snapshot.
func (s *supervisor) inheritPlan(first *Run, at checkpoint.Snapshot) error {
	chained, err := first.loadChainState()
	if chained.Ended != nil && !s.Flags.Plan && at.Step <= chained.EndedAt {
		s.Flags.NewPlan = chained.Ended
	}
	if err != nil || !s.Flags.Plan && s.Flags.NewPlan == nil {
		return err
	}
	if err := s.workspace.InheritPassed(first.checkpoints(), at.ID); err != nil {
		return err
	}
	if s.Flags.NewPlan != nil {
		return durable.WriteJSON(s.path(chainFile), chainState{Answered: chained.Answered, Proven: chained.Proven})
	}
	had, err := first.loadPlanState()
	if err != nil {
		return err
	}
	if d, last := had.Delivery, s.workspace.Finished(); d != nil { // its request may be still to come
		d.Branch, d.Commit = last.Branch, last.Commit
		had.Own(last.Commit)
		had.Delivered(d.Work)
	}
	r := &planRun{task: &task{supervisor: s}}
	if r.state, err = had.AsOf(at.Step, s.workspace.PassedFile); err != nil {
		return err
	}
	pending, err := s.pendingEdits(s.hasRootPages())
	if r.state.Midway = len(pending) > 0; !r.state.Midway {
		r.state.Uncommitted = "Work that passed before the fork"
	}
	if err := cmp.Or(err, r.read()); err != nil || !first.has(undoneFile) {
		return err
	}
	return s.noteUndoneTasks()
}
