package main

import (
	"errors"
	"fmt"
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
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			project, err := runner.OpenProject(a.dir)
			if err != nil {
				return err
			}
			if all {
				runs, unread := project.AllRuns()
				return errors.Join(a.stop(runs), unread)
			}
			r, err := project.Run(a.name)
			if errors.Is(err, runner.ErrNoRun) {
				return a.stop(nil)
			} else if err != nil {
				return err
			}
			if err := a.stop([]*runner.Run{r}); err != nil {
				return err
			}
			a.nameOthersRunning(r)
			return nil
		},
	}
	a.addName(cmd)
	cmd.Flags().BoolVar(&all, "all", false, "end every run of every project")
	cmd.MarkFlagsMutuallyExclusive("name", "all")
	return cmd
}

func (a *app) stop(runs []*runner.Run) error {
	stopped, failures := make([]bool, len(runs)), make([]error, len(runs))
	var stopping sync.WaitGroup
	for i, r := range runs {
		stopping.Go(func() { stopped[i], failures[i] = r.Stop() })
	}
	stopping.Wait()
	quiet := true
	for i, r := range runs {
		if failures[i] != nil {
			failures[i] = fmt.Errorf("stop run %s: %w", r.Name, failures[i])
		} else if stopped[i] {
			a.sayf("stopped run %s of %s", r.Name, r.Project.Path)
		}
		quiet = quiet && !stopped[i] && failures[i] == nil
	}
	if quiet {
		a.say("nothing to stop")
	}
	return errors.Join(failures...)
}

func (a *app) nameOthersRunning(stopped *runner.Run) {
	others, _ := stopped.Project.Runs() // what was asked for has been done
	for _, other := range others {
		if running, _ := other.Supervised(); running && other.Name != stopped.Name {
			a.sayf("run %s is still running: `sbx stop --name %[1]s` ends it", other.Name)
		}
	}
}
