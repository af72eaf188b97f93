package runner

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"sbx/checkpoint"
	"sbx/internal/render"
	"sbx/runner/chain"
	"sbx/runner/plan"
	"sbx/runner/window"
	"sbx/sandbox/command"
)

// judgeStage stands in for a hearing's gates. Questions are no claim, and so cost no round.
func (p *planner) judgeStage(j *hearing, stage chain.Stage, before *chain.Baseline) (v verdict, err error) {
	if asks, err := p.takeQuestions(j); err != nil {
		return v, err
	} else if asks {
		p.outcome = &upshot{}
		return v, questionsFirst{}
	}
	var findings []plan.Finding
	var scaffold chain.Scaffold
	var broken string
	var draft plan.Draft
	err = p.view(nil, func(files chain.Project) error {
		findings, draft = files.Findings(stage, before), files.Harness()
		scaffold, broken = files.Scaffold()
		return nil
	})
	switch {
	case err != nil || len(findings) > 0:
	case stage == chain.Scaffolding:
		findings, err = p.tryScaffold(scaffold, broken)
		j.verified = append(j.verified, scaffold.Check, "the check fails with a fault in "+scaffold.File)
	case stage == chain.Harness || stage == chain.Refit:
		findings, err = p.tryGates(draft)
	}
	if err = cmp.Or(p.interrupted(), err); err != nil { // a command that was cut short shows nothing
		return v, err
	}
	return p.rule(stage, j.number, findings)
}

// closeStage adds the files that only sbx writes to a stage that has passed.
func (p *planner) closeStage(j *hearing, stage chain.Stage) error {
	err := p.view(nil, func(files chain.Project) error {
		own, err := files.OwnFiles()
		if err != nil {
			return err
		}
		return window.Place(checkpoint.WorkPath(p.checkpoints()), own)
	})
	if err != nil {
		return err
	}
	j.workspace.WalkNext()
	if err := j.snapshot(j.number, fmt.Sprintf("Step %d: the %s has passed", j.number, stage)); err != nil {
		return err
	}
	j.judged, j.oneCommit, j.verified = j.workspace.Last().ID, true, append(j.verified, auditOf(stage))
	p.assignment.last = false // only a stage that fails ends the run
	return nil
}

func auditOf(stage chain.Stage) string { return "sbx plan audit, of the " + string(stage) }

// rule keeps a verdict in the record, and with its findings in a file of its own.
func (p *planner) rule(stage chain.Stage, number int, findings []plan.Finding) (verdict, error) {
	name := filepath.Join(window.VerdictsFolder, string(stage)+".md")
	v := verdict{command: auditOf(stage), passed: len(findings) == 0, result: "no finding", file: filepath.Join(p.window.Path, name)}
	text := fmt.Sprintf("## PASS at step %d\n\n", number)
	if !v.passed {
		all := chain.Refusal(findings).Error()
		v.result, v.output, v.exit.Status = fmt.Sprint("findings: ", len(findings)), render.Cut(all, 8<<10), 1
		v.problem = fmt.Sprintf("the %s did not pass its audit", stage)
		text = fmt.Sprintf("## FAIL at step %d\n\n%s\n\n", number, all)
	} else if !slices.Contains(p.state.Passed, stage) {
		p.state.Passed = append(p.state.Passed, stage)
	}
	return v, cmp.Or(p.window.Append(name, text), p.recordGate(string(stage), number, v), p.saveState())
}

// tryScaffold requires the check to pass, and then to fail with the fault put in, each time from cold. The caller holds workMu.
func (p *planner) tryScaffold(s chain.Scaffold, broken string) ([]plan.Finding, error) {
	number := p.currentStep()
	found := func(v verdict, cause string) []plan.Finding {
		return []plan.Finding{{File: chain.ScaffoldFile, Line: 1, Cause: fmt.Sprintf("%s; %s ends with: %s", cause, v.file, lastLines(v.output, 5, " / "))}}
	}
	p.say("running the check, to see it pass and fail: %s", render.Line(s.Check, 200))
	verdicts, err := p.runGate(fmt.Sprint("green-", number), nil, append(p.building(), gateCommand{"check", s.Check}))
	if err != nil {
		return nil, err
	}
	green := last(verdicts)
	if err := p.recordGate("green", number, green); err != nil || !green.passed {
		return found(green, green.describe()), err
	}
	red, err := p.runBroken(fmt.Sprint("red-", number), s, broken)
	if err = cmp.Or(p.interrupted(), err); err != nil {
		return nil, err
	}
	red.passed, red.result = red.what == "check" && !red.passed && !red.cutShort(), red.result+" with a fault in "+s.File
	if err := p.recordGate("red", number, red); err != nil || !red.passed {
		return found(red, fmt.Sprintf("the check must fail when the product is broken, but `%s` gave %s", red.command, red.result)), err
	}
	p.state.Proven = s
	return nil, p.saveState()
}

func (p *planner) runBroken(name string, s chain.Scaffold, broken string) (v verdict, err error) {
	defer func() { err = errors.Join(err, p.endContainer(gate)) }()
	if v, err = p.openGate(name, nil); err != nil || !v.passed {
		return v, err
	}
	write := command.Script("cat >"+render.Shell("./"+s.File), p.settings.CommandTimeout) // which keeps the file's mode
	exit, err := p.runIn(p.ctx, gate, write, command.Streams{In: strings.NewReader(broken)})
	if err != nil || exit.Status != 0 {
		return verdict{command: "writing the fault", result: exit.String()}, err
	}
	return p.script(gate, "check", s.Check, name)
}

// tryPersonsScaffold is tryScaffold for one that no stage of this run has written.
func (p *planner) tryPersonsScaffold(s chain.Scaffold, broken string) error {
	findings, err := p.tryScaffold(s, broken)
	if err = cmp.Or(p.interrupted(), err); err != nil || len(findings) == 0 {
		return err
	}
	_, err = p.rule(chain.Scaffolding, p.currentStep(), findings)
	return cmp.Or(err, error(&Ending{State: GateFailed, Reason: chain.Refusal(findings).Error()}))
}

// tryGates finds the gates of a harness that no task could pass. The caller holds workMu.
func (p *planner) tryGates(d plan.Draft) (findings []plan.Finding, err error) {
	for i, g := range d.Harness.Gates {
		if g.Command == "" {
			continue
		}
		verdicts, err := p.runGate(fmt.Sprintf("gate-%d-%d", p.currentStep(), i+1), nil, []gateCommand{{"gate", g.Command}})
		if err != nil {
			return nil, err
		}
		if v := last(verdicts); !v.passed {
			findings = append(findings, plan.Finding{File: plan.CatalogFile, Line: d.Line, Cause: fmt.Sprintf("the gate %q must pass on the project as it is, but %s (see %s)", g.Name, v.describe(), v.file)})
		}
	}
	return findings, nil
}
