package runner

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"sbx/internal/frame"
	"sbx/internal/record"
	"sbx/internal/render"
	"sbx/runner/step"
	"sbx/runner/window"
	"sbx/sandbox"
	"sbx/sandbox/command"
)

const (
	maxState = 64 << 10
	// unreadable is the record's tool for a step whose reply held no action.
	unreadable step.Tool = "unreadable"
)

// carryOut does what was proposed. The error, if any, ends the run once the step is recorded.
func (t *task) carryOut(number int, proposal step.Proposal) (past step.Past, failed bool, err error) {
	past = step.Past{Number: number, Action: proposal.Action}
	if proposal.Unreadable != "" {
		return unread(number, proposal), true, nil
	}
	if err = t.interrupted(); err == nil {
		err = t.markUnderway(number, proposal.Action)
	}
	if err == nil {
		switch proposal.Action.Tool {
		case step.Read, step.Write, step.Edit, step.Search, step.Run:
			defer t.awhile(fmt.Sprintf("step %d: %s %s", number, past.Action.Tool, render.Line(subject(past.Action), 40)))()
			failed, err = t.act(agent, &past, proposal.Room)
		case step.Choose, step.State:
			past.Result, err = t.writeDown(past.Action)
		default:
			err = fmt.Errorf("the loop proposed an action that does not exist: %q", render.Line(string(proposal.Action.Tool), 40))
		}
	}
	if errors.Is(err, errTooManyChoices) || errors.Is(err, errLongState) {
		past.Result, failed, err = "refused: "+err.Error(), true, nil
	}
	if err != nil && past.Result == "" {
		past.Result, failed = "cut short: "+err.Error(), true
	}
	return past, failed, err
}

func unread(number int, proposal step.Proposal) step.Past {
	return step.Past{Number: number, Result: render.Cut(proposal.Unreadable, 4000)}
}

// subject is what an action is about.
func subject(a step.Action) string { return cmp.Or(a.Cmd, a.Pattern, a.Path, a.Question, a.Summary) }

// DescribeAction words a step for the person, with at most width characters of its subject.
func DescribeAction(a record.Action, width int) string {
	result := render.Line(a.Result, 300)
	switch tool := step.Tool(a.Tool); {
	case a.Role != "":
		role := a.Role
		a.Role = ""
		return role + ": " + DescribeAction(a, width)
	case tool == step.Done:
		return result
	case tool == unreadable:
		return "no action: " + result
	case a.Subject == "":
		return a.Tool + ": " + result
	case tool == step.Choose:
		return fmt.Sprintf("%s %s (%s)", a.Tool, render.Line(a.Subject, width), result)
	}
	return fmt.Sprintf("%s %s: %s", a.Tool, render.Line(a.Subject, width), result)
}

// act has the loop carry out an action in the container.
func (t *task) act(in role, past *step.Past, room int) (failed bool, err error) {
	if role := t.harnessRole(); !role.May(string(past.Action.Tool)) {
		past.Result = role.Refusal()
		return true, nil
	}
	order := step.Order{
		Action: past.Action, Dir: t.Project.Path, Room: room, Timeout: t.settings.CommandTimeout,
		ReadOnly: map[string]string{
			window.Folder:      "only the supervisor and the person write there",
			window.ChoicesFile: "use the choose action",
		},
	}
	if t.keepsRootPages() {
		order.ReadOnly[window.StateFile] = "use the state action"
	}
	container, err := t.container(in)
	if err != nil {
		return true, err
	}
	ctx, cancel := sandbox.Within(t.ctx, order.Timeout)
	defer cancel()
	defer time.AfterFunc(2*time.Second, func() { t.say("step %d  running %s", past.Number, render.Line(subject(order.Action), 70)) }).Stop()
	memoryLimit := container.WatchMemory()
	output := t.window.Output(fmt.Sprintf("step-%d", past.Number))
	var outcome step.Outcome
	err = t.converse(ctx, in, step.ActService, order, &outcome, func(f frame.Frame) error {
		_, err := output.Write(f.Data)
		return err
	})
	if errors.Is(err, window.ErrTooMuchOutput) {
		outcome, err = step.Outcome{Result: err.Error(), Failed: true}, nil
	}
	err = errors.Join(err, output.Close())
	past.Result, past.Output, past.File = render.Cut(outcome.Result, 2000), output.Excerpt(), output.File()
	if limit := memoryLimit(); err == nil && limit > 0 {
		past.Result += "; " + command.Exit{MemoryLimit: limit}.Trouble()
	}
	return outcome.Failed, err
}

var errLongState = fmt.Errorf("%s must stay under %d bytes\nKeep it to a page", window.StateFile, maxState)

// replaceState may be called from any goroutine.
func (t *task) replaceState(content string) error {
	content = render.Text(strings.ReplaceAll(content, "\r\n", "\n")) // the person will cat it
	if len(content) > maxState {
		return errLongState
	}
	t.choosing.Lock()
	defer t.choosing.Unlock()
	t.progress.State = content
	return t.writePage(window.StateFile, func(string) string { return content })
}
