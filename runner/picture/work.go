package picture

import (
	"maps"
	"slices"

	"sbx/internal/record"
)

// Work is how the run's changes stand with its gates.
type Work struct {
	Unjudged int    // the step of the first change since work last passed, if HasNew
	HasNew   bool   // there is such a change
	Rejected string // the gate that last failed a claim, unless work has passed or been taken back since

	commit   string
	verdicts map[string]bool // on that commit, since the last claim
	credited bool            // a task has passed under this supervisor
}

// A Task is the end of one piece of work, with the verdicts that the record has on it.
type Task struct {
	record.Outcome
	Step         int
	Text         string
	Held, Failed []string // gates
}

func (p *Picture) judge(e record.Entry) {
	switch {
	case e.Snapshot != nil && e.Snapshot.Commit != p.commit:
		if p.commit != "" {
			if p.Step(e.Step).Changed = true; !p.HasNew {
				p.Unjudged, p.HasNew = e.Step, true
			}
		}
		p.commit, p.verdicts = e.Snapshot.Commit, nil
	case e.Gate != nil && e.Name != "trial":
		p.rule(e.Name, e.Passed)
	case e.Review != nil && !e.Review.Milestone && e.Review.Accepted: // of a change to the tests
		p.rule("old-tests", true)
	case e.Review != nil && !e.Review.Accepted:
		p.rule("the review of "+e.Review.Of, false)
	case e.Action != nil && e.Tool == "done" && e.Role == "":
		if failed := p.gates(false); e.Failed && len(failed) > 0 {
			p.Rejected = failed[0]
		}
		p.verdicts = nil
	case e.Revert != nil && e.Revert.Cause == "route":
		p.HasNew, p.Rejected = false, ""
	case e.Outcome != nil:
		p.conclude(*e.Outcome, e)
	case e.End != nil:
		if len(p.gates(true)) > 0 && e.State == "done" && !p.credited { // a command, under --check
			p.conclude(record.Outcome{ID: "the command", Passed: true}, e)
		}
		if e.Verified != "" && len(p.Tasks) > 0 { // the supervisor has looked, and what changed since is the person's own
			p.HasNew = false
		}
		p.verdicts, p.credited = nil, false
	}
}

func (w *Work) rule(gate string, passed bool) {
	if w.verdicts == nil {
		w.verdicts = map[string]bool{}
	}
	w.verdicts[gate] = passed
}

func (w *Work) gates(passed bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(w.verdicts)), func(gate string) bool { return w.verdicts[gate] != passed })
}

func (p *Picture) conclude(o record.Outcome, e record.Entry) {
	p.Tasks = append(p.Tasks, Task{o, e.Step, e.Text, p.gates(true), p.gates(false)})
	if o.Passed {
		p.HasNew, p.Rejected, p.credited = false, "", true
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
