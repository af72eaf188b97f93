//go:build linux

package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"sbx/internal/program"
	"sbx/internal/render"
	"sbx/runner"
	"sbx/runner/report"
)

func (a *app) reportCommand() *cobra.Command {
	var html string
	cmd := &cobra.Command{
		Use:     "report",
		Short:   "Say what a run did and what needs you, and print its verdict table",
		Long:    "Say what a run did and what needs you, and print its verdict table.\nIt exits 1 when a row is broken or a record does not verify.",
		Example: "  sbx report\n  sbx report --html report.html",
	}
	parsed(cmd.Flags(), &html, "html", parsePath, "also write one self-contained page, with every step, to `FILE`")
	a.addName(cmd)
	a.addJSON(cmd)
	cmd.Args, cmd.RunE = noRunArgument, a.inProject(func(project *runner.Project, cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		r, err := project.Reported(ctx, a.name, a.console())
		if err != nil {
			return err
		}
		facts, err := r.Facts(ctx)
		if err != nil {
			return err
		}
		if html != "" {
			written := waiting.Begin("writing the page")
			err := r.WritePage(ctx, facts, html, program.Name())
			if written(); err != nil {
				return err
			}
			a.sayf("wrote %s", html)
		}
		drawn := report.Draw(facts)
		if drawn.Broken > 0 || !drawn.Verifies {
			a.status = exitError
		}
		if a.json {
			return printJSON(drawn)
		}
		_, err = fmt.Fprint(stdout, a.summaryOf(drawn)+"\n"+rowsOf(drawn.Rows...)+drawn.Closing+"\n")
		return err
	})
	return cmd
}

func (a *app) summaryOf(r report.Report) string {
	var text strings.Builder
	line := func(label, value string) {
		if value != "" {
			fmt.Fprintf(&text, "%-10s %s\n", label, render.Line(value, 2000))
		}
	}
	text.WriteString(render.Line(r.Headline, 2000) + "\n")
	line("task", r.Task)
	line("done", r.Done)
	line("cost", r.Cost)
	line("went out", r.Left)
	if len(r.Needs) == 0 {
		line("needs you", "nothing")
	}
	for i, need := range r.Needs {
		if line(map[bool]string{true: "needs you"}[i == 0], need.Text); need.Command != "" {
			fmt.Fprintf(&text, "%13s%s\n", "", render.Name(a.commandStart()+need.Command))
		}
	}
	return text.String()
}

func rowsOf(rows ...report.Row) string {
	var text strings.Builder
	for _, row := range rows {
		fmt.Fprintf(&text, "%-8s %-40s %s\n", row.Result, row.Item, render.Line(row.Evidence, 2000))
	}
	return text.String()
}
