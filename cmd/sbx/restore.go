//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"sbx/checkpoint"
	"sbx/internal/render"
	"sbx/runner"
)

func (a *app) undoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "undo [N]",
		Short:   "Take back a run's last changing step, or the last N",
		Example: "  sbx undo\n  sbx undo 3",
		Args:    cobra.MaximumNArgs(1),
	}
	return a.onRun(cmd, func(ctx context.Context, r *runner.Run, args []string) error {
		steps, err := strconv.Atoi(strings.TrimSpace(append(args, "1")[0]))
		if err != nil || steps < 1 {
			return fmt.Errorf("%q is no number of steps: give 1 or more, or return to a snapshot with `sbx restore ID`", args[0])
		}
		return a.restore(ctx, r, checkpoint.Back{Steps: steps})
	})
}

func (a *app) restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "restore ID [PATH…]",
		Short:   "Return a run, or some of its paths, to a snapshot or step",
		Example: "  sbx restore 3\n  sbx restore 3 src/main.go '~/.npmrc'",
		Args:    cobra.ArbitraryArgs,
	}
	return a.onRun(cmd, func(ctx context.Context, r *runner.Run, args []string) error {
		if len(args) == 0 {
			return errors.New("give the snapshot or step to return to: `sbx snapshots` lists them")
		}
		return a.restore(ctx, r, checkpoint.Back{To: args[0], Paths: args[1:]})
	})
}

func (a *app) restore(ctx context.Context, r *runner.Run, back checkpoint.Back) error {
	done, err := r.Restore(stoppable(ctx), back, a.console())
	if err != nil {
		return err
	}
	if a.json {
		return printJSON(done)
	}
	if back.Steps > 0 {
		a.sayf("took back:\n%s", strings.Join(done.Undone, "\n"))
	}
	if len(done.Changed) > 0 {
		a.sayf("restored: %s", render.Some(done.Changed))
	}
	if done.Running {
		a.say("the container was ended for that, with all that ran in it")
	}
	subject := "run " + r.Name + " is"
	if len(back.Paths) > 0 {
		subject = "those paths of run " + r.Name + " are"
	}
	a.sayf("%s back at snapshot %s, of step %d; `sbx restore --name %s %s` undoes that", subject, done.To.ID, done.To.Step, r.Name, done.Before.ID)
	return nil
}
