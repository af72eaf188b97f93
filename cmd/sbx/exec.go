//go:build linux

package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"sbx/runner"
	"sbx/sandbox/terminal"
)

func (a *app) execCommand() *cobra.Command {
	var flags runner.Flags
	cmd := &cobra.Command{
		Use:     "exec [-- CMD…]",
		Short:   "Run a command, or a shell, in the run's container",
		Example: "  sbx exec\n  sbx exec -- git status",
		RunE: a.inProject(func(project *runner.Project, cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				args = []string{"sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"}
			}
			return a.runCommand(cmd.Context(), project, flags, args, a.console())
		}),
	}
	cmd.Flags().SetInterspersed(false)
	a.addName(cmd)
	addPortFlag(cmd.Flags(), &flags)
	addPolicyFlags(cmd.Flags(), &flags)
	return cmd
}

// runCommand passes the command's arguments, input, output and exit status unchanged.
func (a *app) runCommand(ctx context.Context, project *runner.Project, flags runner.Flags, args []string, console runner.Console) error {
	surviveBrokenPipes()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	attached := terminal.Attach(args, func(received os.Signal) { cancel(stoppedBy(received)) })
	defer attached.Restore()
	a.raw = attached.Raw
	job := runner.CommandJob{Name: a.name, Flags: flags, Command: attached.Command, Streams: attached.Streams, Exited: attached.Restore}
	done, err := project.Command(ctx, job, console)
	if err != nil {
		return err
	}
	a.status = done.Exit.Status
	if trouble := done.Exit.Trouble(); trouble != "" {
		a.show(trouble)
	}
	switch {
	case done.Judged:
		a.status = exitStatus(done.State)
		a.sayf("run %s: %s", done.Name, done.Reason)
		a.sayWhere(done.Result)
	case done.Interrupted:
		a.show(done.Reason)
	case done.Changed && done.Branch != "" && !done.InPlace:
		a.sayf("the changes are on the branch %s; `sbx apply` brings them into your files", done.Branch)
	case done.Changed && !done.InPlace:
		a.sayf("the changes are in run %s; `sbx apply` brings them into your files", done.Name)
	}
	return attached.Lost()
}
