// Package library reads a skill library: its workflow.json, its skills and its fixtures.
package library

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/config"
	"sbx/runner/gates"
	"sbx/runner/qualify"
)

const (
	workflowFile = "workflow.json"
	requestsFile = "docs/trials/tools/requests.json"
)

// A Library is read whole at the start, so that work on it changes no run's criteria.
type Library struct {
	Dir      string
	Entries  []Entry
	Fixtures []qualify.Fixture
	Files    []string // that its texts came from
	stages   map[string]Stage
}

// An Entry is a state in which a project can be, and the stages that follow from it.
type Entry struct {
	State, Note string
	Stages      []string
}

// A Skill is instructions for one kind of work.
type Skill struct {
	Name, Text, Short string
	When              string // it is to be called on, if the workflow says
}

// A Stage is work under one skill, with its own gate.
type Stage struct {
	Skill
	Title, Description, DoneWhen string
	Role                         gates.Role
	Others                       []Skill // that it may call on
	Once                         bool    // a run that has passed it does not enter it again
}

type step struct {
	Order                int
	Slug                 string `json:"prompt_slug"`
	Title, Description   string
	DoneWhen             string `json:"done_when"`
	Branches             []string
	Required, Repeatable *bool
	Role                 gates.Role
}

type workflow struct {
	Steps   []step
	Entries []struct {
		State, Start, Note string
		Then               []string
	}
	Throughout []struct{ When, Skill string }
}

// NameOf returns the name of the skill that a slug of the workflow stands for.
func NameOf(slug string) string {
	return strings.ReplaceAll(strings.TrimPrefix(strings.TrimSpace(slug), "task_"), "_", "-")
}

// Open reads the library in dir, through no link.
func Open(dir string) (*Library, error) {
	l := &Library{Dir: dir, stages: map[string]Stage{}}
	var w workflow
	if err := l.decode(workflowFile, &w); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the skill library %s has no %s: set `skills` to the folder that holds that and skills/", dir, workflowFile)
	} else if err != nil {
		return nil, err
	}
	if len(w.Steps) == 0 {
		return nil, fmt.Errorf("%s has no steps: list them", filepath.Join(dir, workflowFile))
	}
	slices.SortStableFunc(w.Steps, func(a, b step) int { return cmp.Compare(a.Order, b.Order) })
	l.Entries = w.entries()
	for _, entry := range l.Entries { // one may lead to a skill that is no step
		for _, name := range entry.Stages {
			if !slices.ContainsFunc(w.Steps, func(s step) bool { return NameOf(s.Slug) == name }) {
				w.Steps = append(w.Steps, step{Slug: name})
			}
		}
	}
	for _, s := range w.Steps {
		if err := l.addStage(w, s); err != nil {
			return nil, fmt.Errorf("%s: %w", filepath.Join(dir, workflowFile), err)
		}
	}
	return l, l.readFixtures()
}

func (l *Library) read(name string) (string, error) {
	text, err := config.ReadBelow(l.Dir, name)
	if path := filepath.Join(l.Dir, name); err == nil && !slices.Contains(l.Files, path) {
		l.Files = append(l.Files, path)
	}
	return text, err
}

func (l *Library) decode(name string, into any) error {
	text, err := l.read(name)
	if err != nil {
		return err
	}
	err = json.Unmarshal([]byte(text), into)
	if syntax, is := errors.AsType[*json.SyntaxError](err); is {
		name += fmt.Sprint(":", 1+strings.Count(text[:syntax.Offset], "\n"))
	}
	if err != nil {
		return fmt.Errorf("%s cannot be read as JSON of its kind: %w", filepath.Join(l.Dir, name), err)
	}
	return nil
}

// entries returns those that the workflow lists. With none, a project enters at the first step that is not yet done.
func (w workflow) entries() (all []Entry) {
	for _, e := range w.Entries {
		entry := Entry{State: e.State, Note: e.Note}
		for _, slug := range append([]string{e.Start}, e.Then...) {
			entry.Stages = append(entry.Stages, NameOf(slug))
		}
		all = append(all, entry)
	}
	for i := 0; len(w.Entries) == 0 && i < len(w.Steps); i++ {
		entry := Entry{State: "The first thing that is not done yet: " + cmp.Or(w.Steps[i].DoneWhen, w.Steps[i].Title)}
		for j, s := range w.Steps[i:] {
			if j == 0 || s.Required == nil || *s.Required {
				entry.Stages = append(entry.Stages, NameOf(s.Slug))
			}
		}
		all = append(all, entry)
	}
	return all
}

func (l *Library) addStage(w workflow, s step) (err error) {
	stage := Stage{Title: s.Title, Description: s.Description, DoneWhen: s.DoneWhen, Once: s.Repeatable != nil && !*s.Repeatable}
	if stage.Skill, err = l.Skill(NameOf(s.Slug)); err != nil {
		return err
	}
	if stage.Role, err = gates.ParseRole(string(cmp.Or(s.Role, roleOf(stage.Name)))); err != nil {
		return fmt.Errorf("the role of %s: %w", stage.Name, err)
	}
	if stage.Role == gates.Reviewer {
		return fmt.Errorf("%s has the role reviewer, who hands back no work: give it another", stage.Name)
	}
	stage.Title = cmp.Or(stage.Title, stage.Name)
	stage.DoneWhen = cmp.Or(stage.DoneWhen, "all that this skill asks for is delivered:\n"+cmp.Or(stage.Short, stage.Text))
	others := w.Throughout
	for _, slug := range s.Branches {
		others = append(slices.Clip(others), struct{ When, Skill string }{Skill: slug})
	}
	for _, other := range others {
		skill, err := l.Skill(NameOf(other.Skill))
		if skill.When = other.When; err != nil {
			return err
		}
		if skill.Name != stage.Name && !slices.ContainsFunc(stage.Others, func(had Skill) bool { return had.Name == skill.Name }) {
			stage.Others = append(stage.Others, skill)
		}
	}
	l.stages[stage.Name] = stage
	return nil
}

// roleOf goes by the verb with which a skill's name begins.
func roleOf(skill string) gates.Role {
	switch verb, _, _ := strings.Cut(skill, "-"); verb {
	case "choose", "map", "research", "scope":
		return gates.Researcher
	case "prove", "qa", "test", "verify":
		return gates.Tester
	}
	return gates.Builder
}

// Skill reads one, with its short form if it has one.
func (l *Library) Skill(name string) (s Skill, err error) {
	if s.Name = name; name == "" || strings.Contains(name, "/") || strings.HasPrefix(name, ".") {
		return s, fmt.Errorf("%q cannot name a skill: write the name of a folder in skills/", name)
	}
	if s.Text, err = l.read(filepath.Join("skills", name, "SKILL.md")); errors.Is(err, fs.ErrNotExist) {
		return s, fmt.Errorf("the skill %s is missing: add skills/%[1]s/SKILL.md to %s", name, l.Dir)
	} else if err != nil {
		return s, err
	}
	if s.Short, err = l.read(filepath.Join("compact", name+".md")); errors.Is(err, fs.ErrNotExist) {
		return s, nil
	}
	return s, err
}

// Stage returns the stage of that name.
func (l *Library) Stage(name string) (Stage, error) {
	stage, known := l.stages[name]
	if !known {
		return stage, fmt.Errorf("the workflow has no stage %q: pass --stages with one of these, or with any of their parts\n%s", name, l.Ways())
	}
	return stage, nil
}

// Ways lists the entries, a line each, from 1.
func (l *Library) Ways() string {
	lines := make([]string, len(l.Entries))
	for i, e := range l.Entries {
		lines[i] = strings.Join(strings.Fields(fmt.Sprintf("%d. %s (%s) %s", i+1, e.State, strings.Join(e.Stages, ","), e.Note)), " ")
	}
	return strings.Join(lines, "\n")
}

func (l *Library) readFixtures() error {
	folders, err := os.ReadDir(filepath.Join(l.Dir, "fixtures"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var requests map[string]string
	if err := l.decode(requestsFile, &requests); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, folder := range folders {
		if folder.Type().IsRegular() {
			continue
		}
		f, err := qualify.Open(l.Dir, filepath.Join("fixtures", folder.Name()))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		f.Skill, f.Request = NameOf(f.Skill), cmp.Or(f.Request, requests[f.Name])
		l.Fixtures = append(l.Fixtures, f)
	}
	return nil
}

// FixturesFor names those on which a model must pass before it is trusted with a skill.
func (l *Library) FixturesFor(skill string) (names []string) {
	for _, f := range l.Fixtures {
		if f.Skill == skill {
			names = append(names, f.Name)
		}
	}
	return names
}
