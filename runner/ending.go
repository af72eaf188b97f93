package runner

import (
	"errors"
	"strings"

	"sbx/internal/money"
	"sbx/internal/program"
	"sbx/internal/record"
)

// State is where a run stands. Each way of ending has its own.
type State string

// The states.
const (
	Running    State = "running"
	Idle       State = "idle" // a command ended, and no gate has judged its work
	Done       State = "done"
	Stopped    State = "stopped"
	AtLimit    State = "limit"
	Paused     State = "paused"  // on budget
	Waiting    State = "waiting" // for the person
	GateFailed State = "gate-failed"
	Failed     State = "error"
	Crashed    State = "crashed" // the supervisor died
)

// An Ending is how a supervisor left a run. As an error, it ends the run in its State.
type Ending struct {
	State    State  `json:"state"`
	Reason   string `json:"reason"`
	Branch   string `json:"branch,omitempty"`
	Verified string `json:"verified,omitempty"` // the check that passed
	Waits    bool   `json:"-"`                  // `sbx proceed` goes on
	Asks     bool   `json:"-"`                  // `sbx proceed ANSWER` does
	Raise    string `json:"-"`                  // the flag that lifts the limit that was reached
}

func (e *Ending) Error() string { return e.Reason }

// endingOf turns what ended the work into the run's Ending.
func endingOf(err error) Ending {
	switch ending, planned := errors.AsType[*Ending](err); {
	case !planned:
		return Ending{State: Failed, Reason: err.Error()}.reworded()
	case ending.State == Stopped || ending.State == Paused:
		return ending.reworded()
	default: // it may quote the agent, so its maker has put the program's name in
		return *ending
	}
}

// reworded puts the program's name in a reason that is in sbx's own words.
func (e Ending) reworded() Ending {
	e.Reason = program.Reword(e.Reason)
	return e
}

// unverifiedSince is said of a run that is done, and whose workspace has changed since.
const unverifiedSince = "nothing has verified what changed after that, which `sbx diff` and `sbx apply` include"

// Stop is the cause with which a caller cancels a run's context to stop it cleanly.
func Stop(reason string) error { return &Ending{State: Stopped, Reason: reason} }

var (
	errStopCommand = Stop("stopped by `sbx stop`")
	errStopFile    = Stop("stopped by .agent/STOP: remove that file to go on")
)

// lastEnding says how the run ended, given the last entry of a record that no supervisor is writing.
func (r *Run) lastEnding(last record.Entry) Ending {
	switch {
	case last.End != nil:
		return Ending{State: State(last.State), Reason: last.Text, Branch: last.Branch, Verified: last.Verified}
	case r.presence().StopRequested():
		return Ending{State: Stopped, Reason: "stopped by `sbx stop`, which had to kill the supervisor"}.reworded()
	}
	return Ending{State: Crashed, Reason: "the supervisor was killed or the machine went down, and the container ended with it"}
}

// A Result is what the person is told when a supervisor leaves.
type Result struct {
	Ending
	Name    string
	Step    int
	Spent   money.Micros
	Summary string // the model's own words
	Changed bool   // a task's run holds work, or a command changed the workspace
	InPlace bool

	ConversedWith string // the agent, if it was interactive
}

// isFault reports whether err is an error, and not a way for a run to end.
func isFault(err error) bool {
	_, planned := errors.AsType[*Ending](err)
	return !planned
}

// joinNews is errors.Join, but leaves out a second error that only wraps the first, as that of a second try does.
func joinNews(first, second error) error {
	if first != nil && second != nil {
		// Joined errors have a line each.
		if more, repeats := strings.CutSuffix(second.Error(), first.Error()); repeats && !strings.Contains(more, "\n") {
			return first
		}
	}
	return errors.Join(first, second)
}
