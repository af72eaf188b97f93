package runner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"sbx/checkpoint"
	"sbx/internal/config"
	"sbx/internal/render"
	"sbx/runner/forge"
	"sbx/runner/gates"
	"sbx/runner/picture"
	"sbx/runner/plan"
	"sbx/sandbox/command"
)

// A planHearing is the hearing of an attempt.
type planHearing struct {
	*hearing
	run     *planRun
	attempt *attempt

	files    plan.Pages // as they are to be handed back
	commands []string   // that show the task to be done
	holding  []string   // those of finished tasks that still pass
	broken   []plan.Breakage
}

func (r *planRun) newPlanHearing(a *attempt, j *hearing) *planHearing {
	j.reviewer, j.oneCommit, r.assignment.trouble = a.reviews, true, ""
	return &planHearing{hearing: j, run: r, attempt: a}
}

func (t *planHearing) gates() []gateFunc {
	if t.attempt.id == firstTurn { // there may be nothing yet to build or check
		return []gateFunc{t.blockedGate, t.firstTurnGate, t.markGate}
	}
	return []gateFunc{
		t.blockedGate, t.filesGate, t.traceGate, t.validationGate, t.newTestsGate, t.measureGate, t.proofGate,
		t.regressionGate, t.barGate, t.harnessGates, t.milestoneGate, t.markGate,
	}
}

// givenUp ends the turn of a worker that cannot finish.
type givenUp string

func (g givenUp) Error() string { return string(g) }
func (givenUp) Unwrap() error   { return errTurnOver }

func (t *planHearing) blockedGate() (verdict, error) {
	state, why := plan.Blockage(t.claim.Summary)
	if state == "" {
		return held, nil
	}
	t.run.assignment.trouble, t.run.outcome = state, &upshot{reason: why}
	return verdict{}, givenUp(why)
}

// filesGate takes back what the worker may not do to a list or its log. The other gates see the work without them.
func (t *planHearing) filesGate() (v verdict, err error) {
	var refused []string
	if t.files, refused, err = t.run.admitFiles(); err != nil {
		return v, err
	}
	if len(refused) > 0 {
		t.remarks = append(t.remarks, "changes to the plan were taken back: "+refused[0])
	}
	t.judged = t.workspace.Last().ID
	t.edits = slices.DeleteFunc(t.edits, func(e checkpoint.Edit) bool { return e.Path == t.run.file() || e.Path == t.run.beside.Progress })
	return held, nil
}

func (t *planHearing) firstTurnGate() (v verdict, err error) {
	saved := plan.Source(t.workspace.SavedFile)
	beside, err := plan.CompanionsOf(saved, t.run.file())
	if err == nil {
		t.files.Plan, err = plan.LoadFile(saved, t.run.file())
	}
	if err == nil {
		_, err = saved.Text(beside.Progress)
	}
	switch {
	case err != nil:
		return verdict{problem: err.Error()}, nil //nolint:nilerr // the worker wrote it, and can mend it
	case t.files.Plan == nil || len(beside.Missing) > 0:
		return verdict{problem: "write each of " + strings.Join(t.run.missing(), ", ")}, nil
	}
	if wrong := t.files.Plan.Unstarted(); t.run.plan == nil && len(wrong) > 0 {
		return verdict{problem: fmt.Sprintf("%v (%s in all)", wrong[0], render.Count(len(wrong), "finding"))}, nil
	}
	if t.files.Log, err = saved(beside.Progress, plan.MaxFile); err != nil {
		return v, err
	}
	t.verified = append(t.verified, beside.Smoke)
	return t.runAndRecord(gateCommand{"smoke test", beside.Smoke}, "smoke")
}

// runAndRecord runs a command as the gate of that name.
func (t *planHearing) runAndRecord(c gateCommand, name string) (verdict, error) {
	verdicts, err := t.runGate(fmt.Sprint(slug(name, "gate"), "-", t.number), nil, []gateCommand{c})
	if err != nil {
		return verdict{}, err
	}
	return last(verdicts), t.recordGate(name, t.number, last(verdicts))
}

func (t *planHearing) validationGate() (verdict, error) {
	if task := t.attempt.task; task != nil {
		if t.commands = task.Commands(); len(t.commands) == 0 {
			named := plan.NamedCommand(t.claim.Summary)
			if named == "" {
				return verdict{problem: "the summary names no command that verifies the feature: add the line `Verify: COMMAND`"}, nil
			}
			t.commands, t.assignment.validate = []string{named}, append(slices.Clone(t.assignment.validate), named)
		}
	}
	v, err := t.commandGates()
	if !v.passed && (v.what == "setup" || v.exit.Status == command.NotFound) && t.run.plan.IsCatalog() {
		t.run.assignment.trouble = plan.ToolFailure
	}
	return v, err
}

// proofGate is for features, whose commands a worker may have written. One that passes anyway proves nothing by itself.
func (t *planHearing) proofGate() (verdict, error) {
	task := t.attempt.task
	if task == nil || t.run.plan.IsCatalog() {
		return held, nil
	}
	// A build or a smoke test that fails without the change must not stand in for the command.
	var suite []gateCommand
	for _, c := range append(t.building(), gateCommand{"smoke test", t.run.beside.Smoke}) {
		suite = append(suite, gateCommand{c.what, "sh -c " + render.Shell(c.text) + " || true"})
	}
	for _, text := range t.commands {
		suite = append(suite, gateCommand{"validation", text})
	}
	verdicts, err := t.runGate(fmt.Sprint("proof-", t.number), t.tests().Split(t.edits).Code, suite)
	if err != nil {
		return verdict{}, err
	}
	v := last(verdicts)
	doubt := ""
	switch {
	case v.passed:
		doubt = "`" + v.command + "` also passes without the change"
	case v.cutShort():
		doubt = showsNothing(v)
	case v.what != "validation":
		doubt = "the " + v.what + " fails without the change, so the feature's command was not seen to"
	}
	v.passed, v.result = doubt == "", v.result+" without the change"
	if err := t.recordGate("proof", t.number, v); err != nil || v.passed {
		return v, err
	}
	return t.ask(task.ID, doubt,
		"Accept only if this feature works, as you have seen for yourself, and `"+last(t.commands)+"` would fail if it did not.\n\n# The feature\n"+task.Criteria())
}

// ask has a reviewer judge.
func (t *planHearing) ask(of, from, question string) (verdict, error) {
	v, by, err := t.submit(review{of: of, from: from, matters: t.tests().Has, question: question + t.assignment.harness.Tells(plan.Reviewer)})
	t.verified = append(t.verified, of+" accepted by "+by)
	return v, err
}

// regressionGate runs what showed the finished tasks to be done. A feature that fails flips back, but
// the repair of one may break no other, or two could take turns for ever.
func (t *planHearing) regressionGate() (v verdict, err error) {
	p, task := t.run.plan, t.attempt.task
	if p.IsCatalog() && !p.Harness.Regression {
		return held, nil
	}
	found, err := t.run.recheck(t.number, t.run.state.Found.Suites(p.Tasks), task != nil && p.IsLast(*task) || t.run.state.Status.Complete())
	if err != nil || !found.smoke.passed {
		return found.smoke, err
	}
	t.holding, t.broken = found.holding, t.run.state.Found.Broken(p.Tasks, found.why)
	if len(t.broken) == 0 || !p.IsCatalog() && (task == nil || !task.Regressed()) {
		return held, nil
	}
	v = found.failed[t.broken[0].Command]
	v.problem = fmt.Sprintf("the work breaks %s: %s", t.broken[0].ID, v.describe())
	return v, nil
}

// barGate keeps the bar where it was: the smoke test and the tests that were there must pass as they were, or a reviewer accept the change.
func (t *planHearing) barGate() (verdict, error) {
	if script := t.run.beside.Init; slices.Contains(gates.Paths(t.edits, gates.Any), script) {
		verdicts, err := t.runGate(fmt.Sprint("old-smoke-", t.number), []string{script}, append(t.building(), gateCommand{"smoke test", t.run.beside.Smoke}))
		if err != nil {
			return verdict{}, err
		}
		if v := last(verdicts); !v.passed {
			v, err = t.ask(script, "the pass needs the changes to "+script, fmt.Sprintf("As it was, the smoke test ends so:\n%s\n\n"+
				"Accept only if %s itself had to change, and still fails when the project is broken.", render.Cut(v.output, 1000), script))
			if err != nil || !v.passed {
				return v, err
			}
		}
	}
	// The task's own commands may well need a test that is new.
	t.assignment.validate = slices.Concat(t.assignment.validate, t.holding)
	if len(t.tests().With(t.launchers()...).Split(t.edits).Altered) == 0 {
		t.assignment.validate = nil
	}
	return t.oldTestsGate()
}

func (t *planHearing) harnessGates() (v verdict, err error) {
	h, task := t.assignment.harness, t.attempt.task
	for _, g := range h.Gates {
		if !g.Judges(t.edits) {
			continue
		}
		if g.Command != "" {
			t.verified = append(t.verified, g.Command)
			if v, err = t.runAndRecord(gateCommand{g.Name + " gate", g.Command}, picture.GateName(g.Name)); err != nil || !v.passed {
				return v, err
			}
		}
		if g.Review != "" {
			if v, err = t.ask(g.Name, "the "+g.Name+" gate applies", g.Review+"\n\n# The task\n"+task.Criteria()); err != nil || !v.passed {
				return v, err
			}
		}
	}
	if _, reviewed := h.Role(plan.Reviewer); !reviewed {
		return held, nil
	}
	return t.ask(task.ID, "the harness has each task reviewed", task.ReviewQuestion())
}

// markGate comes last. It writes the marks into the work, so that one hand-back holds both or neither.
func (t *planHearing) markGate() (v verdict, err error) {
	r, a, files := t.run, t.attempt, t.files
	d := plan.Delivery{
		Work:  forge.Work{ID: a.id, Mark: fmt.Sprintf("run %s, on snapshot %s", t.Name, t.judged), In: cmp.Or(r.beside.Progress, r.file())},
		Title: a.subject, Unmarked: t.judged,
		Body: plan.Account{
			Task: a.task, Changed: gates.Paths(t.edits, gates.Any), After: t.workspace.Finished().Commit,
			Verified: t.verified, Notes: slices.Concat(t.remarks, t.discarded), Summary: t.claim.Summary,
		}.String(),
	}
	written := slices.Concat(r.missing(), []string{d.In})
	if a.task != nil {
		if files.Plan, err = files.Plan.Pass(a.id, t.commands, d.Mark); err != nil {
			return v, err
		}
		written = append(written, r.file())
	}
	mode, err := r.supervision()
	if d.Alone, r.state.Delivery = mode == config.EachTask, &d; d.Alone {
		t.assignment.branch = t.Name + "-" + a.label
	}
	if err := cmp.Or(err, r.keep()); err != nil {
		return v, err
	}
	if err := r.writeFiles(files, t.broken, fmt.Sprintf("%s (%s)", a.subject, d.Mark), d.Body); err != nil {
		return v, err
	}
	edits, err := t.pendingEdits(false)
	if err != nil {
		return v, err
	}
	for _, file := range written {
		if !slices.ContainsFunc(edits, func(e checkpoint.Edit) bool { return e.Path == file && !e.Deleted && !e.Link }) {
			r.state.Delivery = nil
			return verdict{problem: file + " must stay a plain file that git does not ignore"}, cmp.Or(r.place(t.files), r.keep())
		}
	}
	t.judged = t.workspace.Last().ID
	return held, nil
}
