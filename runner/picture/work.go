package picture

import (
	"cmp"
	"maps"
	"slices"

	"sbx/internal/record"
)

// Work is how the run's changes stand with its gates.
type Work struct {
	Unjudged int    // the step of the first change since work last passed, if HasNew
	HasNew   bool   // there is such a change
	Rejected string // the gate that last failed a claim, unless work has passed or been taken back since

	format   int // of the lines that are being read
	commit   string
	ruledAt  *Step           // whose gates verdicts has
	verdicts map[string]bool // until the worker's next action ends
	failed   string          // the last of them to fail
}

// A Task is the end of one piece of work, with the verdicts that the record has on it.
type Task struct {
	record.Outcome
	Step         int
	Text         string
	Held, Failed []string // gates
}

// GateName returns the name under which to record a plan's own gate, which must not be one that judge reads apart.
func GateName(name string) string {
	if slices.Contains([]string{"trial", "regression", "clean", "old-tests", "proof"}, name) {
		return name + " gate"
	}
	return name
}

func (p *Picture) judge(e record.Entry, step *Step) {
	switch p.format = cmp.Or(e.Format, p.format); {
	case e.Snapshot != nil && e.Commit != p.commit:
		if p.commit != "" {
			if step.Changed = true; !p.HasNew {
				p.Unjudged, p.HasNew = e.Step, true
			}
		}
		p.commit = e.Commit
	case e.Gate != nil && (e.Name == "trial" || e.Name == "regression" && !e.Passed): // a feature that flips back fails no other
	case e.Gate != nil && e.Name == "clean": // the snapshot before it changed only the agent's repository
		p.HasNew = false
	case e.Gate != nil:
		if p.ruledAt != step {
			p.ruledAt, p.verdicts, p.failed = step, map[string]bool{}, ""
		}
		if p.verdicts[e.Name] = e.Passed; !e.Passed {
			p.failed = e.Name
		}
	case e.Review != nil && !e.Review.Accepted:
		p.failed = "the review of " + e.Review.Of
	case e.Review != nil && !e.Review.Milestone && (p.failed == "old-tests" || p.failed == "proof"): // which a reviewer may overrule
		delete(p.verdicts, p.failed)
		p.failed = ""
	case e.Action != nil && e.Role == "":
		if e.Tool == "done" && e.Failed {
			p.Rejected = cmp.Or(p.failed, p.Rejected)
		} else if e.Tool == "done" && p.format == 1 { // which has no line for a task
			p.conclude(record.Outcome{ID: "the task", Passed: true}, e)
		}
		p.forget()
	case e.Revert != nil && e.Revert.Cause == "route":
		p.HasNew, p.Rejected = false, ""
	case e.Outcome != nil:
		// A claim is recorded after its gates. Those of an earlier step are not about it.
		if p.ruledAt != nil && (p.ruledAt.Tool != "" || p.ruledAt.Number == 0) {
			p.forget()
		}
		p.conclude(*e.Outcome, e)
	case e.End != nil:
		if e.Verified != "" && p.ruledAt != nil && p.ruledAt.Tool == "exec" { // under --check
			p.conclude(record.Outcome{ID: "the command", Passed: true}, e)
		}
		if e.Verified != "" && len(p.Tasks) > 0 { // the supervisor has looked, and what changed since is the person's own
			p.HasNew = false
		}
		p.forget()
	}
}

func (w *Work) forget() { w.ruledAt, w.verdicts, w.failed = nil, nil, "" }

func (w *Work) gates(passed bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(w.verdicts)), func(gate string) bool { return w.verdicts[gate] != passed })
}

func (p *Picture) conclude(o record.Outcome, e record.Entry) {
	p.Tasks = append(p.Tasks, Task{o, e.Step, e.Text, p.gates(true), p.gates(false)})
	if o.Passed {
		p.HasNew, p.Rejected = false, ""
	}
}

// LatestTasks returns how each task last ended, in the order in which they first did.
func (p *Picture) LatestTasks() (tasks []Task) {
	at := map[string]int{}
	for _, t := range p.Tasks {
		if i, seen := at[t.ID]; seen {
			tasks[i] = t
		} else {
			at[t.ID], tasks = len(tasks), append(tasks, t)
		}
	}
	return tasks
}
