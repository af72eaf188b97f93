package runner

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"sbx/internal/render"
	"sbx/runner/gates"
	"sbx/runner/plan"
	"sbx/runner/step"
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
		if kept == nil && err == nil && !r.inPlace() && exists(filepath.Join(r.Project.Path, file)) {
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
		label += "-" + strconv.Itoa(1+slices.IndexFunc(r.plan.Tasks, func(other plan.Task) bool { return other.ID == t.ID }))
	}
	a := r.newAttempt(t.ID, t.ID+": "+t.Name(), label, r.plan.Orders(t))
	a.task, a.harness, a.bounds, a.validate = &t, r.plan.Harness, r.plan.Bounds(t, r.facts.Documents), append(a.validate, t.Commands()...)
	a.text += toldAs(a.harness, plan.Implementer)
	phase := r.plan.TasksOf(t.Phase)
	if a.harness.Boundaries && !slices.ContainsFunc(phase, func(other plan.Task) bool { return other.ID != t.ID && !other.Done && !other.Retired() }) {
		a.milestone = t.Phase
		for _, t := range slices.DeleteFunc(phase, plan.Task.Retired) {
			a.criteria += t.Criteria() + "\n"
		}
	}
	return a
}

// toldAs is what a harness tells one of its roles.
func toldAs(h plan.Harness, name string) string {
	role, _ := h.Role(name)
	if len(role.Tools) > 0 {
		role.Prompt += "\nUse only these tools: " + strings.Join(role.Tools, ", ") + "."
	}
	if role.Prompt == "" {
		return ""
	}
	return "\n" + strings.TrimSpace(role.Prompt) + "\n"
}

// lacksTool returns why the harness does not let the present role take an action, or "".
func (t *task) lacksTool(tool step.Tool) string {
	name := plan.Implementer
	if t.consulting != nil {
		name = map[gates.Role]string{gates.Researcher: plan.Scoper, gates.Reviewer: plan.Reviewer}[t.consulting.role]
	}
	if role, _ := t.assignment.harness.Role(name); !role.May(string(tool)) {
		return fmt.Sprintf("refused: the %s has only these tools: %s", name, strings.Join(role.Tools, ", "))
	}
	return ""
}

// brief readies an attempt: a clean tree, the end of the log, and the scoper's words.
func (r *planRun) brief(a *attempt) error {
	if r.progress.Pursuit.ID != a.id {
		r.say("%s", strings.TrimPrefix(r.count()+"; next is "+a.subject, "; "))
		if err := r.commitInside(); err != nil {
			return err
		}
	}
	if r.beside.Progress != "" {
		log, err := plan.Source(r.workspace.PassedFile).Text(r.beside.Progress)
		if err != nil {
			return err
		}
		if log != "" {
			a.text += fmt.Sprintf("\n# The end of %s, to which you may only add\n%s", r.beside.Progress, strings.ToValidUTF8(log[max(0, len(log)-1500):], ""))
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
	words, err := r.consult(gates.Researcher, fmt.Sprintf("Another will do the task below. Your summary is their brief: which files to change, what the documents require, "+
		"how to test it, and what to leave alone.\n%s\n%s\nDocuments: %s\nPaths that may change: %s\nWhere to stop: %s",
		toldAs(a.harness, plan.Scoper), a.task.Criteria(), strings.Join(a.task.Authority, " "), strings.Join(a.task.Allowed, " "), a.task.Stop), nil)
	if err != nil {
		return err
	}
	r.state.Brief = render.Text(render.Cut(words, 4000))
	return r.window.Append(filepath.Join(window.VerdictsFolder, "scope-"+a.label+".md"), fmt.Sprintf("# Brief for %s\n\n%s\n", a.id, r.state.Brief))
}

// commitInside commits the passed work in the agent's own repository, which a hand-back leaves alone. That is a
// courtesy to the worker, on which nothing rests, so the exit status does not matter.
func (r *planRun) commitInside() error {
	if r.state.Uncommitted == "" {
		return nil
	}
	const git = "git -c core.hooksPath=/dev/null -c commit.gpgsign=false "
	_, err := r.script(agent, "commit", git+"add -A && "+git+"commit -qm "+render.Shell(r.state.Uncommitted), "commit")
	r.state.Uncommitted = ""
	r.workMu.Lock()
	defer r.workMu.Unlock()
	return errors.Join(err, r.snapshot(r.currentStep(), "Commit the work that passed"))
}
