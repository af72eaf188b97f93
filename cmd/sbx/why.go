//go:build linux

package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"sbx/audit"
	"sbx/internal/program"
	"sbx/internal/render"
	"sbx/runner"
)

func (a *app) whyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "why [METHOD] HOST[:PORT][/PATH]",
		Short:   "Explain what the policy says of a request, and what it has said",
		Example: "  sbx why docs.example.test\n  sbx why POST https://api.example.test/search",
		Args:    needsWords("a host or a URL"),
		RunE: a.inProject(func(project *runner.Project, cmd *cobra.Command, args []string) error {
			e, err := project.Why(cmd.Context(), a.name, strings.Join(args, " "))
			if err != nil {
				return err
			}
			if a.json {
				return printJSON(e)
			}
			return printExplanation(e)
		}),
	}
	a.addName(cmd)
	a.addJSON(cmd)
	return cmd
}

func printExplanation(e runner.Explanation) error {
	policy, pending := "that of a run started now", ""
	if e.Running {
		policy = "that in force in run " + e.Run
	} else if e.Run != "" {
		policy = "that of the next start of run " + e.Run
	}
	if e.Pending != "" {
		pending = program.Sprintf("%s is not approved, so what it adds does not count: run `sbx %s`", e.Pending, e.Approving)
	}
	request := audit.Target{Method: e.Method, Host: e.Host, Port: e.Port, Path: e.Path}
	for _, row := range [][2]string{
		{"request", request.String()}, {"verdict", e.Verdict}, {"rule", e.Rule}, {"from", program.Reword(e.Source)},
		{"limit", strings.Join(e.Limits, "; or ")}, {"why", e.Reason}, {"fix", e.Fix}, {"policy", policy + ", in mode " + e.Mode}, {"note", pending},
	} {
		if row[1] != "" {
			fmt.Fprintf(stdout, "%-8s %s\n", row[0], render.Line(row[1], 2000))
		}
	}
	if len(e.Past) == 0 {
		return nil
	}
	fmt.Fprintln(stdout)
	rows := [][]any{{"TIMES", "VERDICT", "RULE", "LAST AT", "LAST REQUEST", "WHY"}}
	for _, past := range e.Past {
		last := audit.Target{Method: past.Method, Host: past.Host, Port: past.Port, Path: past.Path}
		rows = append(rows, []any{past.Count, past.Verdict, past.Rule, localTime(past.Last), last, past.Reason})
	}
	if e.More > 0 {
		rows = append(rows, []any{e.More, program.Reword("others, which `sbx log` lists")})
	}
	return printTable(rows)
}
