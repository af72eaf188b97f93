package runner

import (
	"errors"
	"slices"

	"sbx/internal/durable"
	"sbx/internal/render"
)

// rewindsFile lists the person's restores. The worker keeps its progress in memory, so a restore cannot edit that.
const rewindsFile = "rewinds.json"

// errUnpassed ends an assignment, because a milestone before it is to be done again.
var errUnpassed = errors.New("the work of a milestone was undone")

// A rewind is the step at which the person restored, and the step that they returned to.
type rewind struct {
	At int `json:"at"`
	To int `json:"to"`
}

// A pass is the step at which a milestone passed, and the last step of the work that was judged.
type pass struct {
	At   int `json:"at"`
	Work int `json:"work"`
}

func (p *progress) pass(milestone string, work, at int) {
	if p.PassedOn == nil {
		p.PassedOn = map[string]pass{}
	}
	p.Milestones, p.PassedOn[milestone] = append(p.Milestones, milestone), pass{at, work}
}

func (r *Run) rewinds() ([]rewind, error) { return durable.ReadOrZero[[]rewind](r.path(rewindsFile)) }

func (s *supervisor) noteRewind(done Restored) error {
	all, err := s.rewinds()
	if s.Task == "" || err != nil {
		return err
	}
	return durable.WriteJSON(s.path(rewindsFile), append(all, rewind{done.After.Step, done.To.Step}))
}

// undoneMilestones returns those that passed on work which the person has since taken back, wholly or in part.
func (r *Run) undoneMilestones(p progress) ([]string, error) {
	if len(p.Milestones) == 0 {
		return nil, nil
	}
	all, err := r.rewinds()
	return slices.DeleteFunc(slices.Clone(p.Milestones), func(name string) bool {
		passed := p.PassedOn[name]
		return !slices.ContainsFunc(all, func(back rewind) bool { return back.At > passed.At && back.To < passed.Work })
	}), err
}

// dropUndoneMilestones returns errUnpassed if there were any.
func (t *task) dropUndoneMilestones() error {
	p := &t.progress
	undone, err := t.undoneMilestones(*p)
	if len(undone) == 0 || err != nil {
		return err
	}
	p.Milestones = slices.DeleteFunc(p.Milestones, func(name string) bool { return slices.Contains(undone, name) })
	p.Reviewed, p.Pursuit = "", pursuit{}
	t.note("the work of %s was undone, so that must pass its review again", render.Some(undone))
	if err := t.saveProgress(); err != nil {
		return err
	}
	return errUnpassed
}
