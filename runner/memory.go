package runner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"sbx/egress"
	"sbx/internal/durable"
	"sbx/internal/render"
	"sbx/limits/publish"
	"sbx/runner/step"
	"sbx/runner/window"
)

// mostRecent is how many past actions are kept. The loop shows as many as fit.
const mostRecent = 16

// progress is what a task keeps between supervisors. State and Choices restore a window that was deleted.
type progress struct {
	Steps       int             `json:"steps"`
	Elapsed     time.Duration   `json:"elapsed"`
	Replayed    int             `json:"replayed,omitempty"`
	TriedCheck  string          `json:"tried_check,omitempty"`
	Taken       string          `json:"taken,omitempty"`        // the last milestone that passed since the person gave a task
	TestsRun    int             `json:"tests_run,omitempty"`    // by the check, at its trial or at the last pass
	Recount     bool            `json:"recount,omitempty"`      // TestsRun was taken with pending work, which may have lost some
	CheckFailed bool            `json:"check_failed,omitempty"` // before the pending work
	State       string          `json:"state,omitempty"`
	Choices     []window.Choice `json:"choices,omitempty"`
	Milestones  []string        `json:"milestones,omitempty"` // that have passed review
	PassedOn    map[string]pass `json:"passed_on,omitempty"`
	Reviewed    string          `json:"reviewed,omitempty"` // the snapshot on which the last of them did
	Passed      string          `json:"passed,omitempty"`   // the snapshot on which work last passed its gates
	Stages      []string        `json:"stages,omitempty"`   // of the workflow; those that have passed are among the milestones
	Pursuit     pursuit         `json:"pursuit,omitzero"`
	Waiting     *awaited        `json:"waiting,omitempty"`
	Shown       []step.Override `json:"shown,omitempty"` // in the worker's last prompt
	Recent      []step.Past     `json:"recent,omitempty"`
}

func (p *progress) remember(past step.Past) {
	a := &past.Action
	for _, text := range []*string{&a.Path, &a.Content, &a.Old, &a.New, &a.Pattern, &a.Cmd, &a.Question, &a.Choice, &a.Reason, &a.Undo, &a.Summary} {
		*text = render.Cut(*text, 8<<10)
	}
	// Old ones go in batches, so that the start of the list stays the same for a provider's cache.
	if p.Recent = append(p.Recent, past); len(p.Recent) > mostRecent {
		p.Recent = slices.Delete(p.Recent, 0, mostRecent/4)
	}
}

func (r *Run) loadProgress() (progress, error) {
	return durable.ReadOrZero[progress](r.path(progressFile))
}

func (t *task) saveProgress() error {
	t.choosing.Lock()
	defer t.choosing.Unlock()
	now := time.Now()
	t.progress.Elapsed, t.since = t.progress.Elapsed+now.Sub(t.since), now
	saved := t.progress
	saved.Recent = slices.Clone(saved.Recent)
	for i := range saved.Recent { // the full outputs are in the window
		saved.Recent[i].Output = render.Cut(saved.Recent[i].Output, 2<<10)
	}
	return durable.WriteJSON(t.path(progressFile), saved)
}

// context gathers, afresh from the files, all that the worker will know.
func (t *task) context(number int) (step.Context, error) {
	if err := t.guardMounts(); err != nil {
		return step.Context{}, err
	}
	state, err := t.readState()
	if err != nil {
		return step.Context{}, err
	}
	overrides, err := t.showOverrides()
	a := t.assignment
	return step.Context{
		Number: number, Task: a.text, Check: t.settings.Check, Guide: t.guide(), Briefing: t.briefing, Skill: a.skill, ShortSkill: a.shortSkill,
		State: state, Overrides: overrides, Recent: t.progress.Recent,
	}, err
}

// readState returns STATE.md, which the person may have edited.
func (t *task) readState() (string, error) {
	t.choosing.Lock()
	defer t.choosing.Unlock()
	state, err := t.window.Page(window.StateFile).Update(func(text string) string { return cmp.Or(text, t.progress.State) })
	if err == nil {
		t.progress.State = state
	}
	return state, err
}

// guide tells the worker its role, and the gates beside the check.
func (t *task) guide() string {
	a, set := t.assignment, t.settings.Gates
	lines := []string{a.role.Prompt()}
	add := func(applies bool, format string, args ...any) {
		if applies {
			lines = append(lines, fmt.Sprintf(format, args...))
		}
	}
	forbidden := slices.Concat(a.bounds.Forbidden, t.settings.Protect)
	add(len(a.bounds.Allowed) > 0, "Change only these paths: %s", strings.Join(a.bounds.Allowed, " "))
	add(len(forbidden) > 0, "Changes to these paths are taken back: %s", strings.Join(forbidden, " "))
	add(set.Build != "", "Keep `%s` passing: steps that leave it broken are taken back.", set.Build)
	for _, command := range a.validate {
		add(true, "This must pass too: %s", command)
	}
	add(len(set.Tests) > 0, "A test must fail without your change. If behaviour is to stay the same, put the line `Refactor: yes` in your summary.")
	add(set.Measure.Command != "", "The number that `%s` prints must go %s, with a tolerance of %v.", set.Measure.Command, set.Measure.Direction, set.Measure.Tolerance)
	if t.hasLedger() {
		add(true, "`sbx trace` must pass on PROJECT.md and decisions/.")
		add(len(a.serves) == 0, "Say in your summary which of their ids the work serves, in a line such as `Serves: M1`. "+
			"If the work completes a milestone, add a cell `done` to its row: a reviewer then holds the work against it.")
	}
	for _, limit := range t.settings.Network.Publish {
		add(t.briefed, "Standing limit: %s", publish.Describe(limit))
	}
	for i, why := range t.progress.Pursuit.Abandoned {
		add(true, "Route %d was given up and taken back, so do not repeat it: %s", i+1, why)
	}
	return strings.TrimSpace(strings.Join(lines, "\n"))
}

// reach is how the loop calls the present model.
func (t *task) reach() step.Model {
	return step.Model{
		Name: t.model.Name, Endpoint: t.model.Endpoint, API: step.API(t.model.API), Remote: !egress.IsLocal(t.model.Model),
		Key: t.proxy.Placeholder(t.model.Secret), ContextTokens: t.model.Context, ReplyTokens: t.model.Reply,
		Proxy: proxyURL(), CA: t.proxy.CA(),
	}
}
