//go:build linux

package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"sbx/internal/config"
	"sbx/internal/render"
	"sbx/runner"
	"sbx/runner/plan"
	"sbx/runner/session"
)

func (a *app) planNewCommand() *cobra.Command {
	var o upOptions
	var from []string
	cmd := &cobra.Command{
		Use:   "new [IDEA]",
		Short: "Go from an idea, or from approved documents, to an audited plan",
		Example: `  sbx plan new "a tally of my chores"    be interviewed, and get a design, a scaffold and a plan
  sbx plan new --from docs               derive a roadmap and a plan from documents
  sbx plan new                           go on where that stopped`,
		RunE: a.inProject(func(project *runner.Project, cmd *cobra.Command, args []string) error {
			o.job.Name = a.name
			idea := strings.TrimSpace(strings.Join(args, " "))
			switch {
			case len(from) > 0 && len(args) > 0: // as from --from docs/*.md
				idea, from = "", append(from, args...)
			case idea == "" && len(args) > 0:
				return errors.New("the idea is empty: say what you want to build")
			}
			job, leftOut, err := project.NewPlanJob(o.job, idea, from)
			if err != nil {
				return err
			}
			detached := session.IsDetached()
			if !detached {
				if len(leftOut) > 0 {
					a.sayf("left out, since their status says that they are not approved: %s", render.Some(leftOut))
				}
				if agreed, err := a.askFirst(cmd.Context(), project, job, o.yes); !agreed {
					return err
				}
			}
			console, here, err := a.place(cmd.Context(), o.detach, detached)
			if !here {
				return err
			}
			return a.work(cmd.Context(), project, job, console)
		}),
	}
	set := cmd.Flags()
	set.SortFlags = false
	set.StringArrayVar(&from, "from", nil, "derive the plan from `DOCS`: files or folders of the project, as are any further arguments")
	set.StringVar(&a.name, "name", "", "the run (default: named after the idea, or else the latest)")
	parsed(set, &o.job.Flags.Agent, "agent", parseAgent, "have the agent `NAME` write, in place of sbx's loop")
	set.BoolVarP(&o.yes, "yes", "y", false, "accept the model and presets that sbx finds")
	set.BoolVarP(&o.detach, "detach", "d", false, "return once the run has started")
	addLoopFlags(set, &o.job.Flags)
	parsed(set, &o.job.Flags.Replay, "replay", parsePath, "take the model's replies from the recording in `FILE`")
	parsed(set, &o.job.Flags.MaxTime, "max-time", config.ParseDuration, "end the run after `TIME` in all, such as 2h")
	parsed(set, &o.job.Flags.Supervision, "supervision", config.ParseSupervision, "`WHEN` else to wait for you: unattended, task (after each stage) or action")
	addPolicyFlags(set, &o.job.Flags)
	return cmd
}

func (a *app) planAuditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "audit",
		Short:   "Check the brief, decisions, design, harness and plan against each other",
		Example: "  sbx plan audit",
		Args:    cobra.NoArgs,
		RunE: a.inProject(func(project *runner.Project, _ *cobra.Command, _ []string) error {
			findings, err := project.AuditPlan()
			if err != nil {
				return err
			}
			return a.printFindings(findings)
		}),
	}
	a.addJSON(cmd)
	return cmd
}

func (a *app) printFindings(findings []plan.Finding) error {
	if len(findings) > 0 {
		a.status = exitError
	}
	if a.json {
		return printJSON(map[string]any{"ok": len(findings) == 0, "findings": append([]plan.Finding{}, findings...)})
	}
	for _, finding := range findings {
		fmt.Fprintln(stdout, finding)
	}
	if len(findings) == 0 {
		fmt.Fprintln(stdout, "OK")
	}
	return nil
}
