//go:build linux

package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"sbx/internal/config"
	"sbx/internal/program"
	"sbx/internal/render"
	"sbx/runner"
)

func (a *app) incidentCommand() *cobra.Command {
	var end bool
	var length string
	cmd := &cobra.Command{
		Use:     "incident [WHAT]",
		Short:   "Declare, end or show an incident, which opens the limits that wait for one",
		Example: "  sbx incident \"the site is down\" --for 2h\n  sbx incident\n  sbx incident --end",
		Args:    cobra.ArbitraryArgs,
	}
	cmd.Flags().BoolVar(&end, "end", false, "end the incident")
	cmd.Flags().StringVar(&length, "for", "", "end it after this `time`, such as 2h")
	a.addJSON(cmd)
	cmd.RunE = a.inProject(func(project *runner.Project, cmd *cobra.Command, args []string) (err error) {
		switch what := strings.TrimSpace(strings.Join(args, " ")); {
		case end && (what != "" || length != ""):
			return fmt.Errorf("--end takes nothing else, as in:\n%s", cmd.Example)
		case end:
			err = project.EndIncident(cmd.Context())
		case slices.Contains(strings.Fields("end stop over close clear off resolve resolved status show list"), strings.ToLower(what)):
			return fmt.Errorf("%q could be a command, so nothing was declared. Say what has happened, or:\n%s", what, cmd.Example)
		case len(args) > 0 || length != "":
			if err = needsWords("a few words on what has happened")(cmd, args); err == nil {
				err = declareIncident(cmd, project, what, length)
			}
		}
		if err != nil {
			return err
		}
		incident, err := project.Incident()
		if err != nil {
			return err
		}
		return a.printIncident(incident)
	})
	return cmd
}

func declareIncident(cmd *cobra.Command, project *runner.Project, what, length string) (err error) {
	var lasts time.Duration
	if length != "" {
		if lasts, err = config.ParseDuration(length); err != nil {
			return fmt.Errorf("--for: %w", err)
		}
	}
	return project.DeclareIncident(cmd.Context(), what, lasts)
}

func (a *app) printIncident(incident runner.Incident) error {
	if a.json {
		return printJSON(incident)
	}
	text, until := "No incident is declared.", program.Reword("`sbx incident --end`")
	if !incident.Until.IsZero() {
		until = localTime(incident.Until)
	}
	if incident.Declared {
		text = fmt.Sprintf("An incident is declared from %s until %s: %s", localTime(incident.Since), until, render.Line(incident.What, 1000))
	}
	_, err := fmt.Fprintln(stdout, text)
	return err
}
