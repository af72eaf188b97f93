//go:build linux

package main

import (
	"errors"

	"github.com/spf13/cobra"

	"sbx/runner"
)

func (a *app) forkCommand() *cobra.Command {
	var from string
	cmd := &cobra.Command{
		Use:     "fork ID --name NEW",
		Short:   "Make a second run from a snapshot or step, beside the first",
		Example: "  sbx fork 3 --name other-way\n  sbx fork 3 --from fix-tests --name other-way",
		Args:    cobra.ExactArgs(1),
		RunE: a.inProject(func(project *runner.Project, cmd *cobra.Command, args []string) error {
			if a.name == "" {
				return errors.New("the new run needs a name: add --name NEW")
			}
			first, err := project.Run(from)
			if err != nil {
				return err
			}
			fork, err := first.Fork(stoppable(cmd.Context()), args[0], a.name, a.console())
			if err != nil {
				return err
			}
			status, err := fork.Status()
			if err != nil {
				return err
			}
			if a.json {
				return printJSON(status)
			}
			a.sayf("run %s is %s; it is now the latest, and the two share their caps", fork.Name, status.Reason)
			if fork.Task == "" {
				a.suggest(fork.Name, "exec", "open a shell in it")
			} else {
				a.suggest(fork.Name, "up", "go on with the task", `up --continue "…"`, "go on another way")
			}
			return nil
		}),
	}
	cmd.Flags().StringVar(&a.name, "name", "", "the new run")
	cmd.Flags().StringVar(&from, "from", "", "the `RUN` to fork (default: the latest)")
	a.addJSON(cmd)
	return cmd
}
