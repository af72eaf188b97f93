package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"sbx/checkpoint"
	"sbx/internal/durable"
	"sbx/internal/frame"
	"sbx/internal/record"
	"sbx/internal/render"
	"sbx/runner/step"
)

const (
	restoreService = "restore"
	// untoldFile holds what the worker has yet to hear of restores.
	untoldFile = "untold.json"
)

// Restored is what a restore did. Restoring Before undoes it.
type Restored struct {
	Before  checkpoint.Snapshot `json:"before"`
	To      checkpoint.Snapshot `json:"to"`
	After   checkpoint.Snapshot `json:"after"`
	Changed []string            `json:"changed"` // the first thousand; those in the home begin with ~/
	Undone  []string            `json:"undone"`  // what the steps that were taken back had done
	Running bool                `json:"running"` // and so its container was ended
}

type restoreAnswer struct {
	Restored
	NotNow bool // the supervisor is starting or leaving
	Error  string
}

// Restore takes the run's workspace and home back, through its supervisor if it has one.
func (r *Run) Restore(ctx context.Context, back checkpoint.Back, console Console) (done Restored, err error) {
	for began, waiting := time.Now(), false; ; {
		err := r.maintain(ctx, console, func(s *supervisor) (Ending, error) {
			if _, err := s.record.Append(record.Entry{Kind: record.KindStart, Text: render.Cut(back.String(), 2000)}); err != nil {
				return Ending{}, err
			}
			done, err = s.restoreForPerson(back)
			s.saved = err == nil
			return s.previous, err
		})
		if _, running := errors.AsType[*RunningError](err); !running {
			return done, err
		}
		answer, err := r.askForRestore(ctx, back)
		switch {
		case err != nil:
			return done, err
		case answer.Error != "":
			return done, errors.New(answer.Error)
		case !answer.NotNow:
			return answer.Restored, nil
		case !waiting && time.Since(began) > 2*time.Second:
			waiting = true
			console.Say("waiting for run " + r.Name + ", which is starting or ending")
		}
		if err := pause(ctx, 10*time.Millisecond); err != nil {
			return done, err
		}
	}
}

func (r *Run) askForRestore(ctx context.Context, back checkpoint.Back) (answer restoreAnswer, err error) {
	conn, err := r.askUnlessFrozen(ctx, restoreService)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return answer, fmt.Errorf("the supervisor of run %s does not answer, so nothing was restored: end it with `sbx stop --name %[1]s`, and try again", r.Name)
	} else if err != nil {
		return restoreAnswer{NotNow: true}, nil
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if conn.Send(kindOrder, back) != nil || conn.Receive(kindOutcome, &answer) != nil {
		return answer, fmt.Errorf("the supervisor of run %s did not say how the restore ended: `sbx snapshots --name %[1]s` shows it", r.Name)
	}
	return answer, nil
}

// serveRestore counts as a guest, so that the supervisor does not leave under it.
func (s *supervisor) serveRestore(conn *frame.Conn) {
	var back checkpoint.Back
	if conn.Send(kindHeard, nil) != nil || conn.Receive(kindOrder, &back) != nil {
		return
	}
	answer := restoreAnswer{NotNow: true}
	if s.guests.admit() {
		defer s.guests.leave()
		err := s.checkRestore(back)
		if err == nil {
			err = s.betweenSteps(func() (err error) {
				answer.Restored, err = s.restoreForPerson(back)
				return err
			})
		}
		// A run that ended first has been left as it was, and the asker can restore it alone.
		if answer.NotNow, answer.Running = err != nil && answer.After.ID == "" && s.ctx.Err() != nil, true; err != nil && !answer.NotNow {
			answer.Error = err.Error()
		}
	}
	_ = conn.Send(kindOutcome, answer) // the asker may have left
}

// checkRestore spares what is running a request that cannot be met.
func (s *supervisor) checkRestore(back checkpoint.Back) error {
	if s.workspace.CheckBack(back) == nil {
		return nil
	}
	// It may be about what the present step has done so far.
	s.workMu.Lock()
	defer s.workMu.Unlock()
	number := s.currentStep()
	if err := s.snapshot(number, fmt.Sprintf("Step %d: under way", number)); err != nil {
		return err
	}
	return s.workspace.CheckBack(back)
}

func (s *supervisor) restoreForPerson(back checkpoint.Back) (Restored, error) {
	done, err := s.restore(back, "The person")
	if err != nil {
		return done, err
	}
	s.Finished = false
	if err := errors.Join(s.noteRewind(done), s.noteUndoneTasks()); err != nil {
		s.halt(err)
		return done, err
	}
	s.previous = Ending{State: Idle, Reason: "restored to snapshot " + done.To.ID + "; nothing has verified that"}
	return done, s.save()
}

// restore takes the workspace back as a step of its own, and ends the agent's container for it. The worker
// hears at its next turn that who did so, and any advice. The caller has a turn, or is between steps.
func (s *supervisor) restore(back checkpoint.Back, who string, advice ...string) (Restored, error) {
	s.workMu.Lock()
	defer s.workMu.Unlock()
	s.sealMu.Lock() // no container starts meanwhile
	defer s.sealMu.Unlock()
	if container := s.containers[agent]; container != nil {
		delete(s.containers, agent)
		if err := container.Kill(); err != nil {
			return Restored{}, err
		}
	}
	last, number := s.workspace.Last(), s.nextStep()
	waited := s.awhile("restoring the files")
	went, err := s.workspace.GoBack(s.ctx, back, s.label(number, ""))
	waited()
	s.sayDisarmed(s.workspace)
	if went.Before.ID != "" && went.Before.ID != last.ID {
		s.unhanded, s.baseline = true, cmp.Or(s.baseline, last.ID)
		err = errors.Join(err, s.recordSnapshot(went.Before))
	}
	if err != nil {
		s.cancelStep(number)
		if s.workspace.Unsettled() {
			s.halt(err)
		}
		return Restored{}, err
	}
	done := Restored{Before: went.Before, To: went.To, After: s.workspace.Last(), Changed: went.Changed[:min(len(went.Changed), 1000)], Undone: []string{}}
	for _, undone := range went.Undone[max(0, len(went.Undone)-100):] {
		done.Undone = append(done.Undone, undone.Message)
	}
	s.unhanded, s.baseline = true, cmp.Or(s.baseline, went.Before.ID)
	_, err = s.record.Append(record.Entry{Kind: record.KindStep, Step: number, Action: &record.Action{
		Tool: "restore", Subject: render.Cut(strings.Join(append([]string{went.To.ID}, back.Paths...), " "), 2000), Result: "saved as " + done.After.ID,
	}})
	if err := errors.Join(err, s.recordSnapshot(done.After), s.forgetSetUp(went.Undone), s.leaveNotice(done, back, who, advice)); err != nil {
		s.halt(err)
		return done, err
	}
	return done, nil
}

func isSetUp(s checkpoint.Snapshot) bool {
	return strings.HasPrefix(s.Message, fmt.Sprintf("Step %d: setup ", s.Step))
}

// forgetSetUp has the setup run again if its step was taken back.
func (s *supervisor) forgetSetUp(undone []checkpoint.Snapshot) error {
	if !slices.ContainsFunc(undone, isSetUp) {
		return nil
	}
	s.SetUp = ""
	return s.save()
}

// leaveNotice keeps word of a restore on disk, since the worker may not hear it before the run ends.
func (s *supervisor) leaveNotice(done Restored, back checkpoint.Back, who string, advice []string) error {
	if s.Task == "" {
		return nil
	}
	what := "the files"
	if len(back.Paths) > 0 {
		what = render.Some(back.Paths)
	}
	lines := []string{fmt.Sprintf("%s returned %s to snapshot or step %d. Later changes there are undone, whatever STATE.md says: look before you go on.", who, what, done.To.Step)}
	if len(done.Undone) > 0 {
		lines = append(lines, "Undone: "+strings.Join(done.Undone[max(0, len(done.Undone)-10):], "; "))
	}
	if len(done.Changed) > 0 {
		lines = append(lines, "That changed: "+render.Some(done.Changed))
	}
	untold, err := s.untold()
	if err != nil {
		return err
	}
	untold = append(untold, strings.Join(slices.Concat(lines, advice, []string{restartNotice.Result}), "\n"))
	return durable.WriteJSON(s.path(untoldFile), untold[max(0, len(untold)-mostRecent/2):])
}

func (r *Run) untold() ([]string, error) { return durable.ReadOrZero[[]string](r.path(untoldFile)) }

// hearOfRestores moves the notices into what the worker remembers.
func (t *task) hearOfRestores() error {
	untold, err := t.untold()
	if len(untold) == 0 {
		return err
	}
	for _, notice := range untold {
		t.progress.remember(step.Past{Result: notice})
	}
	if err := t.saveProgress(); err != nil {
		return err
	}
	if err := os.Remove(t.path(untoldFile)); err != nil {
		return err
	}
	return t.setUp()
}

// endedByRestore is the ending of a command or a conversation that a restore has cut short.
func endedByRestore() error {
	return &Ending{State: Idle, Reason: errRestoring.Error() + "; nothing has verified that"}
}
