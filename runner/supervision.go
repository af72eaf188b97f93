package runner

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"sbx/internal/config"
	"sbx/internal/durable"
	"sbx/internal/program"
	"sbx/internal/record"
	"sbx/runner/loop"
	"sbx/runner/step"
)

// supervisionFile holds what the person has set for one run. They write it, and its supervisor reads it before each step.
const supervisionFile = "supervision.json"

// What a run can wait for.
const (
	nextTask = "task"
	anAction = "action"
	handwork = "hand"
)

// awaited is a question to the person that outlasts the supervisor.
type awaited struct {
	For      string        `json:"for"`
	Proposal step.Proposal `json:"proposal,omitzero"`
	ByAgent  bool          `json:"by_agent,omitempty"`
	Uses     string        `json:"uses,omitempty"` // of that agent's tools; with none, it has only spoken
}

// An Answer is what the person says to a run that waits. The zero Answer is a plain yes.
type Answer struct {
	No      string // the reason not to carry out an action
	Edit    string // a command or an action to carry out in its place
	Summary string // of work by hand
	Accept  bool   // work by hand needs no other reviewer
}

// Supervise changes the run's supervision from its next step on.
func (r *Run) Supervise(mode config.Supervision) error {
	if r.Harness {
		return fmt.Errorf("run %s is under the harness contract, which never waits", r.Name)
	}
	return durable.WriteJSON(r.path(supervisionFile), mode)
}

// supervisionUnder returns the run's own supervision, or else that of the settings. The run may be nil.
func (r *Run) supervisionUnder(c config.Config) (mode config.Supervision, err error) {
	if r != nil && r.Harness {
		return config.Unattended, nil
	}
	if r != nil {
		if mode, err = durable.ReadOrZero[config.Supervision](r.path(supervisionFile)); err != nil {
			return "", err
		}
	}
	return config.ParseSupervision(string(cmp.Or(mode, c.Gates.Supervision, config.Unattended)))
}

// supervision returns the supervision in force, and records a change.
func (t *task) supervision() (config.Supervision, error) {
	mode, err := t.supervisionUnder(t.settings)
	if err == nil && mode != cmp.Or(t.supervised, config.Unattended) {
		t.tell(record.KindAnswer, "supervision: %s", mode)
		t.supervised = mode
	}
	return mode, err
}

// CheckAnswer refuses an answer that does not fit what the run waits for.
func (r *Run) CheckAnswer(a Answer) error {
	if running, err := r.Running(); running || err != nil {
		return cmp.Or(err, error(&RunningError{r.Name}))
	}
	p, err := r.loadProgress()
	switch {
	case err != nil:
		return err
	case p.Waiting == nil:
		return fmt.Errorf("run %s is not waiting for you: `sbx status` says where it stands, and `sbx up` resumes it", r.Name)
	case p.Waiting.For == aQuestion:
		return checkReply(a)
	case p.Waiting.For != anAction && a.No+a.Edit != "":
		return errors.New("no action awaits an answer: leave out --no and --edit")
	case p.Waiting.For != handwork && (a.Summary != "" || a.Accept):
		return errors.New("a summary and --accept are for work by hand: leave them out")
	case a.Edit != "":
		_, err = edited(p.Waiting.Proposal.Action, a.Edit)
	}
	return err
}

// answered returns the person's answer, once, if the run waited for that.
func (t *task) answered(what string) (a Answer, given bool) {
	if t.given == nil || !t.waitsFor(what) {
		return a, false
	}
	a, t.given = *t.given, nil
	return a, true
}

func (t *task) waitsFor(what string) bool {
	return t.progress.Waiting != nil && t.progress.Waiting.For == what
}

func (t *task) wait(w awaited, reason string) error {
	t.progress.Waiting = &w
	return cmp.Or(t.saveProgress(), error(&Ending{State: Waiting, Reason: reason, Waits: true}))
}

// awaitNextTask holds the run between two assignments under `task` supervision.
func (t *task) awaitNextTask() error {
	mode, err := t.supervision()
	if err != nil || !t.waitsFor(nextTask) {
		return err
	}
	if _, given := t.answered(nextTask); given {
		t.tell(record.KindAnswer, "the person lets the next task begin")
	} else if mode == config.EachTask {
		return t.wait(awaited{For: nextTask}, "a task has passed its gates, and the next begins when you say so")
	}
	t.progress.Waiting = nil
	return nil
}

// workByHand waits until the person says that their work is done, and then has it judged.
func (t *task) workByHand() error {
	a, given := t.answered(handwork)
	if !given {
		return t.wait(awaited{For: handwork}, program.Sprintf("the work is yours to do, in `sbx exec`: %s", t.assignment.subject))
	}
	t.accepting = a.Accept
	if _, err := t.showOverrides(); err != nil { // they are the person's own
		return err
	}
	return t.claimDone(claim{action: step.Action{Summary: a.Summary}})
}

func showsActions(mode config.Supervision) bool {
	return mode == config.EachAction || mode == config.ByHand
}

// permit shows an action to the person if they want that, and returns what to do in its place, or why to do nothing.
func (t *task) permit(number int, proposal step.Proposal) (_ step.Action, refusal string, err error) {
	mode, err := t.supervision()
	a, given := t.answered(anAction)
	if t.progress.Waiting = nil; err != nil || proposal.Unreadable != "" || !given && !showsActions(mode) {
		return proposal.Action, "", err
	}
	if !given {
		t.say("step %d  the model wants to %s", number, spellOut(proposal.Action))
		if a, err = t.askAbout(proposal.Action); err != nil {
			proposal.Reply = step.Reply{}
			ending := t.wait(awaited{For: anAction, Proposal: proposal}, "the model wants to "+strings.TrimSpace(string(proposal.Action.Tool)+" "+subject(proposal.Action)))
			return proposal.Action, "", cmp.Or(t.interrupted(), ending)
		}
	}
	switch {
	case a.No != "":
		t.tell(record.KindAnswer, "the person says no: %s", a.No)
		return proposal.Action, "refused by the person: " + a.No, nil
	case a.Edit != "":
		t.tell(record.KindAnswer, "the person edits the action: %s", a.Edit)
		t.progress.remember(step.Past{Result: "The person changed your next action."})
		proposal.Action, err = edited(proposal.Action, a.Edit)
	default:
		t.tell(record.KindAnswer, "the person says yes")
	}
	return proposal.Action, "", err
}

// askAbout asks on the terminal. With none, or no answer, it gives an error.
func (t *task) askAbout(action step.Action) (Answer, error) {
	if t.console.Ask == nil {
		return Answer{}, errors.ErrUnsupported
	}
	ctx, cancel := t.untilInterrupted()
	defer cancel()
	for {
		line, err := t.console.Ask(ctx, "y, n REASON, or e COMMAND-OR-ACTION?")
		word, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch word, rest = strings.ToLower(word), strings.TrimSpace(rest); {
		case err != nil || (word == "y" || word == "yes") && rest == "":
			return Answer{}, err
		case word == "n" || word == "no":
			return Answer{No: cmp.Or(rest, "no reason was given")}, nil
		case word == "e" || word == "edit":
			if _, err = edited(action, rest); err == nil {
				return Answer{Edit: rest}, nil
			}
			t.say("%v", err)
		}
	}
}

// edited reads the person's version of an action. For a command, that may be the command alone.
func edited(action step.Action, text string) (step.Action, error) {
	if action.Tool == step.Run && text != "" && !strings.HasPrefix(strings.Join(strings.Fields(text), ""), `{"`) {
		return step.Action{Tool: step.Run, Cmd: text}, nil
	}
	changed, err := loop.ParseAction(text)
	if err != nil {
		return action, fmt.Errorf(`%w: write the whole action as JSON, such as {"tool":"run","cmd":"make"}`, err)
	}
	return changed, nil
}

// spellOut shows all of an action, since the person answers for all of it.
func spellOut(a step.Action) string {
	switch a.Tool {
	case step.Run:
		return "run:" + quoted(a.Cmd)
	case step.Done:
		return "finish:" + quoted(a.Summary)
	case step.Write:
		return fmt.Sprintf("write %q:%s", a.Path, quoted(a.Content))
	case step.Edit:
		return fmt.Sprintf("edit %q, replacing:%s\nwith:%s", a.Path, quoted(a.Old), quoted(a.New))
	}
	text, _ := json.Marshal(a) // plain data always encodes
	return string(a.Tool) + ":" + quoted(string(text))
}

func quoted(text string) string {
	return "\n| " + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n| ")
}
