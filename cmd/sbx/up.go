//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"sbx/internal/config"
	"sbx/internal/statusline"
	"sbx/runner"
	"sbx/runner/session"
	"sbx/sandbox/terminal"
)

type upOptions struct {
	job    runner.Job
	yes    bool
	detach bool
}

func (a *app) upCommand() *cobra.Command {
	var o upOptions
	cmd := &cobra.Command{
		Use:   "up [TASK] | up -- CMD…",
		Short: "Start a run on a task, resume the latest, or run a command in it",
		Example: `  sbx up "make the failing test pass"    start a run
  sbx up                                 resume the latest run
  sbx up --continue "now add a test"     follow up on it
  sbx up --plan "a to-do app"            make a long build, one feature at a time
  sbx up --agent claude "add a test"     have another agent do the task
  sbx up --agent codex                   talk to one, inside the container
  sbx up -- npm test                     run a command in it`,
		RunE: a.inProject(func(project *runner.Project, cmd *cobra.Command, args []string) error {
			o.job.Name = a.name
			if cmd.ArgsLenAtDash() >= 0 {
				return a.upWithCommand(cmd, project, o, args)
			}
			o.job.Task = strings.TrimSpace(strings.Join(args, " "))
			switch following := cmd.Flags().Changed("continue"); {
			case len(args) > 0 && o.job.Task == "" || following && strings.TrimSpace(o.job.FollowUp) == "":
				return errors.New("the task is empty: say what the agent should do")
			case len(args) > 0 && following:
				return errors.New("give a new TASK or --continue TEXT, not both; put quotes round text of several words")
			case o.job.Flags.Replay != "" && o.job.Flags.Model+o.job.Flags.Endpoint != "":
				return errors.New("--replay stands in for the model: leave out --model and --endpoint")
			}
			if o.job.Flags.Plan {
				return a.upWithPlan(cmd.Context(), project, o)
			}
			return a.upWithTask(cmd.Context(), project, o)
		}),
	}
	set := cmd.Flags()
	set.SortFlags = false
	set.StringVar(&a.name, "name", "", "the run (default: named after a new task, or else the latest)")
	set.StringVar(&o.job.FollowUp, "continue", "", "follow up on the run with `TEXT`")
	parsed(set, &o.job.Flags.Agent, "agent", parseAgent, "have the agent `NAME` work: claude, codex, opencode, gemini, or one that you add")
	set.BoolVar(&o.job.Flags.Plan, "plan", false, "work through the project's plan; with none, have a feature list written for TASK")
	set.BoolVarP(&o.yes, "yes", "y", false, "accept the model, check and presets that sbx finds")
	set.BoolVarP(&o.detach, "detach", "d", false, "return once the run has started")
	set.BoolVar(&o.job.Flags.InPlace, "in-place", false, "work in the folder itself, not in a private copy")
	addLoopFlags(set, &o.job.Flags)
	parsed(set, &o.job.Flags.Replay, "replay", parsePath, "take the model's replies from the recording in `FILE`")
	parsed(set, &o.job.Flags.MaxTime, "max-time", config.ParseDuration, "end the run after `TIME` in all, such as 2h")
	addSupervisionFlags(set, &o.job.Flags)
	addPortFlag(set, &o.job.Flags)
	addPolicyFlags(set, &o.job.Flags)
	return cmd
}

func (a *app) upWithCommand(cmd *cobra.Command, project *runner.Project, o upOptions, args []string) error {
	if cmd.ArgsLenAtDash() > 0 || len(args) == 0 {
		return errors.New("give either a task, or -- and a command")
	}
	for _, name := range []string{"continue", "plan", "agent", "supervision", "role", "stages", "model", "endpoint", "replay", "skill", "skill-short", "max-steps", "max-time", "context-tokens", "reply-tokens"} {
		if cmd.Flags().Changed(name) {
			return fmt.Errorf("--%s is for a task, and does nothing for a command: leave it out", name)
		}
	}
	console, here, err := a.place(cmd.Context(), o.detach, session.IsDetached())
	if !here {
		return err
	}
	return a.runCommand(cmd.Context(), project, o.job.Flags, args, console)
}

func (a *app) upWithTask(ctx context.Context, project *runner.Project, o upOptions) error {
	detached := session.IsDetached()
	if !o.detach && terminal.Interactive() {
		o.job.Terminal = a.lendTerminal
	}
	if !detached {
		if agreed, err := a.askFirst(ctx, project, o.job, o.yes); !agreed {
			return err
		}
	}
	console, here, err := a.place(ctx, o.detach, detached)
	if !here {
		return err
	}
	return a.work(ctx, project, o.job, console)
}

// place decides which process supervises. When it is not this one, the run has been handed on.
func (a *app) place(ctx context.Context, detach, detached bool) (console runner.Console, here bool, err error) {
	if detached {
		waiting = statusline.Into(os.Stderr)
	}
	console = a.console()
	if detached {
		switch turnedOn, err := session.SurviveLogout(ctx); {
		case err != nil && !errors.Is(err, session.ErrNoLogind):
			a.sayf("the run may end when you log out: %v\nTo prevent that, run `sudo loginctl enable-linger $USER` and log in again.", err)
		case turnedOn:
			a.say("your account now lingers, so that the run survives logout; `loginctl disable-linger` undoes that")
		}
		console.Started = func(name, outputPath string) error {
			waiting.Hold()
			return session.Release(name, outputPath)
		}
	}
	if detached || !detach {
		return console, true, nil
	}
	defer waiting.Begin("starting the run")()
	name, status, err := session.Detach(func(messages io.Reader) { waiting.Relay(messages, stderr) })
	if a.status = status; name != "" {
		a.sayf("run %s goes on in the background", name)
		a.suggest(name, "watch", "follow it", "report", "see what it has done", "stop", "end it")
	}
	return console, false, err
}

func (a *app) work(ctx context.Context, project *runner.Project, job runner.Job, console runner.Console) error {
	surviveBrokenPipes()
	console.Say = a.screen.unlessLent(console.Say)
	result, err := project.Work(stoppable(ctx), job, console)
	if result == nil || err != nil && result.Name == "" {
		return err
	}
	a.status = exitStatus(result.State)
	if latest, err := project.Run(""); err != nil || latest.Name != result.Name {
		a.name = result.Name // so that what is suggested acts on this run
	}
	if result.ConversedWith != "" {
		a.reportConversation(*result)
	} else {
		a.report(*result)
	}
	if result.State == runner.Failed { // the report has said why
		return nil
	}
	return err
}
