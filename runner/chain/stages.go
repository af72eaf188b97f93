package chain

import (
	"errors"
	"slices"

	"sbx/runner/gates"
	"sbx/runner/plan"
	"sbx/runner/trace"
)

// A Stage is one link of the chain.
type Stage string

// The stages.
const (
	Brief       Stage = "brief"
	Decisions   Stage = "decisions"
	Design      Stage = "design"
	Scaffolding Stage = "scaffold"
	Roadmap     Stage = "roadmap"
	Harness     Stage = "harness"
	Tasks       Stage = "plan"
	Refit       Stage = "refit" // of a harness that does not suit the plan
)

// Stages lists the project's, in order.
func (p Project) Stages() []Stage {
	if len(p.Sources) > 0 {
		return []Stage{Roadmap, Harness, Tasks, Refit}
	}
	return []Stage{Brief, Decisions, Design, Scaffolding, Harness, Tasks, Refit}
}

type link struct {
	subject, path string
	check         func(*audit)
}

func (s Stage) link() link {
	return map[Stage]link{
		Brief:       {"Write the brief", BriefFile, (*audit).checkBrief},
		Decisions:   {"Record the first decisions", "decisions", (*audit).checkDecisions},
		Design:      {"Write the design", DesignFile, (*audit).checkDesign},
		Scaffolding: {"Scaffold the project", ScaffoldFile, (*audit).checkScaffold},
		Roadmap:     {"Derive the roadmap", RoadmapFile, (*audit).checkRoadmap},
		Harness:     {"Set up the harness", plan.CatalogFile, (*audit).checkHarness},
		Tasks:       {"Write the plan", plan.CatalogFile, (*audit).checkTasks},
		Refit:       {"Fit the harness to the plan", plan.CatalogFile, (*audit).checkFit},
	}[s]
}

// Subject is that of the stage's commit.
func (s Stage) Subject() string { return s.link().subject }

// Bounds say what the stage may change.
func (s Stage) Bounds() gates.Bounds {
	if s != Scaffolding {
		return gates.Bounds{Allowed: []string{"/" + s.link().path, "/" + QuestionsFile}}
	}
	return gates.Bounds{Forbidden: []string{
		"/plan/*", "!/" + ScaffoldFile, "!/" + QuestionsFile, "/decisions/", "/" + trace.LedgerFile, "/sbx.toml", "/" + plan.RootList, "/" + plan.HarnessList,
	}}
}

// A Baseline is what a stage began with, and is not free to change.
type Baseline struct {
	decisions []trace.Record
	register  []entry
	harness   plan.Harness
	orders    string
}

// Baseline reads it.
func (p Project) Baseline() *Baseline {
	a := p.audit(nil)
	b := &Baseline{decisions: a.decisions(), harness: p.Harness().Harness, orders: a.orders()}
	if design := a.page(DesignFile); design != nil {
		b.register = design.register()
	}
	return b
}

// Findings returns what is wrong with a stage's files. With a baseline, they are held to it as the model's work.
func (p Project) Findings(s Stage, before *Baseline) []plan.Finding {
	a := p.audit(before)
	s.link().check(a)
	return a.findings
}

// A Position is how far the chain has come. With no Stage, it is at its end.
type Position struct {
	Passed   []Stage
	Stage    Stage
	Findings []plan.Finding // in what the stage has written so far
	Blocking []plan.Finding // entries of a register
	Ask      []Exchange     // those of them that the person has yet to answer
}

// Position derives it from the files, so that a chain goes on wherever it was left.
func (p Project) Position() (at Position) {
	for _, at.Stage = range p.Stages() {
		if findings := p.Findings(at.Stage, nil); len(findings) > 0 {
			if p.begun(at.Stage) {
				at.Findings = findings
			}
			if at.Stage == Roadmap {
				p.block(&at)
			}
			return at
		}
		if (at.Stage == Design || at.Stage == Roadmap) && p.block(&at) {
			return at
		}
		at.Passed = append(at.Passed, at.Stage)
	}
	at.Stage = ""
	return at
}

func (p Project) begun(s Stage) bool {
	return p.Has(s.link().path) && (s != Tasks || p.Harness().HasTasks)
}

// block reports whether an entry of a register is blocking, and says in at what would settle it.
func (p Project) block(at *Position) bool {
	entries := p.audit(nil).entries(blocking)
	for _, e := range entries {
		at.Blocking = append(at.Blocking, e.refusal())
		if !slices.ContainsFunc(p.Unfiled, func(said Exchange) bool { return said.Entry == e.id }) {
			at.Ask = append(at.Ask, e.exchange())
		}
	}
	return len(entries) > 0
}

// Audit returns all that is wrong with the chain's files. Those of a scaffold that has been built on are past judging.
func (p Project) Audit() []plan.Finding {
	a := p.audit(nil)
	if p.Has(SourcesFile) {
		a.readManifest()
	}
	for _, s := range a.Stages() {
		if s != Scaffolding || !p.Harness().HasTasks {
			s.link().check(a)
		}
	}
	for _, e := range a.entries(blocking) {
		a.add(e.refusal())
	}
	return a.findings
}

// Refusal joins findings into one error, which is nil for none.
func Refusal(findings []plan.Finding) error {
	errs := make([]error, len(findings))
	for i, f := range findings {
		errs[i] = f
	}
	return errors.Join(errs...)
}

func (a *audit) refusal() error { return Refusal(a.findings) }
