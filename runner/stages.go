package runner

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"sbx/checkpoint/rules"
	"sbx/internal/config"
	"sbx/internal/program"
	"sbx/internal/render"
	"sbx/runner/gates"
	"sbx/runner/library"
	"sbx/runner/loop"
	"sbx/runner/models"
	"sbx/runner/step"
)

// namedStages returns the stages that the person has named, if any.
func (t *task) namedStages(list string) (names []string, err error) {
	if list != "" && t.library == nil {
		return nil, errors.New("--stages needs a skill library: set `skills` in an approved sbx.toml, and leave out --skill")
	}
	for name := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == ' ' }) {
		stage, err := t.library.Stage(library.NameOf(name))
		if err != nil {
			return nil, err
		}
		names = append(names, stage.Name)
	}
	return names, nil
}

// stagesOf returns an assignment for each stage of the workflow that has yet to pass.
func (t *task) stagesOf(whole assignment) (assignments []assignment, err error) {
	if len(t.progress.Stages) > 0 {
		if err := t.dropUndoneMilestones(); err != nil && !errors.Is(err, errUnpassed) {
			return nil, err
		}
	}
	if t.library == nil {
		if left := t.progress.stagesLeft(); len(left) > 0 {
			return nil, fmt.Errorf("the run is at the stage %s, and no skill library is in force: set `skills` again and approve it, or start a new run", left[0])
		}
		return nil, nil
	}
	hidden, own := rules.NewPatterns(asHidden(t.Withheld...)...), t.Project.namesIn(t.library.Files...)
	if i := slices.IndexFunc(own, func(name string) bool { return hidden.Covers(name, false) }); i >= 0 {
		return nil, fmt.Errorf("%s would go into prompts, but it is confidential: use a model that may see it, or another skill library", own[i])
	}
	if len(t.progress.stagesLeft()) == 0 {
		if err := t.enterWorkflow(whole.text); err != nil {
			return nil, err
		}
	}
	var unproven []string
	left := t.progress.stagesLeft()
	for i, name := range left {
		stage, err := t.library.Stage(name)
		if err != nil {
			return nil, err
		}
		a := t.assignmentFor(stage, whole)
		if a.last = i == len(left)-1; !t.byHand {
			model, err := t.modelFor(a.role, a.fixtures...)
			if lacking := t.scores.Unpassed(t.model.Model, a.fixtures); err != nil && len(lacking) > 0 {
				unproven = append(unproven, lacking...)
			} else if err := cmp.Or(err, t.fits(a, model.Model)); err != nil {
				return nil, fmt.Errorf("the stage %s: %w", name, err)
			}
		}
		assignments = append(assignments, a)
	}
	if len(unproven) > 0 { // said now, so that the run does not come to wait halfway
		return nil, &Ending{State: Waiting, Reason: fmt.Sprintf("%s has not passed the fixtures for its stages: run `%s`",
			models.Describe(t.model.Model, t.flags.Wish), t.qualifyCommand(unproven...))}
	}
	return assignments, nil
}

func (t *task) fits(a assignment, model config.Model) error {
	if _, own := t.worker.(ownLoop); !own {
		return nil
	}
	return loop.Fits(step.Context{
		Model: step.Model{ContextTokens: model.Context, ReplyTokens: model.Reply}, Task: a.text, Guide: a.role.Prompt(), Skill: a.skill, ShortSkill: a.shortSkill,
	})
}

func (t *task) assignmentFor(stage library.Stage, whole assignment) assignment {
	a := whole
	a.id, a.milestone, a.role, a.fixtures = stage.Name, stage.Name, cmp.Or(t.flags.Role, stage.Role), t.library.FixturesFor(stage.Name)
	a.skill, a.shortSkill, a.subject = stage.Text, stage.Short, render.Line(stage.Title+": "+whole.subject, 70)
	aim := strings.TrimSpace(stage.Title+". "+stage.Description) + "\nIt is finished when " + stage.DoneWhen
	a.text = whole.text + "\n\nFor now, do only this stage of the work. A reviewer will hold your work against it:\n" + aim
	a.criteria = aim + "\n\nIt is one stage of this task:\n" + whole.text
	for _, part := range []string{"workflow.json", "skills", "compact", "fixtures"} { // the work must not ease the next run's criteria
		for _, name := range t.Project.namesIn(filepath.Join(t.library.Dir, part)) {
			a.bounds.Forbidden = append(a.bounds.Forbidden, "/"+name)
		}
	}
	for _, other := range stage.Others {
		path := t.window.Path + "/" + skillPage(other.Name)
		a.text += strings.TrimSuffix(fmt.Sprintf("\nRead %s if you need that skill: %s", path, other.When), ": ")
		a.pages = append(a.pages, handout{skillPage(other.Name), other.Text})
	}
	return a
}

// A handout is a text that the worker finds in the run's window.
type handout struct{ name, text string }

func skillPage(name string) string { return "skill-" + name + ".md" }

// enterWorkflow has a researcher look at the project, and name the entry that fits.
func (t *task) enterWorkflow(task string) error {
	defer t.turns.take()()
	t.workMu.Lock()
	defer t.workMu.Unlock()
	entries := t.library.Entries
	for round := 0; len(entries) > 1 && !t.byHand && round < gates.Rounds; round++ {
		t.say("a researcher finds where the project stands")
		words, err := t.consult(gates.Researcher, fmt.Sprintf("Look at the project and at the task, and find which of these fits best. "+
			"End with a summary whose first line is ENTRY and its number, and then give your reasons.\n\n%s\n\n# The task\n%s", t.library.Ways(), render.Cut(task, 4000)), nil)
		if err := cmp.Or(t.saveProgress(), err); err != nil {
			return err
		}
		if said := regexp.MustCompile(`(?im)^[\s#*]*(?:entry[\s*:#]*)?(\d+)\b`).FindStringSubmatch(words); said != nil {
			if n, _ := strconv.Atoi(said[1]); n >= 1 && n <= len(entries) {
				entries = entries[n-1 : n]
			}
		}
	}
	if len(entries) > 1 {
		return &Ending{State: Waiting, Reason: program.Sprintf("say where the project stands, with `sbx up --stages LIST`:\n%s", t.library.Ways())}
	}
	stages := slices.DeleteFunc(slices.Clone(entries[0].Stages), func(name string) bool {
		stage, _ := t.library.Stage(name) // each of an entry's is known
		return stage.Once && slices.Contains(t.progress.Milestones, name)
	})
	if len(stages) == 0 { // the task needs some stage's gate
		stages = entries[0].Stages
	}
	t.progress.enter(stages)
	t.note("the project enters the workflow here: %s\nstages: %s", render.Line(entries[0].State, 300), strings.Join(t.progress.Stages, ", "))
	return t.saveProgress()
}

// enter sets out on stages afresh, whichever of them have passed before.
func (p *progress) enter(stages []string) {
	p.Stages = nil
	for _, name := range stages {
		if !slices.Contains(p.Stages, name) {
			p.Stages = append(p.Stages, name)
		}
	}
	p.Milestones = slices.DeleteFunc(p.Milestones, func(name string) bool { return slices.Contains(stages, name) })
}

func (p *progress) stagesLeft() []string {
	return slices.DeleteFunc(slices.Clone(p.Stages), func(name string) bool { return slices.Contains(p.Milestones, name) })
}

func (t *task) kindOf(a assignment) string {
	if slices.Contains(t.progress.Stages, a.id) {
		return "stage"
	}
	return "milestone"
}
