package runner

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"sbx/internal/record"
	"sbx/runner/gates"
	"sbx/runner/step"
	"sbx/runner/window"
)

// mostAnswerSteps is how many steps a fresh context may take over one question.
const mostAnswerSteps = 40

var errNoAnswer = fmt.Errorf("no answer came in %d steps", mostAnswerSteps)

// A consultation is a question that is being answered.
type consultation struct {
	role  gates.Role
	steps int
}

// consult has a role answer with a fresh context, in a throwaway copy of the last
// snapshot's work that also holds files. The caller holds workMu.
func (t *task) consult(as gates.Role, text string, files map[string]string) (string, error) {
	return t.ask(as, question{text: text}, files)
}

// ask is consult for a question that may come with a skill.
func (t *task) ask(as gates.Role, q question, files map[string]string) (words string, err error) {
	q.text, q.in = strings.TrimSpace(as.Prompt()+"\n\n"+q.text), gate
	if _, own := t.worker.(ownLoop); !own && q.skill != "" {
		q.text += "\n\n# Skill\n" + q.skill
	}
	back, err := t.playAs(as)
	if err != nil {
		return "", err
	}
	defer back()
	t.reviewing.Store(true) // before its container starts
	defer t.reviewing.Store(false)
	if _, err := t.openGate(fmt.Sprint(as, "-", t.currentStep()), nil); err != nil {
		return "", errors.Join(err, t.endContainer(gate))
	}
	t.consulting = &consultation{role: as}
	defer func() { t.consulting = nil }()
	if err = window.Place(t.gateFolder, files); err == nil {
		words, err = t.worker.answer(q)
	}
	if errors.Is(err, errNoAnswer) {
		words, err = err.Error(), nil
	}
	return words, cmp.Or(err, t.endContainer(gate))
}

// answer runs the loop with a memory of its own, which starts empty.
func (l ownLoop) answer(q question) (string, error) {
	var memory progress
	for {
		if err := l.beforeStep(); err != nil {
			return "", err
		}
		number := l.nextStep()
		proposal, err := l.propose(q.in, step.Context{Number: number, Task: q.text, Skill: q.skill, ShortSkill: q.shortSkill, State: memory.State, Recent: memory.Recent})
		if err != nil {
			if l.cancelStep(number); errors.Is(err, errMovedOn) {
				continue
			}
			return "", err
		}
		past, failed := step.Past{Number: number, Action: proposal.Action}, false
		switch tool := proposal.Action.Tool; {
		case proposal.Unreadable != "":
			past, failed = unread(number, proposal), true
		case tool == step.Done:
			past.Result = "answered"
		case tool == step.State:
			memory.State, past.Result = proposal.Action.Content, "noted"
		case tool == step.Choose:
			past.Result, failed = "refused: say it in your answer", true
		default:
			failed, err = l.act(q.in, &past, proposal.Room)
		}
		action := recordOf(past, failed, record.Action{PromptTokens: proposal.PromptTokens})
		if err := cmp.Or(l.afterStep(number, action, ""), err); err != nil || past.Action.Tool == step.Done {
			return past.Action.Summary, err
		}
		past.File = "" // that container has no window
		memory.remember(past)
	}
}
