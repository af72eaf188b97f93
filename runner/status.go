package runner

import (
	"errors"
	"fmt"
	"time"

	"sbx/checkpoint"
	"sbx/internal/record"
	"sbx/limits"
	"sbx/runner/presence"
	"sbx/sandbox"
)

// A Status is where a run stands, as the kernel and the record have it.
type Status struct {
	Name string `json:"name"`
	Ending
	Step      int       `json:"step"`
	Task      string    `json:"task,omitempty"`
	Finished  bool      `json:"finished"`
	Project   string    `json:"project"`
	Workspace string    `json:"workspace"`
	Record    string    `json:"record"`
	Created   time.Time `json:"created"`
	Updated   time.Time `json:"updated"`
	limits.Totals
	Limits *sandbox.Limits `json:"limits,omitempty"` // in force in its last container
	PID    int             `json:"pid,omitempty"`    // of its supervisor
}

func (r *Run) presence() presence.Folder { return presence.Folder(r.path()) }

// Running reports whether the run has a supervisor, other than one that only saves the work after a stop.
func (r *Run) Running() (bool, error) {
	held, err := r.presence().Held()
	return held && !r.presence().Stopped(), err
}

// Status needs nothing from the supervisor. When the ledger cannot be read, the rest is still filled in.
func (r *Run) Status() (Status, error) {
	held, err := r.presence().Held() // before the record, which is complete once the lock is free
	if err := errors.Join(err, r.checkFormat()); err != nil {
		return Status{}, err
	}
	last, err := record.Last(r.RecordPath())
	if err != nil {
		return Status{}, err
	}
	present := r.presence().Last()
	status := Status{
		Name: r.Name, Ending: r.lastEnding(last), Step: last.Step, Task: r.Subject, Finished: r.Finished,
		Project: r.Project.Path, Workspace: checkpoint.WorkPath(r.checkpoints()), Record: r.RecordPath(),
		Created: r.Created, Updated: last.Time, Limits: present.Limits,
	}
	switch {
	case !held:
	case r.presence().Stopped():
		status.Ending = endingOf(errStopCommand)
	case present.Supervisor.Frozen():
		status.Ending, status.PID = Ending{State: Running, Reason: "its supervisor is frozen; `sbx stop` still ends it"}.reworded(), present.Supervisor.PID
	default:
		status.Ending, status.PID = Ending{State: Running}, present.Supervisor.PID
	}
	status.Totals, err = r.account(limits.Caps{}).Totals()
	return status, err
}

// A RunningError means that the run already has a supervisor.
type RunningError struct{ Name string }

func (e *RunningError) Error() string {
	return fmt.Sprintf("run %s is running: follow it with `sbx log -f --name %[1]s`, or end it with `sbx stop --name %[1]s`", e.Name)
}
