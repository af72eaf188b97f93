package runner

import (
	"errors"
	"io/fs"

	"sbx/runner/plan"
)

// undoneFile holds the evidence of each task whose mark a restore took back. It stops applying once the task has another.
const undoneFile = "undone-tasks.json"

// noteUndoneTasks follows a restore by the person. What was handed back stays so, and would else still count as done.
func (s *supervisor) noteUndoneTasks() error {
	if !s.Flags.Plan {
		return nil
	}
	passed, errPassed := plan.Load(s.workspace.PassedFile)
	restored, err := plan.Load(s.workspace.SavedFile)
	if errors.Is(err, plan.ErrNone) {
		restored, err = &plan.Plan{}, nil
	}
	if errPassed != nil || err != nil {
		return nil //nolint:nilerr // a plan that cannot be read says nothing of marks
	}
	undone := map[string]string{}
	for _, t := range passed.Tasks {
		if now := restored.Task(t.ID); t.Done && t.Evidence != "" && (now == nil || !now.Done) {
			undone[t.ID] = t.Evidence
		}
	}
	state, err := s.loadPlanState()
	if err := errors.Join(err, writeJSON(s.path(undoneFile), undone)); err != nil {
		return err
	}
	return (&planRun{task: &task{supervisor: s}, state: state}).read()
}

// unmarkUndone takes those marks out of the plan that was read.
func (r *planRun) unmarkUndone() (err error) {
	var marks map[string]string
	if err := readJSON(r.path(undoneFile), &marks); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	r.undone = nil
	for _, t := range r.plan.Tasks {
		if !t.Done || t.Evidence == "" || marks[t.ID] != t.Evidence {
			continue
		}
		if r.plan, err = r.plan.Unmark(t.ID); err != nil {
			return err
		}
		r.undone = append(r.undone, t.ID)
	}
	return nil
}
