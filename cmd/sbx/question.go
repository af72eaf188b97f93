//go:build linux

package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"sbx/internal/config"
	"sbx/internal/program"
	"sbx/runner"
	"sbx/sandbox/terminal"
)

// askFirst asks a first run's one question, and reports whether the run may go on.
func (a *app) askFirst(ctx context.Context, project *runner.Project, job runner.Job, yes bool) (bool, error) {
	if !yes && !terminal.Interactive() {
		return true, nil
	}
	// --yes must never approve a file that may have come with a clone.
	offer, err := project.Offer(ctx, job, !yes)
	if offer == nil {
		return err == nil, err
	}
	if offer.Pending != nil {
		a.showPending(offer.Pending)
	}
	lines := []string{"for this project:"}
	if offer.Model != "" {
		lines = append(lines, "model    "+offer.Model+once(job.Flags.NamesModel() && !offer.SavesModel()))
		for _, other := range offer.Others {
			lines = append(lines, "         ("+other+")")
		}
	}
	if offer.Pending == nil {
		lines = append(lines, "check    "+cmp.Or(offer.Check, "none, so nothing will be verified")+once(job.Flags.Check != nil))
	}
	if presets := offer.Suggested.Presets; len(presets) > 0 {
		lines = append(lines, "network  "+strings.Join(presets, ", ")+" (package downloads, and no uploads)")
	}
	if len(lines) > 1 {
		a.show(strings.Join(lines, "\n"))
	}
	if !yes && !confirm("Use these, and remember them?", offer.Pending == nil) {
		a.say("nothing was started; choose for yourself with --model and --check, or in sbx.toml")
		a.status = exitError
		return false, nil
	}
	a.askImage(project, offer)
	if err = offer.Accept(ctx); err == nil && offer.Pending != nil {
		_, err = a.askBases(ctx, project, job.Flags.Config, false)
	}
	return err == nil, err
}

// once marks what came from a flag, and so is not remembered.
func once(fromFlag bool) string {
	if fromFlag {
		return " (for this run only)"
	}
	return ""
}

// confirm asks a question. Enter alone gives the usual answer.
func confirm(question string, usual bool) bool {
	defer waiting.Hold()()
	for input := bufio.NewScanner(os.Stdin); ; {
		fmt.Fprintf(stderr, "%s: %s [%s] ", program.Name(), question, map[bool]string{true: "Y/n", false: "y/N"}[usual])
		if !input.Scan() {
			fmt.Fprintln(stderr)
			return false
		}
		answer := strings.ToLower(strings.TrimSpace(input.Text()))
		if answer == "" {
			return usual
		}
		if slices.Contains([]string{"y", "yes", "n", "no"}, answer) {
			return answer[0] == 'y'
		}
	}
}

// approves asks about what has just been shown. With no terminal, it names the command that can say yes.
func (a *app) approves(question, command string) bool {
	switch {
	case !terminal.Interactive():
		a.sayf("there is no terminal to ask on: read it, and then run `%s%s --yes`", a.commandStart(), command)
		a.status = exitWaiting
	case confirm(question, false):
		return true
	default:
		a.say("not approved")
		a.status = exitError
	}
	return false
}

func (a *app) showPending(pending *config.Pending) {
	if pending.Text == "" {
		a.sayf("%s is empty or gone, so these settings of its approved version would be dropped: %s", pending.Path, strings.Join(pending.Kept, ", "))
		return
	}
	a.sayf("%s is not approved. It can grant hosts, spend money and run commands on this machine:\n| %s",
		pending.Path, strings.ReplaceAll(strings.TrimRight(pending.Text, "\n"), "\n", "\n| "))
}

func (a *app) approveCommand() *cobra.Command {
	var yes bool
	var file string
	cmd := &cobra.Command{
		Use:     "approve",
		Short:   "Show the project's sbx.toml and approve that exact content, for running runs too",
		Example: "  sbx approve",
		Args:    cobra.NoArgs,
		RunE: a.inProject(func(project *runner.Project, cmd *cobra.Command, _ []string) error {
			loaded, err := config.Load(project.Sources(file))
			if err != nil {
				return err
			}
			if loaded.Pending == nil {
				if asked, err := a.askBases(cmd.Context(), project, file, yes); err != nil {
					return err
				} else if !asked {
					a.say("nothing awaits approval")
				}
				return a.reload(cmd.Context(), project, file)
			}
			a.showPending(loaded.Pending)
			if !yes && !a.approves("Approve it?", runner.Approving(file)) {
				return nil
			}
			if err := project.Approve(cmd.Context(), loaded.Pending); err != nil {
				return err
			}
			a.say("approved; any edit will need approval again")
			if _, err := a.askBases(cmd.Context(), project, file, yes); err != nil {
				return err
			}
			return a.reload(cmd.Context(), project, file)
		}),
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "approve without asking")
	parsed(cmd.Flags(), &file, "config", parsePath, "approve `FILE` in place of sbx.toml")
	return cmd
}
