package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"sbx/internal/frame"
	"sbx/internal/record"
	"sbx/internal/render"
	"sbx/runner/models"
	"sbx/runner/presence"
	"sbx/runner/window"
	"sbx/sandbox/command"
)

// commandRunName names the run that a command makes when the project has none.
const commandRunName = "shell"

// A CommandJob is one command of the person's, to be run as a step.
type CommandJob struct {
	Name    string // of the run; empty for the latest
	Flags   Flags  // with Check, the supervisor judges what the command did
	Command command.Command
	Streams command.Streams
	Exited  func() // called as soon as the streams are free, unless the command is a guest
}

// A CommandResult is how a command ended. For a guest, the Result is set only if it was Interrupted.
type CommandResult struct {
	Result
	Exit        command.Exit
	Interrupted bool // the run was stopped before the command could end
	Judged      bool // the check ran, and gave the Result's State
}

// Command runs job in the run's container, as a guest of its supervisor if it has one.
func (p *Project) Command(ctx context.Context, job CommandJob, console Console) (done CommandResult, err error) {
	if err := p.checkSealable(); err != nil {
		return done, err
	}
	r, err := p.runForCommand(job.Name, job.Flags.InPlace)
	if err != nil {
		return done, err
	}
	flags := job.Flags.over(r.Flags)
	loaded, err := p.settings(flags)
	if err != nil {
		return done, err
	}
	if window.StopRequested(p.Path) {
		return done, errStopFile
	}
	if r.inPlace() && !job.Flags.InPlace {
		console.Say("run " + r.Name + " works in place, so this acts on your own files; --name with a new name makes a private copy")
	}
	for {
		s, err := r.supervise(ctx, console)
		if err == nil {
			s.configure(loaded, flags)
			done.Exit.Status, done.Interrupted = command.Killed, true
			done.Result, err = s.leave(s.hostCommand(job, &done))
			return done, err
		} else if !errors.Is(err, presence.ErrBusy) {
			return done, err
		}
		conn, err := r.ask(ctx, command.Service, 10*time.Second)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return done, fmt.Errorf("the supervisor of run %s does not answer: end it with `sbx stop --name %[1]s`", r.Name)
		} else if err == nil {
			return r.visit(ctx, conn, job, console)
		}
		// The supervisor is still starting, or already leaving.
		if err := cmp.Or(r.awaitSaved(ctx, console), pause(ctx, 10*time.Millisecond)); err != nil {
			return done, err
		}
	}
}

// visit runs job as a guest.
func (r *Run) visit(ctx context.Context, conn *frame.Conn, job CommandJob, console Console) (done CommandResult, err error) {
	defer conn.Close()
	if job.Flags != (Flags{Ports: job.Flags.Ports, InPlace: job.Flags.InPlace && r.inPlace()}) || console.Started != nil {
		return done, fmt.Errorf("flags cannot change a container that is up, so leave them out or wait: %w", &RunningError{r.Name})
	}
	if job.Flags.Ports != "" {
		shown, err := r.borrowPorts(ctx, job.Flags.Ports, console)
		if err != nil {
			return done, err
		}
		defer shown.Close()
	}
	defer console.Progress.Hold()()
	done.Exit, err = command.Call(ctx, conn, job.Command, job.Streams)
	if err == nil {
		return done, nil
	}
	cause := context.Cause(ctx)
	if r.presence().StopRequested() {
		cause = errStopCommand
	} else if window.StopRequested(r.Project.Path) {
		cause = errStopFile
	}
	if cause == nil {
		return done, fmt.Errorf("run %s ended under the command: %w", r.Name, err)
	}
	return CommandResult{Result: Result{Ending: endingOf(cause)}, Exit: command.Exit{Status: command.Killed}, Interrupted: true}, nil
}

// hostCommand supervises the run for as long as job and its guests take, and returns why that ended.
func (s *supervisor) hostCommand(job CommandJob, done *CommandResult) error {
	judged := job.Flags.Check != nil && *job.Flags.Check != ""
	if err := s.startForCommand(job.Command, judged); err != nil {
		return err
	}
	endTurn := s.turns.take()
	step := s.nextStep()
	release := s.console.Progress.Hold()
	exit, err := s.runIn(s.ctx, agent, job.Command, job.Streams)
	job.Exited()
	release()
	done.Exit, done.Interrupted = exit, err != nil
	// With no guest, the container ends first, so that one snapshot holds everything.
	alone := s.guests.dismissIfNone()
	ended := alone && s.endContainer(agent) == nil
	unsaved := s.finishCommand(step, job.Command, exit, err)
	s.saved = ended && unsaved == nil
	endTurn()
	if err := cmp.Or(unsaved, err); errors.Is(err, errRestoring) {
		s.guests.dismiss() // the restore is one of them
		return endedByRestore()
	} else if err != nil {
		return err
	}
	if !alone {
		waiting := time.AfterFunc(time.Second, func() { s.say("waiting for the other commands in run %s to end", s.Name) })
		s.guests.dismiss()
		waiting.Stop()
		if err := cmp.Or(s.interrupted(), s.endContainer(agent)); err != nil {
			return err
		}
	}
	if done.Judged = judged && exit.Status == 0; done.Judged {
		return s.judgeAfter("the command exited 0")
	}
	if err := s.buildByHand(); err != nil {
		return err
	}
	if s.Task != "" && (s.previous.State != Done || !s.hasNewWork()) {
		return &s.previous // it still says why the task ended
	}
	return &Ending{State: Idle, Reason: "the last command ended (" + exit.String() + "); nothing has verified its work"}
}

func (s *supervisor) startForCommand(cmd command.Command, judged bool) error {
	if s.fresh {
		s.begin()
	}
	if judged || s.settings.Setup != "" { // their output is kept there
		if err := s.claimWindow(); err != nil {
			return err
		}
	}
	if err := s.openNotices(); err != nil {
		s.say("no notices are sent: %v", err)
	}
	if err := s.boot(commandLine(cmd.Args.Strings()), models.ForCommand(&s.settings, s.flags.Wish)); err != nil {
		return err
	}
	if err := s.setUp(); err != nil {
		return err
	}
	s.stayAwake(10 * time.Second)
	return s.started()
}

// judgeAfter runs the check once, after an event that cannot be tried again.
func (s *supervisor) judgeAfter(event string) error {
	verdict, remarks, err := s.conclude()
	if err != nil || verdict.passed {
		return cmp.Or(err, error(s.done().noting(remarks)))
	}
	return &Ending{State: GateFailed, Reason: event + ", but " + verdict.explain()}
}

// runCommand is a command.Runner for guests. Each command is a step.
func (s *supervisor) runCommand(ctx context.Context, cmd command.Command, streams command.Streams) (command.Exit, error) {
	// Files do not change under a model that is at work: it gets the person's edits when it resumes.
	if !s.looping {
		if err := s.bringIn(); err != nil {
			return command.Exit{}, err
		}
	}
	step := s.nextStep()
	exit, err := s.runIn(ctx, agent, cmd, streams)
	if unsaved := s.finishCommand(step, cmd, exit, err); unsaved != nil {
		s.halt(unsaved)
		return exit, unsaved
	}
	return exit, err
}

func (s *supervisor) runIn(ctx context.Context, r role, cmd command.Command, streams command.Streams) (command.Exit, error) {
	container, err := s.container(r)
	var exit command.Exit
	if err == nil {
		exit, err = container.Run(ctx, cmd, streams)
	}
	if err != nil {
		return command.Exit{Status: command.Killed}, cmp.Or(s.interrupted(), err)
	}
	return exit, nil
}

func (s *supervisor) finishCommand(step int, cmd command.Command, exit command.Exit, failure error) error {
	result := exit.String()
	if failure != nil {
		result = failure.Error()
	}
	return s.finishStep(step, record.Action{Tool: "exec", Subject: commandLine(cmd.Args.Strings()), Result: result, Failed: exit.Status != 0})
}

func commandLine(args []string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = render.Shell(arg)
	}
	return strings.Join(words, " ")
}
