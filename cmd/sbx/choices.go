//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"sbx/runner"
	"sbx/runner/step"
	"sbx/sandbox/inside"
)

func (a *app) overrideCommand() *cobra.Command {
	return a.onRun(&cobra.Command{
		Use:     "override ID TEXT",
		Short:   "Override one of the agent's choices",
		Example: "  sbx override C2 \"use SQLite\"\n  sbx override C2 \"\"              withdraw it",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) < 2 {
				return errors.New("name the choice, and say what you want: `sbx override C2 \"use SQLite\"`")
			}
			return nil
		},
	}, func(_ context.Context, r *runner.Run, args []string) error {
		choice, err := r.Override(args[0], strings.Join(args[1:], " "))
		if err != nil {
			return err
		}
		if a.json {
			return printJSON(map[string]any{"id": choice.ID(), "question": choice.Question, "choice": choice.Choice, "override": choice.Override, "pending": choice.Pending()})
		}
		if !choice.Pending() {
			a.sayf("%s (%s) has no pending override", choice.ID(), choice.Question)
			return nil
		}
		a.sayf("%s (%s) is overridden from the next prompt on, and pending until work passes under it", choice.ID(), choice.Question)
		running, err := r.Running()
		if !running {
			a.suggest(r.Name, "up", "have it applied")
		}
		return err
	})
}

func (a *app) chooseCommand() *cobra.Command {
	action := step.Action{Tool: step.Choose}
	var oneWay bool
	cmd := &cobra.Command{
		Use:     "choose QUESTION CHOICE --reason TEXT",
		Short:   "Record a choice in CHOICES.md, for the person to see or override",
		Example: `  sbx choose "Which database?" SQLite --reason "one file is enough" --undo "swap the driver"`,
		Args:    cobra.ExactArgs(2),
		RunE: func(_ *cobra.Command, args []string) error {
			action.Question, action.Choice, action.Reversible = args[0], args[1], !oneWay
			return callSupervisor(action)
		},
	}
	cmd.Flags().StringVar(&action.Reason, "reason", "", "why")
	cmd.Flags().StringVar(&action.Undo, "undo", "", "how to undo it")
	cmd.Flags().BoolVar(&oneWay, "one-way", false, "it cannot be undone")
	return cmd
}

func (a *app) stateCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "state TEXT",
		Short:   "Replace STATE.md",
		Example: `  sbx state "The parser is done. Next: its errors."`,
		Args:    cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			return callSupervisor(step.Action{Tool: step.State, Content: strings.Join(args, " ")})
		},
	}
}

func callSupervisor(action step.Action) error {
	if !inside.Here() {
		return fmt.Errorf("`sbx %s` is for an agent inside the container: `sbx status` and `sbx override` are for you", action.Tool)
	}
	request, err := json.Marshal(action)
	if err != nil {
		return err
	}
	answer, err := inside.Call(request)
	if err == nil {
		_, err = fmt.Fprintln(stdout, answer)
	}
	return err
}
