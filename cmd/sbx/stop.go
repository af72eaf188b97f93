//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/spf13/cobra"

	"sbx/runner"
)

func (a *app) stopCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:     "stop",
		Short:   "End a run from outside, even when its supervisor hangs",
		Example: "  sbx stop\n  sbx stop --all",
		Args:    noRunArgument,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := refuseTogether(cmd, "all", "name"); err != nil {
				return err
			}
			if all {
				folders, err := runner.FindFolders()
				if err != nil {
					return err
				}
				runs, unread := folders.AllRunsToStop()
				return errors.Join(a.stop(runs), unread)
			}
			project, err := runner.OpenProject(a.dir)
			if err != nil {
				return err
			}
			runs, err := project.RunsToStop(a.name)
			if err != nil {
				return err
			}
			if err := a.stop(runs); err != nil {
				return err
			}
			a.nameOthersRunning(project, runs)
			return nil
		},
	}
	a.addName(cmd)
	cmd.Flags().BoolVar(&all, "all", false, "end every run of every project")
	return cmd
}

func (a *app) stop(runs []*runner.Run) error {
	stopped, failures := make([]runner.StopResult, len(runs)), make([]error, len(runs))
	var stopping sync.WaitGroup
	for i, r := range runs {
		stopping.Go(func() { stopped[i], failures[i] = r.Stop() })
	}
	stopping.Wait()
	quiet := true
	for i, r := range runs {
		if failures[i] != nil {
			failures[i] = fmt.Errorf("stop run %s: %w", r.Name, failures[i])
		} else if stopped[i].WasRunning {
			a.sayf("stopped run %s of %s", r.Name, cmp.Or(r.Project.Path, "another project"))
		}
		if saver := stopped[i].Saver; saver != 0 {
			a.sayf("run %s is still saving its work, in process %d: sbx's commands wait for that, but git may not have its branch yet", r.Name, saver)
		}
		quiet = quiet && !stopped[i].WasRunning && failures[i] == nil
	}
	if quiet {
		a.say("nothing to stop")
	}
	return errors.Join(failures...)
}

func (a *app) nameOthersRunning(project *runner.Project, stopped []*runner.Run) {
	others, _ := project.Runs() // what was asked for has been done
	for _, other := range others {
		wasStopped := slices.ContainsFunc(stopped, func(r *runner.Run) bool { return r.Name == other.Name })
		if running, _ := other.Running(); running && !wasStopped {
			a.sayf("run %s is still running: `sbx stop --name %[1]s` ends it", other.Name)
		}
	}
}
