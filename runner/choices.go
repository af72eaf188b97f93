package runner

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sbx/internal/record"
	"sbx/internal/render"
	"sbx/runner/step"
	"sbx/runner/window"
)

const maxOverride = 8 << 10

var errTooManyChoices = fmt.Errorf("%s is full, at %d MiB", window.ChoicesFile, window.MaxChoices>>20)

func decisionOf(c window.Choice, on string) *record.Decision {
	return &record.Decision{ID: c.ID(), Question: c.Question, Choice: c.Choice, Reason: c.Reason, Undo: c.Undo, On: on, Override: render.Cut(c.Override, 2000)}
}

// choose records a choice, and returns its id. Any goroutine may call it.
func (t *task) choose(action step.Action) (string, error) {
	t.choosing.Lock()
	defer t.choosing.Unlock()
	if window.Full(t.progress.Choices) {
		return "", errTooManyChoices
	}
	number := 1
	for _, c := range t.progress.Choices {
		number = max(number, c.Number+1)
	}
	c := window.NewChoice(number, action, t.workspace.Last().ID)
	t.progress.Choices = append(t.progress.Choices, c)
	_, err := t.record.Append(record.Entry{Kind: record.KindChoice, Text: c.ID() + ": " + c.Question + " " + c.Choice, Decision: decisionOf(c, c.Snapshot)})
	return c.ID(), cmp.Or(err, t.writePage(window.ChoicesFile, func(text string) string { return window.WithChoices(text, t.progress.Choices) }))
}

// hearCall serves `sbx choose` and `sbx state` inside the container.
func (t *task) hearCall(request []byte) (string, error) {
	var action step.Action
	blank := func(text string) bool { return strings.TrimSpace(text) == "" }
	err := json.Unmarshal(request, &action)
	if err != nil || action.Tool != step.State && (action.Tool != step.Choose || blank(action.Question) || blank(action.Choice) || blank(action.Reason)) {
		return "", errors.New("a choice needs a question, what was chosen and a reason")
	}
	return t.writeDown(action)
}

// writeDown keeps a state or a choice, and says that it did.
func (t *task) writeDown(action step.Action) (string, error) {
	if action.Tool == step.State {
		if err := t.replaceState(action.Content); err != nil {
			return "", err
		}
		return "replaced " + window.StateFile, nil
	}
	id, err := t.choose(action)
	if err != nil {
		return "", err
	}
	return "recorded as " + id, nil
}

// readOverrides takes in what the person has written in the window, and records what is new. The caller holds choosing.
func (t *task) readOverrides() error {
	text, err := t.window.Page(window.ChoicesFile).Update(func(text string) string { return window.WithChoices(text, t.progress.Choices) })
	if err != nil {
		return err
	}
	places := window.Places(t.progress.Choices)
	for _, written := range window.ParseChoices(text) {
		i, known := places[written.Number]
		if !known { // a block of the person's own
			i, t.progress.Choices = len(t.progress.Choices), append(t.progress.Choices, written.AsMade())
		}
		c := &t.progress.Choices[i]
		if c.Override == written.Override {
			continue
		}
		c.Override = written.Override
		entry := record.Entry{Kind: record.KindOverride, Decision: decisionOf(*c, t.workspace.Last().ID)}
		if err := t.report(entry, "override of %s: %s", c.ID(), cmp.Or(render.Line(c.Override, 500), "withdrawn")); err != nil {
			return err
		}
		if t.hasRootPages() {
			c.AtRoot = c.Override
			if _, err := window.RootPage(t.Project.Path, window.ChoicesFile).Update(c.WithOverride); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *task) overrides() (overrides []step.Override, err error) {
	t.choosing.Lock()
	defer t.choosing.Unlock()
	err = t.readOverrides()
	for _, c := range t.progress.Choices {
		if c.Override != "" {
			overrides = append(overrides, step.Override{ID: c.ID(), Question: c.Question, Choice: c.Choice, Text: c.Override, Applied: !c.Pending()})
		}
	}
	return overrides, err
}

// showOverrides returns the overrides for a prompt.
func (t *task) showOverrides() (_ []step.Override, err error) {
	t.progress.Shown, err = t.overrides()
	return t.progress.Shown, err
}

// hasUnseenOverride reports whether one is pending that the worker's last prompt did not have.
func (t *task) hasUnseenOverride() (bool, error) {
	now, err := t.overrides()
	return slices.ContainsFunc(now, func(o step.Override) bool { return !o.Applied && !slices.Contains(t.progress.Shown, o) }), err
}

// markApplied notes that work done under the pending overrides has passed.
func (t *task) markApplied() error {
	t.choosing.Lock()
	defer t.choosing.Unlock()
	for i, c := range t.progress.Choices {
		if !c.Pending() {
			continue
		}
		t.progress.Choices[i] = c.AsApplied()
		entry := record.Entry{Kind: record.KindApplied, Decision: decisionOf(c, t.workspace.Last().ID)}
		if err := cmp.Or(t.writePage(window.ChoicesFile, c.AsApplied().WithApplied), t.report(entry, "the override of %s is applied", c.ID())); err != nil {
			return err
		}
	}
	return nil
}

// choicesNow returns a run's choices with the overrides that the window has, which no supervisor may have read yet.
func (r *Run) choicesNow(change func(text string) string) ([]window.Choice, error) {
	p, err := r.loadProgress()
	if err != nil || !r.HasWindow {
		return nil, err
	}
	w, err := window.Open(r.Project.Path, r.Name, r.path(spareWindow))
	if err != nil {
		return nil, err
	}
	text, err := w.Page(window.ChoicesFile).Update(func(text string) string { return change(window.WithChoices(text, p.Choices)) })
	choices, places := window.ParseChoices(text), window.Places(p.Choices)
	for i, c := range choices {
		if at, known := places[c.Number]; known {
			choices[i].Applied = p.Choices[at].Applied
		}
	}
	return choices, err
}

// Override writes the person's override of a choice into CHOICES.md. An empty text withdraws it.
func (r *Run) Override(id, text string) (window.Choice, error) {
	if len(text) > maxOverride {
		return window.Choice{}, fmt.Errorf("an override goes into every prompt, so keep it under %d KiB", maxOverride>>10)
	}
	wanted := window.Choice{Number: window.NumberOf(id), Override: render.Line(text, maxOverride)}
	choices, err := r.choicesNow(wanted.WithOverride)
	if i := slices.IndexFunc(choices, wanted.Same); i >= 0 || err != nil {
		return append(choices, wanted)[max(i, 0)], err
	}
	if len(choices) == 0 {
		return wanted, fmt.Errorf("run %s has made no choice yet: to steer it, follow up with `sbx up --continue TEXT`", r.Name)
	}
	return wanted, fmt.Errorf("run %s has no choice %q: %s/%[1]s/%[4]s lists them, up to %s", r.Name, id, window.Folder, window.ChoicesFile, last(choices).ID())
}

// hasPendingOverride reports whether a run that has finished has work to do again.
func (r *Run) hasPendingOverride() bool {
	choices, _ := r.choicesNow(func(text string) string { return text }) // a resume would name the fault
	return slices.ContainsFunc(choices, window.Choice.Pending)
}
