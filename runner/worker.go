package runner

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sbx/internal/record"
	"sbx/internal/render"
	"sbx/runner/step"
	"sbx/runner/window"
)

// A worker does a task's work: sbx's own loop, or another agent. It calls beforeStep and afterStep
// round each step, and claimDone when it holds the work to be done, never two at once. If one of
// them gives an error, the worker ends what it runs and returns that error.
type worker interface {
	// advance takes one step or more. It returns nil when it is to be called again.
	advance() error
	// answer has a fresh context work on q in q's container, and returns its last words.
	answer(q question) (string, error)
}

// A question is all that a fresh context is told.
type question struct {
	text string
	in   role // a container on a copy of the work, which is thrown away afterwards
}

// A claim is a worker's word that the work is done.
type claim struct {
	number int         // of the step; zero for a new one
	action step.Action // with the summary
	record record.Action
}

// beforeStep returns why no further step may be taken, or nil.
func (t *task) beforeStep() error {
	if err := t.interrupted(); err != nil {
		return err
	}
	if limit := t.settings.Budget.Steps; t.progress.Steps >= limit {
		return atLimit(fmt.Sprintf("the limit of %d steps", limit), "--max-steps N")
	}
	return t.pace()
}

// afterStep counts, shows, records and saves a step. Two steps with the same
// gist did the same and saw the same; one with none is not compared.
func (t *task) afterStep(number int, action record.Action, _ string) error {
	t.progress.Steps++
	line := fmt.Sprintf("step %d  %s  %s", number, t.spent(), DescribeAction(action, 70))
	t.console.Say(line)
	return errors.Join(t.finishStep(number, action), t.window.Append(window.LogFile, line+"\n"))
}

// claimDone has the gates judge the work, as a step. It returns nil when the work must go on, and brief then says why.
func (t *task) claimDone(c claim) error {
	if c.number == 0 {
		c.number = t.nextStep()
	}
	c.action.Tool = step.Done
	past := step.Past{Number: c.number, Action: c.action}
	failed, cause := t.finish(&past)
	if cause != nil && past.Result == "" {
		past.Result = "cut short: " + cause.Error()
	}
	t.progress.remember(past)
	return cmp.Or(t.afterStep(c.number, recordOf(past, failed, c.record), ""), cause)
}

func recordOf(past step.Past, failed bool, action record.Action) record.Action {
	action.Tool, action.Subject = string(cmp.Or(past.Action.Tool, unreadable)), subject(past.Action)
	action.Result, _, _ = strings.Cut(past.Result, "\n")
	action.Failed, action.Output = failed, past.File
	return action
}

// brief is the prompt for an agent that keeps a context of its own.
func (t *task) brief() (string, error) {
	text := t.Task
	if t.settings.Check != "" {
		text += "\n\nThe work counts only if this command passes: " + t.settings.Check
	}
	for _, past := range t.progress.Recent {
		if past.Action.Tool == "" || past.Action.Tool == step.Done {
			text += "\n\n" + past.Result + "\n" + render.Cut(past.Output, 4000)
		}
	}
	return text, nil
}

type ownLoop struct{ *task }

func (l ownLoop) advance() error { return l.takeStep() }

func (l ownLoop) answer(question) (string, error) { return "", errors.ErrUnsupported }

// milestonePassed reports whether a reviewer has accepted the milestone in this run. Any goroutine may call it.
func (r *Run) milestonePassed(name string) bool {
	p, err := r.loadProgress()
	return err == nil && slices.Contains(p.Milestones, name)
}
