package runner

import (
	"fmt"
	"slices"
	"strings"

	"sbx/checkpoint"
	"sbx/internal/program"
	"sbx/internal/record"
	"sbx/internal/render"
	"sbx/runner/gates"
	"sbx/runner/trace"
	"sbx/runner/window"
)

type gateFunc = func() (verdict, error)

// A hearing puts the pending work through every gate that the project asks for.
type hearing struct {
	*supervisor
	assignment assignment
	number     int // of the step
	claim      gates.Claim
	pages      bool                                   // the supervisor keeps STATE.md and CHOICES.md at the root
	prepare    func() error                           // if set, called before the snapshot that is judged
	reviewer   func(*hearing, review) (ruling, error) // nil when no one can review
	ranBefore  int                                    // tests, by the check's own word
	recount    bool                                   // ranBefore cannot be relied on
	reached    []string                               // the milestones that have passed in this run

	ran         int
	acceptances []string // those of verified that a milestone's review gave
	claimed     []string // milestones that the work reaches, though its task does not name them
	judged      string   // the snapshot
	edits       []checkpoint.Edit
	discarded   []string
	verified    []string // what was run and held, for the commit
	remarks     []string // what keeps a pass from being a clean one
	serves      []string
	oneCommit   bool // the worker's own commits would not meet the gates
	commit      string
}

func (t *task) newHearing(number int, summary string) *hearing {
	return &hearing{
		supervisor: t.supervisor, assignment: t.assignment, number: number, claim: gates.ReadClaim(render.Text(render.Cut(summary, 4000))),
		pages: t.keepsRootPages(), prepare: func() error { return t.placePages(true) }, reviewer: t.review, discarded: t.progress.Pursuit.Discarded,
		ranBefore: t.progress.TestsRun, recount: t.progress.Recount, ran: t.progress.TestsRun, reached: t.progress.Milestones,
	}
}

// conclude judges the work of commands, for which there is no reviewer, and hands it back as finished if it passes.
func (s *supervisor) conclude() (_ verdict, remarks []string, _ error) {
	if owed, err := s.owedWork(); owed != "" || err != nil {
		return verdict{problem: program.Sprintf("%s has gates of its own to pass, so nothing is handed back as finished: `sbx up` goes on with it", owed)}, nil, err
	}
	j := &hearing{supervisor: s, number: s.currentStep(), pages: s.hasRootPages(), recount: true} // a command has no trial of the check
	v, err := j.run()
	return v, j.remarks, err
}

// owedWork names what the run's task has yet to pass, if that takes more than the check.
func (s *supervisor) owedWork() (string, error) {
	if s.Task == "" || s.Finished {
		return "", nil
	}
	p, err := s.loadProgress()
	_, milestones := s.milestonesLeft(s.Task, p)
	switch stages := p.stagesLeft(); {
	case s.Flags.Plan || s.Flags.NewPlan != nil:
		return "the plan", err
	case len(milestones) > 0:
		return "milestone " + milestones[0].ID, err
	case len(stages) > 0:
		return "the stage " + stages[0], err
	}
	return "", err
}

// run returns the first verdict against the work, or hands the work back as finished.
func (j *hearing) run() (v verdict, err error) {
	j.workMu.Lock()
	defer j.workMu.Unlock()
	if j.prepare != nil {
		if err := j.prepare(); err != nil {
			return v, err
		}
	}
	j.workspace.WalkNext()
	if err := j.snapshot(j.number, fmt.Sprintf("Step %d: done", j.number)); err != nil {
		return v, err
	}
	if err := j.keepInBounds(); err != nil {
		return v, err
	}
	j.judged = j.workspace.Last().ID
	all := []gateFunc{j.traceGate, j.commandGates, j.newTestsGate, j.measureGate, j.oldTestsGate, j.milestoneGate}
	if j.assignment.gates != nil {
		all = j.assignment.gates(j)
	}
	for _, gate := range all {
		if v, err = gate(); err != nil || !v.passed {
			v.reverted = j.discarded
			return v, err
		}
	}
	return v, j.deliver()
}

// pendingEdits leaves out the pages that the supervisor writes.
func (s *supervisor) pendingEdits(pages bool) ([]checkpoint.Edit, error) {
	pending, err := s.workspace.Pending()
	return slices.DeleteFunc(pending.Edits, func(e checkpoint.Edit) bool { return pages && slices.Contains(rootPages, e.Path) }), err
}

// boundsOf adds the protected paths to an assignment's own bounds.
func (s *supervisor) boundsOf(a assignment) gates.Bounds {
	forbidden := slices.Concat(a.bounds.Forbidden, s.settings.Protect)
	if briefing, err := s.workspace.PersonsFile(window.BriefingFile, MaxText); briefing != nil || err != nil {
		forbidden = append(forbidden, "/"+window.BriefingFile)
	}
	return gates.Bounds{Allowed: a.bounds.Allowed, Forbidden: forbidden}
}

// keepInBounds takes the changes to protected paths, and to those that the assignment does not allow, out of the workspace.
func (j *hearing) keepInBounds() (err error) {
	// Taking back a change to .gitignore can bring other files into view.
	for range 8 {
		if j.edits, err = j.pendingEdits(j.pages); err != nil {
			return err
		}
		outside := j.boundsOf(j.assignment).Outside(j.edits)
		if len(outside) == 0 {
			return nil
		}
		before := j.workspace.Last().ID
		if err := j.discardEdits(outside, "Take back changes that are out of bounds"); err != nil {
			return err
		}
		outside = outside[:min(len(outside), 100)]
		j.discarded = slices.Compact(slices.Sorted(slices.Values(slices.Concat(j.discarded, outside))))
		entry := record.Entry{Kind: record.KindRevert, Revert: &record.Revert{Cause: "paths", Paths: outside}}
		if err := j.report(entry, "took back the changes to these protected files, which snapshot %s still has: %s", before, render.Some(outside)); err != nil {
			return err
		}
	}
	return fmt.Errorf("changes to protected files keep coming into view: %s", render.Some(j.discarded))
}

// discardEdits takes the pending edits to paths out of the workspace. The caller holds workMu.
func (s *supervisor) discardEdits(paths []string, message string) error {
	if err := s.endContainer(agent); err != nil {
		return err
	}
	if err := s.workspace.Discard(s.ctx, paths, s.label(s.currentStep(), message)); err != nil {
		return err
	}
	s.unhanded = true
	return s.recordSnapshot(s.workspace.Last())
}

// suite is the commands that must pass, in order.
func (j *hearing) suite() []gateCommand {
	suite := append(j.building(), gateCommand{"check", j.settings.Check})
	for _, command := range j.assignment.validate {
		suite = append(suite, gateCommand{"validation", command})
	}
	return slices.DeleteFunc(suite, func(c gateCommand) bool { return c.text == "" })
}

func (j *hearing) commandGates() (verdict, error) {
	suite := j.suite()
	if len(suite) == 0 {
		return held, nil
	}
	j.say("running the %s: %s", suite[len(suite)-1].what, suite[len(suite)-1].text)
	verdicts, err := j.runGate(fmt.Sprint("check-", j.number), nil, suite)
	if err != nil {
		return verdict{}, err
	}
	j.ran = checksTally(verdicts).Ran
	for _, v := range verdicts {
		if err := j.recordGate(v.what, j.number, v); err != nil {
			return v, err
		}
		j.verified = append(j.verified, v.command)
	}
	return last(verdicts), nil
}

// deliver hands the work back, with the supervisor's own account of what it verified.
func (j *hearing) deliver() error {
	if len(j.discarded) > 0 {
		j.remarks = append(j.remarks, "changes to these protected files were taken back: "+render.Some(j.discarded))
	}
	handover := checkpoint.Handover{Finished: true, Branch: j.assignment.branch, Subject: j.assignment.subject, Body: j.claim.Summary, OneCommit: j.oneCommit || len(j.discarded) > 0}
	add := func(key string, values ...string) {
		for _, value := range values {
			handover.Trailers = append(handover.Trailers, key+": "+render.Line(value, 500))
		}
	}
	if len(j.serves) > 0 {
		add("Serves", strings.Join(j.serves, ", "))
	}
	if j.claim.Refactor {
		add("Refactor", "yes")
	}
	for _, what := range j.verified {
		// The model chooses some commands, and the names of a plan's gates.
		if !slices.Contains(j.acceptances, what) && trace.IsAcceptance("Verified: "+render.Line(what, 500)) {
			what = "as a gate, " + what
		}
		add("Verified", what)
	}
	add("Note", j.remarks...)
	earlier := j.handed.Commit
	j.baseline = ""
	if err := j.handBack(handover); err != nil {
		return err
	}
	if j.handed.Commit != earlier {
		j.commit = j.handed.Commit
	}
	return nil
}
