package runner

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/durable"
	"sbx/internal/program"
	"sbx/internal/render"
	"sbx/runner/chain"
	"sbx/runner/gates"
	"sbx/runner/plan"
)

// chainFile holds a run's chainState.
const chainFile = "chain.json"

// A NewPlan makes a run lead from an idea, or from the documents at some paths of the project, to a plan.
type NewPlan struct {
	From []string `json:"from,omitempty"`
}

// chainState is what the chain's own files, from which its position is derived, cannot say.
type chainState struct {
	Open     []chain.Exchange `json:"open,omitempty"`  // the model's questions
	Shown    string           `json:"shown,omitempty"` // the question that `sbx proceed` answers
	Answered []chain.Exchange `json:"answered,omitempty"`
	Proven   chain.Scaffold   `json:"proven,omitzero"` // seen both green and red
	Passed   []chain.Stage    `json:"passed,omitempty"`

	// Once the chain has ended, what a fork from before then is to follow.
	Ended   *NewPlan `json:"ended,omitempty"`
	EndedAt int      `json:"ended_at,omitempty"`
}

// A planner is a task that follows the chain.
type planner struct {
	*task
	state chainState
}

// inFolder lends the chain's files in dir.
func inFolder(dir string, use func(chain.Project) error) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return use(chain.Project{Root: root.FS(), Read: plan.Folder(dir)})
}

// ErrNoChain means that a plan has none of the files against which it could be audited.
var ErrNoChain = errors.New("there is neither " + chain.BriefFile + " nor " + chain.SourcesFile + " to audit: `sbx plan new` writes one, and `sbx plan check` checks any plan")

// AuditPlan returns what is wrong with the chain's files in the person's folder.
func (p *Project) AuditPlan() (findings []plan.Finding, err error) {
	err = inFolder(p.Path, func(files chain.Project) error {
		if !files.Has(chain.BriefFile) && !files.Has(chain.SourcesFile) {
			return ErrNoChain
		}
		loaded, err := p.settings(Flags{})
		if err != nil {
			return err
		}
		files.Check, files.Tests = loaded.Config.Check, loaded.Config.Gates.Tests
		findings = files.Audit()
		return nil
	})
	return findings, err
}

// NewPlanJob makes job start the chain, or with neither an idea nor documents resume one. It names the documents that are left out.
func (p *Project) NewPlanJob(job Job, idea string, from []string) (_ Job, leftOut []string, err error) {
	if idea == "" && len(from) == 0 {
		runs, err := p.Runs()
		for _, r := range slices.Backward(runs) {
			if cmp.Or(job.Name, r.Name) == r.Name && (r.Flags.NewPlan != nil || r.has(chainFile)) {
				job.Name, job.resumesPlanning = r.Name, true
				return job, nil, nil
			}
		}
		if err != nil {
			return job, nil, err
		}
	}
	request := &NewPlan{}
	for _, path := range from {
		if filepath.IsAbs(path) {
			path, _ = filepath.Rel(p.Path, path) // both are absolute
		}
		if !filepath.IsLocal(path) {
			return job, nil, fmt.Errorf("%q is not inside the project, so no task could cite it: copy it in", path)
		}
		request.From = append(request.From, filepath.Clean(path))
	}
	job.Flags.NewPlan, job.Task = request, cmp.Or(idea, "Set up a new project")
	err = inFolder(p.Path, func(files chain.Project) (err error) {
		switch {
		case files.Harness().HasTasks || files.Has(plan.RootList) || files.Has(plan.HarnessList):
			return errors.New("this project has a plan already, which `sbx plan` shows: move it away to have another written")
		case len(from) > 0:
			job.Task = "Derive a plan from " + strings.Join(request.From, ", ")
			_, leftOut, err = files.FindSources(request.From)
		case files.Has(chain.SourcesFile):
			return fmt.Errorf("%s is from a plan of documents: name them again with --from, or move it away", chain.SourcesFile)
		case idea != "" && files.Has(chain.BriefFile):
			return fmt.Errorf("%s holds an idea already: go on from it with a bare `sbx plan new`, or move plan/ away", chain.BriefFile)
		}
		return err
	})
	return job, leftOut, err
}

// followChain takes stage after stage, and returns why the run ends.
func (t *task) followChain() error {
	state, err := t.loadChainState()
	if err != nil {
		return err
	}
	p := &planner{task: t, state: state}
	for {
		var next *assignment
		var ask []chain.Exchange
		err := t.between(func() (err error) {
			next, ask, err = p.lookAhead()
			return err
		})
		switch ask = append(ask, p.state.Open...); {
		case err != nil:
		case len(ask) > 0:
			err = p.ask(ask)
		case next == nil:
			err = p.finishChain()
		default:
			if t.assignment.id != next.id {
				t.say("stage: %s", next.id)
			}
			_, err = t.pursue(*next)
		}
		if err != nil && !errors.Is(err, errRestoring) {
			return err
		}
	}
}

func (r *Run) loadChainState() (chainState, error) {
	return durable.ReadOrZero[chainState](r.path(chainFile))
}

func (p *planner) saveState() error { return durable.WriteJSON(p.path(chainFile), p.state) }

// view lends the chain's files as the last snapshot has them, but for the pending edits to leftOut. The caller holds workMu.
func (p *planner) view(leftOut []string, use func(chain.Project) error) error {
	dir, err := p.workspace.Stage(p.ctx, leftOut)
	if err != nil {
		return cmp.Or(p.halted(), err)
	}
	return inFolder(dir, func(files chain.Project) (err error) {
		files.Check, files.Tests, files.Unfiled = p.settings.Check, p.settings.Gates.Tests, files.Unfile(p.state.Answered)
		if from := p.flags.NewPlan.From; len(from) > 0 {
			if files.Sources, _, err = files.FindSources(from); err != nil {
				return err
			}
		}
		return use(files)
	})
}

// viewPassed is view for what is the person's or has passed.
func (p *planner) viewPassed(use func(chain.Project) error) error {
	edits, err := p.pendingEdits(false)
	if err != nil {
		return err
	}
	return p.view(gates.Paths(edits, gates.Any), use)
}

// lookAhead returns the next stage, or what the person must answer first.
func (p *planner) lookAhead() (next *assignment, ask []chain.Exchange, err error) {
	p.workMu.Lock()
	defer p.workMu.Unlock()
	var at chain.Position
	var scaffold chain.Scaffold
	var broken string
	err = p.viewPassed(func(files chain.Project) error {
		at = files.Position()
		scaffold, broken = files.Scaffold()
		if _, err := files.Interview(); err != nil {
			return err
		}
		if err := p.heed(at, files); err != nil || at.Stage == "" {
			return err
		}
		next, err = p.assignStage(at, files)
		return err
	})
	if err == nil && slices.Contains(at.Passed, chain.Scaffolding) && scaffold != p.state.Proven {
		err = p.tryPersonsScaffold(scaffold, broken)
	}
	for _, stage := range at.Passed {
		if err == nil && !slices.Contains(p.state.Passed, stage) {
			_, err = p.rule(stage, p.currentStep(), nil)
		}
	}
	return next, at.Ask, err
}

// heed records what keeps the chain from going on, and ends the run where that is the person's own file.
func (p *planner) heed(at chain.Position, files chain.Project) error {
	if len(at.Blocking) > 0 && (len(files.Unfiled) == 0 || len(files.Sources) > 0) {
		if _, err := p.rule("register", p.currentStep(), at.Blocking); err != nil {
			return err
		}
	}
	if len(at.Blocking) > 0 && len(files.Sources) > 0 {
		return &Ending{State: Waiting, Reason: "settle this in your documents first:\n" + chain.Refusal(at.Blocking).Error()}
	}
	if len(at.Findings) == 0 || p.progress.Pursuit.ID == string(at.Stage) {
		return nil
	}
	if _, err := p.rule(at.Stage, p.currentStep(), at.Findings); err != nil || at.Stage == chain.Refit {
		return err
	}
	persons := slices.DeleteFunc(slices.Clone(at.Findings), func(f plan.Finding) bool {
		theirs, _ := p.workspace.PersonsFile(f.File, plan.MaxFile) // the finding says why one cannot be read
		ours, _ := files.Read(f.File, plan.MaxFile)
		return theirs == nil || !bytes.Equal(theirs, ours)
	})
	if len(persons) == 0 {
		return nil
	}
	return fmt.Errorf("repair this, or remove the file to have it written:\n%w", chain.Refusal(persons))
}

func (p *planner) assignStage(at chain.Position, files chain.Project) (*assignment, error) {
	text := "The person's words: " + p.Task + "\n\n" + files.Prompt(at.Stage)
	if len(files.Unfiled) > 0 {
		transcript := chain.Transcript(files.Unfiled)
		if _, err := p.window.Page(answersPage).Update(func(string) string { return transcript }); err != nil {
			return nil, err
		}
		text += fmt.Sprintf("\n\nThe person has answered, as %s has in full:\n%s", filepath.Join(p.window.Path, answersPage), render.Cut(transcript, 6<<10))
	}
	if len(at.Findings) > 0 {
		text += "\n\nWhat is wrong so far:\n" + render.Cut(chain.Refusal(at.Findings).Error(), 2<<10)
	}
	before := files.Baseline()
	return &assignment{
		id: string(at.Stage), text: text, subject: at.Stage.Subject(), skill: p.skill, shortSkill: p.shortSkill,
		bounds: at.Stage.Bounds(), serves: files.Goal(), last: true,
		gates: func(j *hearing) []gateFunc {
			return []gateFunc{func() (verdict, error) { return p.judgeStage(j, at.Stage, before) }, j.traceGate, func() (verdict, error) { return held, p.closeStage(j, at.Stage) }}
		},
	}, nil
}

// finishChain makes the run a plain one, for any follow-up.
func (p *planner) finishChain() error {
	if _, err := p.rule("audit", p.currentStep(), nil); err != nil {
		return err
	}
	reason := program.Reword("the plan has passed its audit. After `sbx apply`, read it with `sbx plan approve`, and build it with `sbx up --plan`")
	if check := p.state.Proven.Check; check != "" && p.settings.Check == "" {
		reason += fmt.Sprintf(". For other work, put check = %q in sbx.toml", render.Line(check, 500))
	}
	pending, err := p.pendingEdits(p.keepsRootPages())
	if err != nil {
		return err
	}
	ending := &Ending{State: Done, Reason: reason}
	if len(pending) == 0 {
		ending.Verified = "sbx plan audit"
	}
	p.state.Ended, p.state.EndedAt = p.flags.NewPlan, p.currentStep()
	p.Finished, p.Flags.NewPlan, p.summary = true, nil, ""
	p.progress.Waiting, p.progress.Recent = nil, nil
	return cmp.Or(p.saveState(), p.saveProgress(), p.save(), error(ending))
}
