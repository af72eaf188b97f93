package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"

	"sbx/checkpoint"
	"sbx/internal/record"
	"sbx/internal/render"
	"sbx/runner/window"
	"sbx/sandbox"
	"sbx/sandbox/command"
)

// A verdict is the end of the supervisor's own run of an approved command.
type verdict struct {
	what     string // "check" or "setup"
	command  string
	passed   bool
	exit     command.Exit
	result   string
	output   string // an excerpt
	file     string
	reverted []string // protected paths whose changes did not count
}

func (v verdict) describe() string {
	text := fmt.Sprintf("the %s `%s` did not pass: %s", v.what, v.command, v.result)
	if len(v.reverted) > 0 {
		text += "; changes to these protected files do not count: " + render.Some(v.reverted)
	}
	return text
}

// explain is describe with the end of the output, for the person.
func (v verdict) explain() string {
	lines := strings.Split(strings.TrimSpace(v.output), "\n")
	last := strings.Join(lines[max(0, len(lines)-10):], "\n  ")
	if v.file == "" {
		return v.describe()
	}
	return fmt.Sprintf("%s\n  %s\nThe full output is in %s.", v.describe(), render.Cut(last, 2000), v.file)
}

// script runs an approved command in a container, and saves its output under name.
func (s *supervisor) script(r role, what, text, name string) (verdict, error) {
	output := s.window.Output(name)
	ctx, cancel := context.WithCancelCause(s.ctx)
	defer cancel(nil)
	cmd := command.Script(text, s.settings.CommandTimeout)
	exit, err := s.runIn(ctx, r, cmd, command.Streams{Out: endOnError{output, cancel}})
	v := verdict{what: what, command: text, exit: exit, result: exit.String()}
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

// check runs setup and the check on the last snapshot, in a container of their own.
// The caller holds workMu.
func (s *supervisor) check(gateName string, step int) (v verdict, err error) {
	judged := s.workspace.Last().ID
	mirror, err := s.workspace.Mirror(s.ctx, judged, s.settings.Protect)
	if err != nil {
		return v, fmt.Errorf("prepare the gate's folder: %w", err)
	}
	s.gateFolder = mirror.Dir
	name := fmt.Sprintf("%s-%d", gateName, step)
	if s.settings.Setup != "" {
		v, err = s.script(gate, "setup", s.settings.Setup, name+"-setup")
	}
	if err == nil && (s.settings.Setup == "" || v.passed) {
		v, err = s.script(gate, "check", s.settings.Check, name)
	}
	if err := errors.Join(err, s.endContainer(gate)); err != nil {
		return v, err
	}
	v.reverted = mirror.Reverted
	_, err = s.record.Append(record.Entry{Kind: record.KindGate, Step: step, Text: v.result, Gate: &record.Gate{
		Name: gateName, Command: render.Cut(v.command, 2000), On: judged, Exit: v.exit.Status, Passed: v.passed,
	}})
	return v, err
}

// cannotStart matches how the usual launchers say that the program they were to run is missing.
var cannotStart = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^(\S*python[\d.]*: No module named |make: \*\*\* (No rule to make target|\[.*\] Error 12[67]$)|npm (error|ERR!) Missing script|/bin/sh: (-c: line )?\d+: [Ss]yntax error)`)
})

// tryCheck runs the check before any spend. It may well fail, but it must be able to start.
func (s *supervisor) tryCheck() (verdict, error) {
	s.say("trying the check: %s", s.settings.Check)
	s.workMu.Lock()
	defer s.workMu.Unlock()
	v, err := s.check("trial", s.currentStep())
	switch {
	case err != nil:
		return v, err
	case v.passed:
		s.say("the check already passes, so a pass will show only that nothing broke")
	case v.what != "check" || v.exit.Status == command.NotFound || v.exit.Status == command.NotRunnable || cannotStart().MatchString(v.output):
		return v, fmt.Errorf("the check cannot start, so neither does the run: %s\n"+
			"Install what it needs or set `setup`, and then run `sbx up`; or name another with `sbx up --check COMMAND`", v.explain())
	default:
		s.say("the check fails for now: %s", v.result)
	}
	return v, nil
}

// conclude judges the work as it stands, and hands it back as finished if it passes.
func (s *supervisor) conclude(step int, summary string) (verdict, error) {
	s.workMu.Lock()
	defer s.workMu.Unlock()
	if err := s.snapshot(step, fmt.Sprintf("Step %d: done", step)); err != nil {
		return verdict{}, err
	}
	v := verdict{passed: true}
	handover := checkpoint.Handover{Finished: true, Body: summary}
	if s.settings.Check != "" {
		s.say("running the check: %s", s.settings.Check)
		var err error
		if v, err = s.check("check", step); err != nil || !v.passed {
			return v, err
		}
		handover.Trailers = []string{"Verified: " + render.Line(s.settings.Check, 500)}
	}
	if len(v.reverted) > 0 {
		handover.Trailers = append(handover.Trailers, "Unverified: "+render.Line("the changes to "+render.Some(v.reverted), 500))
		s.note("the check ran without the changes to these protected files, so look at them yourself: %s", render.Some(v.reverted))
	}
	s.baseline = ""
	return v, s.handBack(handover)
}

func (s *supervisor) done() *Ending {
	if s.settings.Check == "" {
		return &Ending{State: Done, Reason: "the model said that it was done; there is no check, so nothing was verified"}
	}
	return &Ending{State: Done, Reason: "the check `" + s.settings.Check + "` passed", Verified: s.settings.Check}
}
