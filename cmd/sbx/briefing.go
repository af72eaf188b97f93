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
	"sbx/runner"
	"sbx/runner/briefing"
	"sbx/sandbox/terminal"
)

func (a *app) initCommand() *cobra.Command {
	var file string
	cmd := &cobra.Command{
		Use:     "init",
		Short:   "Answer all that only you can, and write BRIEFING.md and sbx.toml",
		Example: "  sbx init\n  sbx init --answers answers.toml",
		Args:    cobra.NoArgs,
		RunE: a.inProject(func(project *runner.Project, cmd *cobra.Command, _ []string) error {
			if file == "" && !terminal.Interactive() {
				return errors.New("there is no terminal to ask on: pass --answers FILE, with at least a line such as goal = \"a till for the café\"")
			}
			sitting, err := project.OpenSitting(cmd.Context())
			if errors.Is(err, config.ErrUnapproved) && file == "" {
				sitting, err = a.approveAndOpen(cmd.Context(), project)
			}
			if err != nil {
				return err
			}
			ctx := cmd.Context()
			var answers briefing.Answers
			if file != "" {
				answers, err = readAnswers(sitting, file)
			}
			if ctx = stoppable(ctx); file == "" {
				a.say("Enter takes the answer in brackets. Nothing is written before the end, and Ctrl-C keeps your answers for next time.")
				answers, err = sitting.Interview(ctx, a.console())
			}
			if errors.Is(err, io.EOF) {
				a.say("nothing was written; your answers are kept, and `sbx init` offers them again")
				a.status = exitStopped
				return nil
			} else if err != nil {
				return err
			}
			done, err := sitting.Save(ctx, answers)
			if err != nil {
				return err
			}
			return errors.Join(a.reportBriefed(done), a.reload(ctx, project, ""))
		}),
	}
	cmd.Flags().StringVar(&file, "answers", "", "take the answers from `FILE`, in TOML; - is standard input")
	a.addJSON(cmd)
	return cmd
}

// approveAndOpen asks about the file that is there, which is a question of its own.
func (a *app) approveAndOpen(ctx context.Context, project *runner.Project) (*runner.Sitting, error) {
	loaded, err := config.Load(project.Sources(""))
	if err == nil && loaded.Pending != nil {
		if a.showPending(loaded.Pending); confirm("Approve it, and add to it?", false) {
			err = project.Approve(ctx, loaded.Pending)
		}
	}
	if err != nil {
		return nil, err
	}
	return project.OpenSitting(ctx)
}

func readAnswers(sitting *runner.Sitting, file string) (briefing.Answers, error) {
	var text string
	var err error
	if file != "-" {
		text, err = config.ReadText(file, runner.MaxText)
	} else if data, unread := io.ReadAll(io.LimitReader(os.Stdin, runner.MaxText+1)); unread != nil || len(data) > runner.MaxText {
		err = errors.Join(unread, fmt.Errorf("standard input must end within %d bytes", runner.MaxText))
	} else {
		text, err = config.DecodeText(data)
	}
	if err != nil {
		return nil, fmt.Errorf("read the answers: %w", err)
	}
	return sitting.Read(file, text)
}

func (a *app) reportBriefed(done runner.Briefed) error {
	if a.json {
		return printJSON(done)
	}
	if len(done.Changed) == 0 {
		a.say("both files have these answers already")
	} else {
		a.sayf("wrote %s. These settings are approved, and enforced:\n| %s", strings.Join(done.Changed, " and "),
			strings.ReplaceAll(strings.TrimRight(done.Settings, "\n"), "\n", "\n| "))
	}
	for _, topic := range done.Unenforced {
		a.sayf("only sbx.toml is enforced: see that it has what BRIEFING.md says of %s", topic)
	}
	a.suggest("", `up "TASK"`, "start a run", "qualify", "score the model first")
	return nil
}
