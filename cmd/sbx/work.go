//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"sbx/checkpoint"
	"sbx/internal/render"
	"sbx/internal/scratch"
	"sbx/runner"
)

func (a *app) workCommands() []*cobra.Command {
	return []*cobra.Command{a.snapshotsCommand(), a.diffCommand(), a.undoCommand(), a.restoreCommand(), a.forkCommand(), a.applyCommand(), a.rmCommand(), a.gcCommand()}
}

// onWork is onRun for a command that reads the run's snapshots.
func (a *app) onWork(cmd *cobra.Command, do func(ctx context.Context, options checkpoint.Options, args []string) error) *cobra.Command {
	return a.onRun(cmd, func(ctx context.Context, r *runner.Run, args []string) error {
		options, err := r.Settle(ctx, a.console())
		if err != nil {
			return err
		}
		return do(ctx, options, args)
	})
}

func (a *app) snapshotsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "snapshots", Short: "List a run's snapshots, oldest first", Example: "  sbx snapshots"}
	return a.onWork(cmd, func(_ context.Context, options checkpoint.Options, _ []string) error {
		snapshots, err := checkpoint.List(options.Dir)
		if err != nil {
			return err
		}
		if a.json {
			return printJSON(snapshots)
		}
		rows := [][]any{{"ID", "STEP", "COMMIT", "TIME", "WHAT"}}
		for _, s := range snapshots {
			rows = append(rows, []any{s.ID[:min(12, len(s.ID))], s.Step, s.Commit[:12], localTime(s.Time), s.Message})
		}
		return printTable(rows)
	})
}

func (a *app) diffCommand() *cobra.Command {
	var request checkpoint.DiffRequest
	cmd := &cobra.Command{
		Use:     "diff [A [B]]",
		Short:   "Show a run's work, or what changed between snapshots or steps",
		Example: "  sbx diff --stat\n  sbx diff 3 4",
		Args:    cobra.MaximumNArgs(2),
	}
	cmd.Flags().BoolVar(&request.Stat, "stat", false, "show only how much each file changed")
	return a.onWork(cmd, func(ctx context.Context, options checkpoint.Options, args []string) error {
		args = append(args, "", "")
		request.From, request.To = args[0], args[1]
		if a.json {
			changes, err := checkpoint.Changes(ctx, options, request)
			if err != nil {
				return err
			}
			return printJSON(append([]checkpoint.Change{}, changes...))
		}
		// While a pager waits, sbx must hold neither the store nor git, nor a copy of the files that it could leave behind.
		patch, err := scratch.File()
		if err != nil {
			return err
		}
		defer patch.Close()
		out := stdout
		if request.Portable = !term.IsTerminal(int(os.Stdout.Fd())); !request.Portable {
			safe := render.NewWriter(stdout)
			defer safe.Close()
			out = safe
		}
		if err := checkpoint.Diff(ctx, options, request, patch); err != nil {
			return err
		}
		_, err = io.Copy(out, io.NewSectionReader(patch, 0, math.MaxInt64))
		return err
	})
}

func (a *app) applyCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "apply", Short: "Merge a run's work into your files, keeping your own edits", Example: "  sbx apply"}
	return a.onRun(cmd, func(ctx context.Context, r *runner.Run, _ []string) error {
		applied, err := r.Apply(ctx, a.console())
		if _, conflict := errors.AsType[*checkpoint.ConflictError](err); conflict {
			advice := "Set your version of these aside and apply again"
			if status, _ := r.Status(); status.Branch != "" {
				advice += ", or merge the branch " + status.Branch
			}
			return fmt.Errorf("%w\n%s", err, advice)
		} else if err != nil {
			return err
		}
		if a.json {
			return printJSON(map[string][]string{"files": append([]string{}, applied.Files...), "notable": append([]string{}, applied.Notable...)})
		}
		if len(applied.Files) == 0 {
			a.sayf("your files already hold the work of run %s", r.Name)
			return nil
		}
		a.sayf("applied the work of run %s: %s", r.Name, render.Some(applied.Files))
		if status, _ := r.Status(); status.Verified == "" {
			a.say("no check has passed since this work last changed")
		}
		for i, path := range applied.Notable {
			applied.Notable[i] = render.Name(path)
		}
		if len(applied.Notable) > 0 {
			a.sayf("read these before you go on, since your machine or forge may run or follow them by itself:\n%s", strings.Join(applied.Notable, "\n"))
		}
		return nil
	})
}
