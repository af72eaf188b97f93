package runner

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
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
	// mostFailedChecks is how often the model may say done in vain before the run ends.
	mostFailedChecks = 3
	maxState         = 64 << 10
	// unreadable is the record's tool for a step whose reply held no action.
	unreadable step.Tool = "unreadable"
)

// carryOut does what was proposed. The error, if any, ends the run once the step is recorded.
func (t *task) carryOut(number int, proposal step.Proposal) (past step.Past, failed bool, err error) {
	past = step.Past{Number: number, Action: proposal.Action}
	if proposal.Unreadable != "" {
		return step.Past{Number: number, Result: render.Cut(proposal.Unreadable, 4000)}, true, nil
	}
	if err = t.interrupted(); err == nil {
		switch proposal.Action.Tool {
		case step.Read, step.Write, step.Edit, step.Search, step.Run:
			failed, err = t.act(&past, proposal.Room)
		case step.Choose:
			err = t.choose(&past)
		case step.State:
			failed, err = t.replaceState(&past)
		default:
			err = fmt.Errorf("the loop proposed an action that does not exist: %q", render.Line(string(proposal.Action.Tool), 40))
		}
	}
	if err != nil && past.Result == "" {
		past.Result, failed = "cut short: "+err.Error(), true
	}
	return past, failed, err
}

// subject is what an action is about.
func subject(a step.Action) string { return cmp.Or(a.Cmd, a.Pattern, a.Path, a.Question, a.Summary) }

// DescribeAction words a step for the person, with at most width characters of its subject.
func DescribeAction(a record.Action, width int) string {
	result := render.Line(a.Result, 300)
	switch tool := step.Tool(a.Tool); {
	case tool == step.Done:
		return result
	case tool == unreadable:
		return "no action: " + result
	case a.Subject == "":
		return a.Tool + ": " + result
	}
	return fmt.Sprintf("%s %s: %s", a.Tool, render.Line(a.Subject, width), result)
}

// act has the loop carry out an action in the container.
func (t *task) act(past *step.Past, room int) (failed bool, err error) {
	order := step.Order{
		Action: past.Action, Dir: t.Project.Path, Room: room, Timeout: t.settings.CommandTimeout,
		ReadOnly: map[string]string{
			window.Folder:      "only the supervisor and the person write there",
			window.ChoicesFile: "use the choose action",
		},
	}
	if t.hasRootPages() {
		order.ReadOnly[window.StateFile] = "use the state action"
	}
	container, err := t.container(agent)
	if err != nil {
		return true, err
	}
	ctx, cancel := sandbox.Within(t.ctx, order.Timeout)
	defer cancel()
	defer time.AfterFunc(2*time.Second, func() { t.say("step %d  running %s", past.Number, render.Line(subject(order.Action), 70)) }).Stop()
	memoryLimit := container.WatchMemory()
	output := t.window.Output(fmt.Sprintf("step-%d", past.Number))
	var outcome step.Outcome
	err = t.converse(ctx, step.ActService, order, &outcome, func(f frame.Frame) error {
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

func (t *task) choose(past *step.Past) error {
	number := 1
	for _, c := range slices.Concat(t.progress.Choices, t.rootChoices) {
		number = max(number, c.Number+1)
	}
	choice := window.NewChoice(number, past.Action, fmt.Sprintf("override it; the work up to here is in the snapshots of steps before %d", past.Number))
	t.progress.Choices = append(t.progress.Choices, choice)
	past.Result = "recorded as " + choice.ID()
	return t.writePage(window.ChoicesFile, func(text string) string { return window.WithChoices(text, t.progress.Choices) })
}

func (t *task) replaceState(past *step.Past) (failed bool, err error) {
	content := render.Text(strings.ReplaceAll(past.Action.Content, "\r\n", "\n")) // the person will cat it
	if len(content) > maxState {
		past.Result = fmt.Sprintf("refused: %s must stay under %d bytes\nKeep it to a page.", window.StateFile, maxState)
		return true, nil
	}
	t.progress.State, past.Result = content, "replaced "+window.StateFile
	return false, t.writePage(window.StateFile, func(string) string { return content })
}

// finish decides whether the model's "done" counts.
func (t *task) finish(past *step.Past) (failed bool, err error) {
	// What is judged is what is handed back, so nothing may write behind the snapshot.
	if err := t.sweep(t.ctx); err != nil {
		return true, cmp.Or(t.interrupted(), err)
	}
	summary := render.Text(render.Cut(past.Action.Summary, 4000))
	v, err := t.conclude(past.Number, summary)
	if err != nil {
		return true, err
	}
	if v.passed {
		t.Finished, t.summary, past.Result = true, summary, "done"
		return false, cmp.Or(t.save(), error(t.done()))
	}
	past.Result = "not done: " + v.describe() + "\nIt ran on a copy of the project, and your background processes were ended."
	past.Output, past.File = v.output, v.file
	if t.failedChecks++; t.failedChecks < mostFailedChecks {
		return true, nil
	}
	return true, &Ending{State: GateFailed, Reason: fmt.Sprintf("the model said %d times that it was done, but %s", t.failedChecks, v.explain())}
}
