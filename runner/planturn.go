package runner

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"sbx/internal/paths"
	"sbx/internal/render"
	"sbx/runner/gates"
	"sbx/runner/plan"
	"sbx/runner/window"
)

// The ids of the assignments that are no task of the plan.
const (
	firstTurn   = "the first turn"
	smokeRepair = "the repair"
)

// An attempt is an assignment from a plan.
type attempt struct {
	assignment
	task    *plan.Task // nil for the first turn and a repair
	label   string     // ends the name of its own branch
	reviews func(*hearing, review) (ruling, error)
}

func (r *planRun) newAttempt(id, subject, label, orders string) *attempt {
	a := &attempt{label: label, reviews: r.review, assignment: assignment{
		id: id, subject: render.Line(subject, 70), text: orders, role: cmp.Or(r.flags.Role, gates.Builder), skill: r.skill, shortSkill: r.shortSkill,
	}}
	a.gates = func(j *hearing) []gateFunc { return r.newPlanHearing(a, j).gates() }
	if r.Task != wholePlan {
		a.text += "\n# What the whole plan is for\n" + r.Task + "\n"
	}
	if r.plan != nil {
		a.bounds = r.plan.Bounds(plan.Task{}, nil)
	}
	if r.beside.Smoke != "" {
		a.validate = []string{r.beside.Smoke}
	}
	return a
}

// missing lists the files that a first turn is to write.
func (r *planRun) missing() []string {
	if r.plan == nil {
		return append([]string{r.file()}, r.beside.Missing...)
	}
	return r.beside.Missing
}

func (r *planRun) firstTurn() (*attempt, error) {
	for _, file := range slices.Concat(plan.Files(), r.missing()) {
		kept, err := r.workspace.PassedFile(file, plan.MaxFile)
		if kept == nil && err == nil && !r.inPlace() && paths.Exists(filepath.Join(r.Project.Path, file)) {
			return nil, fmt.Errorf("%s is ignored, hidden or a link, so the run cannot keep it: make it a plain file that git can track", file)
		}
	}
	if r.plan == nil && r.Task == wholePlan {
		return nil, plan.ErrNone
	}
	a := r.newAttempt(firstTurn, "Prepare the feature list", "first-turn", plan.FirstOrders(r.file(), r.beside, r.missing()))
	a.role = ""
	for _, file := range r.missing() {
		a.bounds.Allowed = append(a.bounds.Allowed, "/"+file)
	}
	return a, nil
}

func (r *planRun) repair(failure string) *attempt {
	r.state.Brief = failure
	return r.newAttempt(smokeRepair, "Repair the project", fmt.Sprint("repair-", r.currentStep()), plan.RepairOrders(failure))
}

func (r *planRun) attemptAt(t plan.Task) *attempt {
	label := slug(t.ID, "task")
	if label != strings.ToLower(t.ID) { // so that no two share a branch
		label += "-" + strconv.Itoa(r.plan.Number(t.ID))
	}
	a := r.newAttempt(t.ID, t.ID+": "+t.Name(), label, r.plan.Orders(t))
	a.task, a.harness, a.bounds, a.validate = &t, r.plan.Harness, r.plan.Bounds(t, r.facts.Documents), append(a.validate, t.Commands()...)
	if file := "/" + plan.CatalogFile; len(r.state.Undone) > 0 && r.plan.IsCatalog() { // the restore changed it, and the hearing writes it anew
		a.bounds.Allowed = append(slices.Clone(a.bounds.Allowed), file)
		a.bounds.Forbidden = slices.DeleteFunc(a.bounds.Forbidden, func(pattern string) bool { return pattern == file })
	}
	a.text += a.harness.Tells(plan.Implementer)
	if a.criteria = r.plan.Milestone(t); a.criteria != "" {
		a.milestone = t.Phase
	}
	return a
}

// brief readies an attempt: the end of the log, and the scoper's words.
func (r *planRun) brief(a *attempt) error {
	if r.progress.Pursuit.ID != a.id {
		r.say("%s", strings.TrimPrefix(r.count()+"; next is "+a.subject, "; "))
	}
	if r.beside.Progress != "" {
		end, err := plan.LogEnd(r.workspace.PassedFile, r.beside.Progress)
		if a.text += end; err != nil {
			return err
		}
	}
	if _, scoped := a.harness.Role(plan.Scoper); scoped && !r.byHand {
		if err := r.scope(a); err != nil {
			return err
		}
		a.text += "\n# The scoper's brief, which cannot widen the task\n" + r.state.Brief
	}
	return r.keep()
}

func (r *planRun) count() string {
	if r.plan == nil {
		return ""
	}
	return r.state.Status.Count()
}

func (r *planRun) scope(a *attempt) error {
	if r.state.Brief != "" && r.progress.Pursuit.ID == a.id {
		return nil
	}
	r.workMu.Lock()
	defer r.workMu.Unlock()
	r.assignment = a.assignment
	r.say("a scoper looks at %s", a.id)
	words, err := r.consult(gates.Researcher, a.harness.ScopeOrders(*a.task), nil)
	if err != nil {
		return err
	}
	r.state.Brief = render.Text(render.Cut(words, 4000))
	return r.window.Append(filepath.Join(window.VerdictsFolder, "scope-"+a.label+".md"), fmt.Sprintf("# Brief for %s\n\n%s\n", a.id, r.state.Brief))
}

// commitInside commits the passed work in the agent's own repository, which a hand-back leaves alone. That is a
// courtesy to the worker, on which nothing rests, so the exit status does not matter.
func (r *planRun) commitInside() error {
	if r.state.Uncommitted == "" || r.progress.Pursuit.ID != "" {
		return nil
	}
	const git = "git -c core.hooksPath=/dev/null -c commit.gpgsign=false "
	_, err := r.script(agent, "commit", git+"add -A && "+git+"commit -qm "+render.Shell(r.state.Uncommitted), "commit")
	r.state.Uncommitted = ""
	r.workMu.Lock()
	defer r.workMu.Unlock()
	if err := errors.Join(err, r.snapshot(r.currentStep(), "Commit the work that passed"), r.keep()); err != nil {
		return err
	}
	if pending, err := r.pendingEdits(r.keepsRootPages()); len(pending) > 0 || err != nil {
		return err
	}
	return r.recordGate("clean", r.currentStep(), verdict{passed: true, command: "sbx diff", result: "nothing but the work that passed"})
}
