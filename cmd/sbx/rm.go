//go:build linux

package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"sbx/internal/render"
	"sbx/runner"
)

func (a *app) rmCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:     "rm [NAME…]",
		Short:   "Remove a run and its snapshots, keeping its record and branches",
		Example: "  sbx rm\n  sbx rm --force first-try second-try",
		RunE: func(cmd *cobra.Command, names []string) error {
			project, err := runner.FindProject(a.dir)
			if err != nil {
				return err
			}
			if cmd.Flags().Changed("name") {
				names = append(names, a.name)
			}
			if slices.Contains(names, "") { // as from a variable that is not set
				return errors.New("a name is empty, so nothing was removed: leave it out to remove the latest run")
			} else if len(names) == 0 {
				names = []string{""} // the latest
			}
			ctx, removed := stoppable(cmd.Context()), []string{}
			for _, name := range names {
				name, failed := project.Remove(ctx, name, force, a.console())
				if kept, unhanded := errors.AsType[*runner.UnhandedError](failed); unhanded {
					failed = fmt.Errorf("%w\nTake the work with `sbx apply --name %s`, or drop it with `sbx rm --force %[2]s`", failed, kept.Name)
				}
				if err = errors.Join(err, failed); failed == nil {
					removed = append(removed, name)
				}
			}
			if len(removed) > 0 {
				a.sayf("removed %s; records and branches stay", strings.Join(removed, ", "))
				if _, err := project.Collect(ctx); err != nil {
					a.sayf("the snapshots' space is not free yet, so run `sbx gc` later: %v", err)
				}
			}
			if a.json {
				err = errors.Join(err, printJSON(map[string][]string{"removed": removed}))
			}
			return err
		},
	}
	a.addName(cmd)
	a.addJSON(cmd)
	cmd.Flags().BoolVarP(&force, "force", "f", false, "also if it holds work that was never handed back, or is damaged")
	return cmd
}

func (a *app) gcCommand() *cobra.Command {
	var force bool
	var keep int
	cmd := &cobra.Command{
		Use:     "gc",
		Short:   "Free the space that no snapshot or run's image needs, and that of projects whose folder is gone",
		Example: "  sbx gc\n  sbx gc --keep 10",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("keep") && keep < 1 {
				return errors.New("--keep takes 1 or more, since a run needs its last snapshot: `sbx rm` removes a run")
			}
			project, err := runner.FindProject(a.dir)
			if err != nil {
				return err
			}
			all, err := project.Tidy(stoppable(cmd.Context()), keep, force, a.console())
			err = errors.Join(err, a.collectImages(cmd.Context(), project))
			if a.json {
				return errors.Join(err, printJSON(append([]runner.Tidied{}, all...)))
			}
			var freed, size int64
			for _, done := range all {
				freed, size = freed+done.Freed, size+done.Size
				a.sayTidied(done)
			}
			a.sayf("freed %s of snapshots, which now take %s", render.Size(freed), render.Size(size))
			return err
		},
	}
	a.addJSON(cmd)
	cmd.Flags().IntVar(&keep, "keep", 0, "drop all but the newest `N` snapshots of each of this project's runs")
	cmd.Flags().BoolVarP(&force, "force", "f", false, "where a project's folder is gone, also drop work that was never handed back")
	return cmd
}

func (a *app) sayTidied(done runner.Tidied) {
	if done.Thinned > 0 {
		a.sayf("%s: dropped %d of its snapshots", done.Project, done.Thinned)
	}
	if len(done.Removed) > 0 {
		a.sayf("%s: removed %s", done.Project, render.Some(done.Removed))
	}
	if done.Gone && len(done.Kept) > 0 {
		a.sayf("%s is gone, but these are running or may hold work that was never handed back: %s\n"+
			"To see it, make that folder again and run `sbx diff` there. To drop it, run `sbx gc --force`.", done.Project, render.Some(done.Kept))
	}
}
