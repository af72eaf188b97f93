//go:build linux

package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"sbx/internal/config"
	"sbx/internal/program"
	"sbx/internal/render"
	"sbx/runner"
	"sbx/runner/machine"
)

func (a *app) doctorCommand() *cobra.Command {
	var flags runner.Flags
	cmd := &cobra.Command{
		Use:     "doctor",
		Short:   "Start a real container, and name the fix for whatever fails",
		Example: "  sbx doctor\n  sbx doctor --engine docker",
		Args:    cobra.NoArgs,
		RunE: a.inProject(func(project *runner.Project, cmd *cobra.Command, _ []string) error {
			findings := project.Examine(cmd.Context(), flags)
			for _, f := range findings {
				if f.Result == machine.Broken {
					a.status = exitError
				}
				if !a.json {
					fmt.Fprintf(stdout, "%-7s %-10s %s\n", f.Result, f.Name, strings.ReplaceAll(render.Text(program.Reword(f.Detail)), "\n", "\n        "))
				}
			}
			if a.json {
				return printJSON(findings)
			}
			return nil
		}),
	}
	parsed(cmd.Flags(), &flags.Engine, "engine", config.ParseEngine, "check for runs on `ENGINE`")
	a.addJSON(cmd)
	return cmd
}
