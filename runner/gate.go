package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"sbx/internal/lazy"
	"sbx/internal/paths"
	"sbx/internal/record"
	"sbx/internal/render"
	"sbx/runner/gates"
	"sbx/runner/window"
	"sbx/sandbox"
	"sbx/sandbox/command"
)

// A verdict is the end of the supervisor's own run of an approved command.
type verdict struct {
	what     string // such as "check" or "setup"
	problem  string // what is wrong, when that is not simply that the command failed
	command  string
	passed   bool
	exit     command.Exit
	result   string
	output   string // an excerpt
	file     string
	tally    gates.Tally
	reverted []string // protected paths whose changes did not count
}

// held is the verdict of a gate that has nothing to judge.
var held = verdict{passed: true}

// cutShort reports whether the command failed because it was killed or met a limit, which shows nothing of the work.
func (v verdict) cutShort() bool {
	return !v.passed && (v.exit.Status == command.Killed || v.exit.Trouble() != "")
}

func last[T any](list []T) T { return list[len(list)-1] }

func lastLines(text string, count int, between string) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-count):], between)
}

func (v verdict) describe() string {
	text := cmp.Or(v.problem, fmt.Sprintf("the %s `%s` did not pass: %s", v.what, v.command, v.result))
	if len(v.reverted) > 0 {
		text += "; changes to these protected files do not count: " + render.Some(v.reverted)
	}
	return text
}

// explain is describe with the end of the output, for the person.
func (v verdict) explain() string {
	if v.file == "" {
		return v.describe()
	}
	return fmt.Sprintf("%s\n  %s\nThe full output is in %s.", v.describe(), render.Cut(lastLines(v.output, 10, "\n  "), 2000), v.file)
}

// script runs an approved command in a container, and saves its output under name.
func (s *supervisor) script(r role, what, text, name string) (verdict, error) {
	defer s.awhile("running the " + what)()
	output := s.window.Output(name)
	ctx, cancel := context.WithCancelCause(s.ctx)
	defer cancel(nil)
	cmd := command.Script(text, s.settings.CommandTimeout)
	if strings.Contains(strings.TrimSpace(text), "\n") { // or only its last line would count
		cmd = command.Script("set -e; "+text, s.settings.CommandTimeout)
	}
	var tally gates.Tally
	shared := &closable{}
	exit, err := s.runIn(ctx, r, cmd, command.Streams{Out: shared.writer(endOnError{io.MultiWriter(output, &tally), cancel})})
	shared.close()
	tally.Flush()
	v := verdict{what: what, command: text, exit: exit, result: exit.String(), tally: tally}
	if errors.Is(err, window.ErrTooMuchOutput) || errors.Is(err, sandbox.ErrEnded) {
		v.result, err = err.Error(), nil
	}
	v.passed = exit.Status == 0 && exit.Timeout == 0
	err = errors.Join(err, output.Close())
	v.output, v.file = output.Excerpt(), output.File()
	return v, err
}

// endOnError ends a command whose output cannot be taken, since one may ignore a broken pipe.
type endOnError struct {
	io.Writer
	end context.CancelCauseFunc
}

func (w endOnError) Write(data []byte) (int, error) {
	n, err := w.Writer.Write(data)
	if err != nil {
		w.end(err)
	}
	return n, err
}

// setUp runs the project's setup in the agent's container, once for each run.
func (s *supervisor) setUp() error {
	if s.settings.Setup == "" || s.settings.Setup == s.SetUp {
		return nil
	}
	s.say("setup: %s", s.settings.Setup)
	step := s.nextStep()
	v, err := s.script(agent, "setup", s.settings.Setup, fmt.Sprintf("step-%d", step))
	action := record.Action{Tool: "setup", Subject: v.command, Result: v.result, Failed: !v.passed, Output: v.file}
	if err := errors.Join(err, s.finishStep(step, action)); err != nil {
		return err
	}
	if !v.passed {
		return errors.New(v.explain())
	}
	s.SetUp = s.settings.Setup
	return s.save()
}

// A gateCommand is an approved command, and what it is to the project.
type gateCommand struct{ what, text string }

// openGate fills the gates' folder with the last snapshot's work but for the pending changes to leftOut, and
// runs the setup there. The caller holds workMu, and ends the gates' container.
func (s *supervisor) openGate(name string, leftOut []string) (verdict, error) {
	done := s.awhile("copying the work for the gates")
	dir, err := s.workspace.Stage(s.ctx, leftOut)
	done()
	if err != nil {
		return verdict{}, fmt.Errorf("prepare the gate's folder: %w", err)
	}
	s.gateFolder = dir
	setup := s.settings.Setup
	if setup == "" {
		pending, err := s.workspace.Pending()
		if err != nil {
			return verdict{}, err
		}
		setup = gates.Reinstall(pending.Ignored, func(path string) bool { return paths.Exists(filepath.Join(dir, path)) })
	}
	if setup != "" {
		if v, err := s.script(gate, "setup", setup, name+"-setup"); err != nil || !v.passed {
			return v, err
		}
	}
	return s.installLacking(name)
}

// runGate runs commands in a container of their own, as openGate prepares it, until one
// fails. It returns their verdicts, or that of a setup that failed.
func (s *supervisor) runGate(name string, leftOut []string, commands []gateCommand) ([]verdict, error) {
	return s.runGateWith(name, staging{leftOut: leftOut}, commands)
}

// A staging is how the gates' folder is to differ from the work.
type staging struct {
	leftOut []string // paths whose pending changes are not made
	texts   map[string]string
	removed []string
}

// runGateWith is runGate for any staging.
func (s *supervisor) runGateWith(name string, on staging, commands []gateCommand) (verdicts []verdict, err error) {
	defer func() { err = errors.Join(err, s.endContainer(gate)) }()
	if v, err := s.openGate(name, on.leftOut); err != nil || !v.passed {
		return []verdict{v}, err
	}
	if err := cmp.Or(window.Place(s.gateFolder, on.texts), window.Remove(s.gateFolder, on.removed)); err != nil {
		return nil, err
	}
	for i, c := range commands {
		file := name
		if i < len(commands)-1 {
			file = fmt.Sprintf("%s-%d-%s", name, i+1, c.what)
		}
		v, err := s.script(gate, c.what, c.text, file)
		if verdicts = append(verdicts, v); err != nil || !v.passed {
			return verdicts, err
		}
	}
	return verdicts, nil
}

// recordGate keeps a verdict on the last snapshot in the record and in the step's file of verdicts.
func (s *supervisor) recordGate(name string, step int, v verdict) error {
	judged := s.workspace.Last().ID
	line := fmt.Sprintf("- %s %s on snapshot %s: `%s`: %s", name, map[bool]string{true: "holds", false: "is broken"}[v.passed],
		judged, render.Line(v.command, 2000), render.Line(v.result, 500))
	if v.file != "" {
		line += " (" + v.file + ")"
	}
	_, err := s.record.Append(record.Entry{Kind: record.KindGate, Step: step, Text: v.result, Gate: &record.Gate{
		Name: name, Command: render.Cut(v.command, 2000), On: judged, Exit: v.exit.Status, Passed: v.passed,
	}})
	return cmp.Or(err, s.window.Append(filepath.Join(window.VerdictsFolder, fmt.Sprintf("step-%d.md", step)), line+"\n"))
}

// cannotStart matches how the usual launchers say that the program they were to run is missing.
var cannotStart = lazy.Regexp(`(?m)^(\S*python[\d.]*: No module named |make: \*\*\* (No rule to make target|\[.*\] Error 12[67]$)|npm (error|ERR!) Missing script|/bin/sh: (-c: line )?\d+: [Ss]yntax error)`)

// tryCheck runs the check before any spend. It may well fail, but it must be able to start.
func (s *supervisor) tryCheck() (verdict, error) {
	s.say("trying the check: %s", s.settings.Check)
	s.workMu.Lock()
	defer s.workMu.Unlock()
	number := s.currentStep()
	verdicts, err := s.runGate(fmt.Sprint("trial-", number), nil, append(s.building(), gateCommand{"check", s.settings.Check}))
	if err != nil {
		return verdict{}, err
	}
	v := last(verdicts)
	switch err := s.recordGate("trial", number, v); {
	case err != nil:
		return v, err
	case v.passed:
		s.say("the check already passes, so a pass will show only that nothing broke")
	case v.what == "setup" || v.exit.Status == command.NotFound || v.exit.Status == command.NotRunnable || cannotStart().MatchString(v.output):
		return v, fmt.Errorf("the check cannot start, so neither does the run: %s\n"+
			"Install what it needs or set `setup`, and then run `sbx up`; or name another with `sbx up --check COMMAND`", v.explain())
	default:
		s.say("the %s fails for now: %s", v.what, v.result)
	}
	return v, nil
}

func (s *supervisor) done() *Ending {
	if s.settings.Check == "" {
		return &Ending{State: Done, Reason: "the model said that it was done; there is no check, so nothing was verified"}
	}
	return &Ending{State: Done, Reason: "the check `" + s.settings.Check + "` passed", Verified: s.settings.Check}
}
