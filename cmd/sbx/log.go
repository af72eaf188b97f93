package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"sbx/internal/record"
	"sbx/internal/render"
	"sbx/runner"
)

func (a *app) logCommand() *cobra.Command {
	var follow bool
	cmd := &cobra.Command{Use: "log", Short: "Show a run's record: steps, requests, snapshots and gates", Example: "  sbx log -f"}
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "keep showing it until the run ends")
	return a.onRun(cmd, func(ctx context.Context, r *runner.Run, _ []string) error {
		return r.ReadRecord(ctx, follow, func(e record.Entry) error {
			if a.json {
				return printJSON(e)
			}
			_, err := fmt.Printf("%s  step %-3d %-8s  %s\n", e.Time.Local().Format(time.DateTime), e.Step, render.Line(string(e.Kind), 20), render.Line(describeEntry(e), 1000))
			return err
		})
	})
}

func describeEntry(e record.Entry) string {
	switch {
	case e.Request != nil:
		return describeRequest(e)
	case e.Action != nil:
		return runner.DescribeAction(*e.Action, 200)
	case e.Snapshot != nil:
		return fmt.Sprintf("%.12s, commit %.12s", e.ID, e.Commit)
	case e.Gate != nil:
		return fmt.Sprintf("%s `%s` %s on %.12s: %s", e.Name, e.Command, map[bool]string{true: "passed", false: "failed"}[e.Passed], e.On, e.Text)
	case e.End != nil:
		return e.State + ": " + e.Text
	}
	return render.Line(e.Text, 300)
}

func describeRequest(e record.Entry) string {
	text := fmt.Sprintf("%s %s %s:%d%s (%s)", e.Verdict, e.Method, e.Host, e.Port, render.Line(e.Path, 200), e.Rule)
	switch {
	case e.Verdict == record.Refused:
		return text + ": " + e.Reason
	case e.Response == nil:
		text += ": no answer yet"
	case e.Error != "":
		text += ": " + e.Error
	default:
		text += fmt.Sprintf(": %d, %s", e.Status, render.Size(e.Received))
	}
	if e.Cost == nil || e.Model == "" {
		return text
	}
	text += fmt.Sprintf(", %d tokens in, %d out, %s", e.InputTokens, e.OutputTokens, e.USD)
	if e.Estimate {
		text += " (estimate)"
	}
	return text
}
