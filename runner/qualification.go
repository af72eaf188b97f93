package runner

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/checkpoint/rules"
	"sbx/checkpoint/tree"
	"sbx/egress"
	"sbx/internal/config"
	"sbx/internal/money"
	"sbx/internal/paths"
	"sbx/internal/program"
	"sbx/internal/record"
	"sbx/internal/render"
	"sbx/runner/gates"
	"sbx/runner/library"
	"sbx/runner/models"
	"sbx/runner/qualify"
	"sbx/runner/window"
)

// candidate is the role of a model that is being scored. The fixture's request is its only prompt.
const candidate gates.Role = "candidate"

const examRun = "qualify"

// A Qualification is one model's attempt at one fixture.
type Qualification struct {
	qualify.Result
	Model    string       `json:"model"`
	Endpoint string       `json:"endpoint"`
	Roles    []gates.Role `json:"roles,omitempty"`
	Skill    string       `json:"skill,omitempty"`
	Report   string       `json:"report"`
	Spent    money.Micros `json:"spent_usd"`
	Record   string       `json:"record"`
}

// An exam is a task whose whole work is a report on a fixture.
type exam struct {
	fixture   qualify.Fixture
	skill     library.Skill
	skillFile string
	report    *string // once there is one
}

// Qualify scores the model that flags pick on the named fixtures, or on the built-in ones, under one cap, and
// saves each score. An *Ending means that a limit or a stop came first, and that fixture has no score.
func (p *Project) Qualify(ctx context.Context, names []string, flags Flags, console Console) (done []Qualification, err error) {
	loaded, err := p.settings(flags)
	if err != nil {
		return nil, err
	}
	if pending := loaded.Pending; pending != nil && len(pending.Ignored) > 0 {
		console.Say(fmt.Sprintf("%s is not approved, so these settings are ignored: %s", pending.Path, strings.Join(pending.Ignored, ", ")))
	}
	exams, err := examsFor(names, loaded.Config.Gates.Skills)
	if err != nil {
		return nil, err
	}
	origin := ""
	for _, e := range exams {
		if window.StopRequested(p.Path) {
			return done, errStopFile
		}
		q, err := p.examine(ctx, e, p.settingsForExam(loaded.Config, e, flags), flags, &origin, console)
		if err != nil {
			return done, err
		}
		done = append(done, q)
	}
	return done, nil
}

func examsFor(names []string, skills string) (exams []*exam, err error) {
	known, err := qualify.BuiltIn()
	if err != nil {
		return nil, err
	}
	var lib *library.Library
	if len(names) == 0 {
		names = fixtureNames(known)
	} else if skills != "" {
		if lib, err = library.Open(skills); err != nil {
			return nil, err
		}
		known = append(slices.Clone(lib.Fixtures), known...)
	}
	for _, name := range names {
		e := &exam{}
		switch i := slices.IndexFunc(known, func(f qualify.Fixture) bool { return f.Name == name }); {
		case i >= 0:
			e.fixture = known[i]
		case strings.Contains(name, "/"):
			dir, err := filepath.Abs(name)
			if dir = paths.WithoutLinks(dir); err == nil {
				e.fixture, err = qualify.Open(filepath.Dir(dir), filepath.Base(dir))
			}
			if err != nil {
				return nil, fmt.Errorf("read the fixture: %w", err)
			}
			if j := slices.IndexFunc(known, func(f qualify.Fixture) bool { return f.Dir != "" && paths.WithoutLinks(f.Dir) == dir }); j >= 0 {
				e.fixture = known[j]
			}
		default:
			return nil, fmt.Errorf("no fixture is named %q: name a folder, such as ./%s, or one of %s", name, name, strings.Join(fixtureNames(known), ", "))
		}
		if lib != nil && slices.Contains(lib.FixturesFor(e.fixture.Skill), e.fixture.Name) && e.fixture.Skill != "" {
			if e.skill, err = lib.Skill(e.fixture.Skill); err != nil {
				return nil, err
			}
			e.skillFile = filepath.Join(lib.Dir, "skills", e.skill.Name, "SKILL.md")
		}
		exams = append(exams, e)
	}
	return exams, nil
}

func fixtureNames(fixtures []qualify.Fixture) (names []string) {
	for _, f := range fixtures {
		names = append(names, f.Name)
	}
	return names
}

// settingsForExam keeps the models and the limits. Any grant, and the project's image, could lead to the answers.
func (p *Project) settingsForExam(c config.Config, e *exam, flags Flags) config.Config {
	bare := config.Config{
		Mode: c.Mode, Engine: c.Engine, CommandTimeout: c.CommandTimeout, Models: c.Models, Budget: c.Budget, Resources: c.Resources,
		Notify: config.Notify{NoDesktop: true},
		Network: config.Network{
			Allow: p.profileIfAny(flags.Agent).Hosts, Deny: c.Network.Deny, Hosts: c.Network.Hosts, CA: c.Network.CA, KeepSent: c.Network.KeepSent, Project: c.Network.Project,
		},
	}
	for _, s := range c.Secrets {
		if slices.ContainsFunc(c.Models, func(m config.Model) bool { return m.Secret == s.Name }) {
			bare.Secrets = append(bare.Secrets, s)
		}
	}
	// What is copied out of the project keeps its class.
	var paths []string
	if e.fixture.Dir != "" {
		_ = filepath.WalkDir(e.fixture.Dir, func(path string, _ os.DirEntry, _ error) error { // Unpack reports what cannot be read
			paths = append(paths, path)
			return nil
		})
		paths = p.namesIn(append(paths, cmp.Or(e.skillFile, e.fixture.Dir))...)
	}
	for _, class := range c.Confidential {
		patterns := rules.NewPatterns(asHidden(class.Pattern)...)
		if slices.ContainsFunc(paths, func(name string) bool { return patterns.Covers(name, false) }) {
			class.Pattern = "*"
		}
		bare.Confidential = append(bare.Confidential, class)
	}
	return bare
}

// examsFolder, in a project's state, has a link to the scratch project of each qualification under way.
const examsFolder = "exams"

// examRuns returns the runs of those qualifications.
func (p *Project) examRuns() (runs []*Run) {
	signs, _ := os.ReadDir(p.stateDir(examsFolder)) // most projects have none
	for _, sign := range signs {
		if dir, err := os.Readlink(p.stateDir(examsFolder, sign.Name())); err == nil {
			r := &Run{Project: p.project(dir), manifest: manifest{Name: examRun}}
			if held, _ := r.presence().Held(); held {
				runs = append(runs, r)
			}
		}
	}
	return runs
}

// examine makes a project of the fixture and a run in that, and keeps only the run's record. The first run's ID goes in origin.
func (p *Project) examine(ctx context.Context, e *exam, c config.Config, flags Flags, origin *string, console Console) (q Qualification, err error) {
	dir, err := os.MkdirTemp("", "sbx-fixture-")
	if err != nil {
		return q, err
	}
	scratch := p.project(paths.WithoutLinks(dir))
	defer func() {
		err = cmp.Or(err, tree.RemoveAll(dir), tree.RemoveAll(scratch.stateDir("store")), tree.RemoveAll(filepath.Join(p.Cache, "projects", scratch.key)))
	}()
	sign := p.stateDir(examsFolder, filepath.Base(dir))
	defer os.Remove(sign) // one that stays leads to no run
	if err := cmp.Or(p.prepare(), os.MkdirAll(filepath.Dir(sign), 0o700), os.Symlink(scratch.Path, sign), e.fixture.Unpack(dir)); err != nil {
		return q, err
	}
	t, job := &task{exam: e}, Job{Name: examRun, Task: "Qualify on the fixture " + e.fixture.Name, Flags: flags}
	if t.worker, err = p.workerFor(t, job, flags); err != nil {
		return q, err
	}
	if err := t.prepare(ctx, p, &c, flags, job, nil); err != nil {
		return q, err
	}
	score := gates.Score{Model: t.model.Name, Endpoint: t.model.Endpoint, Fixture: e.fixture.Name}
	if egress.IsLocal(t.model.Model) {
		score.Edition = models.Edition(ctx, t.model.Model)
	}
	t.spares = nil // no other model may finish for it
	r, err := scratch.newRun(job)
	if err != nil {
		return q, err
	}
	r.Origin = *origin
	if t.supervisor, err = r.superviseAlone(ctx, console); err != nil {
		return q, err
	}
	flags.Config = "" // it is the project's
	t.configure(config.Loaded{Config: c}, flags)
	result, err := t.leave(t.work(job))
	if t.fresh {
		return q, cmp.Or(err, error(&result.Ending))
	}
	*origin = cmp.Or(*origin, r.ID)
	_, kept := scratch.Remove(context.WithoutCancel(ctx), r.Name, true, console)
	source, _ := scratch.removedRecord(r.Name)
	if e.report == nil {
		return q, cmp.Or(err, error(&result.Ending))
	}
	q = Qualification{e.fixture.Score(*e.report), score.Model, score.Endpoint, e.fixture.Roles, e.fixture.Skill, *e.report, result.Spent, source.Path}
	return q, cmp.Or(err, kept, p.keepScore(context.WithoutCancel(ctx), q, score))
}

func (p *Project) keepScore(ctx context.Context, q Qualification, score gates.Score) error {
	score.Held, score.Of, score.Passed = q.Holds, q.Planted, q.Passed
	return p.withClerk(ctx, func(c clerk) error {
		text := fmt.Sprintf("%s at %s was scored, with the record in %s\n%s", q.Model, q.Endpoint, q.Record, q.Result)
		if err := keep(c.record, record.KindNote, text); err != nil {
			return err
		}
		return gates.AddScore(p.State, score, q.Roles)
	})
}

// sitExam asks for the report, and returns the run's ending.
func (t *task) sitExam() error {
	f := t.exam.fixture
	if slices.Contains(t.Withheld, "*") {
		return fmt.Errorf("fixture %s is confidential, and this model may not see it: score one that may", f.Name)
	}
	if f.Dir != "" { // the host image has the system's folders
		test := "test ! -e " + render.Shell(filepath.Join(paths.WithoutLinks(f.Dir), qualify.AnswersFile))
		if v, err := t.script(agent, "seal", test, "seal"); err != nil || !v.passed {
			return cmp.Or(err, fmt.Errorf("%s is in a folder that every container can read, answers and all: move it, as into your home", f.Dir))
		}
	}
	request := cmp.Or(f.Request, "Examine this project, and find all that is wrong with it.") +
		"\n\nYour work is a report, and nothing that you change is kept. End with the whole report as your summary: each finding with its file, and the exact names, values and lines that show it."
	t.workMu.Lock()
	defer t.workMu.Unlock()
	report, err := t.ask(candidate, question{text: request, skill: t.exam.skill.Text, shortSkill: t.exam.skill.Short}, nil)
	if err != nil {
		return err
	}
	t.exam.report = &report
	t.note("the report: %s", report)
	return &Ending{State: Done, Reason: "the report was scored: " + f.Score(report).String()}
}

// qualifyCommand is what to type to score the run's model.
func (t *task) qualifyCommand(fixtures ...string) string {
	words := []string{"qualify"}
	for _, flag := range [][2]string{{"--agent", t.flags.Agent}, {"--model", t.flags.Model}, {"--endpoint", t.flags.Endpoint}} {
		if flag[1] != "" {
			words = append(words, flag[0], flag[1])
		}
	}
	if !t.flags.NamesModel() && t.flags.Agent == "" && len(t.steering.approved.Models) > 1 && t.model.Name != "" {
		words = append(words, "--model", t.model.Name)
	}
	words = append(words, slices.Compact(slices.Sorted(slices.Values(fixtures)))...)
	return program.Name() + " " + commandLine(words)
}
