package runner

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"sbx/egress"
	"sbx/internal/record"
	"sbx/internal/render"
	"sbx/runner/step"
	"sbx/runner/window"
)

// mostRecent is how many past actions are kept. The loop shows as many as fit.
const mostRecent = 16

// rootPages are also at the project's root when the work is in place.
var rootPages = []string{window.StateFile, window.ChoicesFile}

// progress is what a task keeps between supervisors. State and Choices restore a window that was deleted.
type progress struct {
	Steps      int             `json:"steps"`
	Elapsed    time.Duration   `json:"elapsed"`
	Replayed   int             `json:"replayed,omitempty"`
	TriedCheck string          `json:"tried_check,omitempty"`
	State      string          `json:"state,omitempty"`
	Choices    []window.Choice `json:"choices,omitempty"`
	Milestones []string        `json:"milestones,omitempty"` // that have passed review
	Recent     []step.Past     `json:"recent,omitempty"`
}

func (p *progress) remember(past step.Past) {
	for _, text := range []*string{&past.Action.Content, &past.Action.Old, &past.Action.New, &past.Action.Cmd} {
		*text = render.Cut(*text, 8<<10)
	}
	// Old ones go in batches, so that the start of the list stays the same for a provider's cache.
	if p.Recent = append(p.Recent, past); len(p.Recent) > mostRecent {
		p.Recent = slices.Delete(p.Recent, 0, mostRecent/4)
	}
}

func (r *Run) loadProgress() (p progress, err error) {
	if err := readJSON(r.path(progressFile), &p); !errors.Is(err, fs.ErrNotExist) {
		return p, err
	}
	return p, nil
}

func (t *task) saveProgress() error {
	now := time.Now()
	t.progress.Elapsed, t.since = t.progress.Elapsed+now.Sub(t.since), now
	saved := t.progress
	saved.Recent = slices.Clone(saved.Recent)
	for i := range saved.Recent { // the full outputs are in the window
		saved.Recent[i].Output = render.Cut(saved.Recent[i].Output, 2<<10)
	}
	return writeJSON(t.path(progressFile), saved)
}

// context gathers, afresh from the files, all that the loop will know.
func (t *task) context(number int) (step.Context, error) {
	if err := t.guardMounts(); err != nil {
		return step.Context{}, err
	}
	state, err := t.window.Page(window.StateFile).Update(func(text string) string { return cmp.Or(text, t.progress.State) })
	if err != nil {
		return step.Context{}, err
	}
	t.progress.State = state // the person may have edited it
	overrides, err := t.overrides()
	if err != nil {
		return step.Context{}, err
	}
	return step.Context{
		Model: step.Model{
			Name: t.model.Name, Endpoint: t.model.Endpoint, API: step.API(t.model.API), Remote: !egress.IsLocal(t.model.Model),
			Key: t.proxy.Placeholder(t.model.Secret), ContextTokens: t.model.Context, ReplyTokens: t.model.Reply,
			Proxy: proxyURL(), CA: t.proxy.CA(),
		},
		Number: number, Task: t.Task, Check: t.settings.Check, Skill: t.skill, ShortSkill: t.shortSkill,
		State: state, Overrides: overrides, Recent: t.progress.Recent,
	}, nil
}

// overrides reads the person's overrides, and records each one that is new.
func (t *task) overrides() (overrides []step.Override, err error) {
	text, err := t.window.Page(window.ChoicesFile).Update(func(text string) string { return window.WithChoices(text, t.progress.Choices) })
	if err != nil {
		return nil, err
	}
	choices := window.ParseChoices(text)
	for _, c := range choices {
		i := slices.IndexFunc(t.progress.Choices, func(made window.Choice) bool { return made.Number == c.Number })
		if i >= 0 && t.progress.Choices[i].Override != c.Override {
			t.progress.Choices[i].Override = c.Override
			t.tell(record.KindOverride, "override of %s: %s", c.ID(), cmp.Or(render.Line(c.Override, 500), "withdrawn"))
		}
	}
	for _, c := range slices.Concat(choices, t.rootChoices) {
		if c.Override != "" && !slices.ContainsFunc(overrides, func(o step.Override) bool { return o.ID == c.ID() }) {
			overrides = append(overrides, step.Override{ID: c.ID(), Question: c.Question, Choice: c.Choice, Text: c.Override})
		}
	}
	return overrides, nil
}

// writePage changes a page in the window and, when the work is in place, at the root.
func (t *task) writePage(name string, change func(string) string) error {
	_, err := t.window.Page(name).Update(change)
	if err == nil && t.hasRootPages() {
		_, err = window.RootPage(t.Project.Path, name).Update(change)
	}
	return err
}

// readRootPages starts work in place from what the last run left at the root.
func (t *task) readRootPages() error {
	if err := t.withholdRootPages(); err != nil || !t.hasRootPages() {
		return err
	}
	state, err := window.RootPage(t.Project.Path, window.StateFile).Update(func(text string) string { return text })
	if err != nil {
		return err
	}
	choices, err := window.RootPage(t.Project.Path, window.ChoicesFile).Update(func(text string) string { return window.WithChoices(text, nil) })
	if strings.TrimSpace(state) != "" {
		t.progress.State = state
	}
	t.rootChoices = window.ParseChoices(choices)
	return err
}
