//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"sbx/runner"
	"sbx/runner/plan"
)

func (a *app) planCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "plan",
		Short:   "Show how much of the plan is done, what is next and what blocks",
		Example: "  sbx plan\n  sbx up --plan    work through it",
		Args:    noUnknownSubcommand,
		RunE: a.inProject(func(project *runner.Project, _ *cobra.Command, _ []string) error {
			status, err := project.PlanStatus(a.name)
			if err != nil {
				return err
			}
			if a.json {
				return printJSON(status)
			}
			_, err = fmt.Fprintln(stdout, status)
			return err
		}),
	}
	a.addName(cmd)
	a.addJSON(cmd)
	cmd.AddCommand(a.planNewCommand(), a.planAuditCommand(), a.planApproveCommand(), a.planCheckCommand())
	return cmd
}

func (a *app) upWithPlan(ctx context.Context, project *runner.Project, o upOptions) (err error) {
	if o.job, err = project.OnPlan(o.job); errors.Is(err, runner.ErrPlanNotApproved) {
		a.say(err.Error())
		a.status = exitWaiting
		return nil
	} else if err != nil {
		return err
	}
	return a.upWithTask(ctx, project, o)
}

func (a *app) planCheckCommand() *cobra.Command {
	var base string
	cmd := &cobra.Command{
		Use:     "check",
		Short:   "Check that the plan's files keep its rules, as in CI",
		Example: "  sbx plan check\n  sbx plan check --base origin/main",
		Args:    cobra.NoArgs,
		RunE: a.inProject(func(project *runner.Project, cmd *cobra.Command, _ []string) error {
			findings, err := plan.CheckFolder(cmd.Context(), project.Path, base)
			if err != nil {
				return err
			}
			return a.printFindings(findings)
		}),
	}
	cmd.Flags().StringVar(&base, "base", "", "compare with the point where this work left `REF` (default: HEAD)")
	a.addJSON(cmd)
	return cmd
}

func (a *app) planApproveCommand() *cobra.Command {
	var yes, skipAudit bool
	cmd := &cobra.Command{
		Use:     "approve",
		Short:   "Show the catalogue, and approve it and its documents as they stand",
		Example: "  sbx plan approve",
		Args:    cobra.NoArgs,
		RunE: a.inProject(func(project *runner.Project, cmd *cobra.Command, _ []string) error {
			offer, err := project.ReadPlan()
			if err != nil {
				return err
			}
			if offer.Approved() {
				a.say("nothing in the plan awaits approval")
				return nil
			}
			if !skipAudit {
				if findings, err := project.AuditPlan(); len(findings) > 0 {
					a.say("not approved, since the audit finds this: mend it, or approve with --skip-audit")
					return a.printFindings(findings)
				} else if err != nil && !errors.Is(err, runner.ErrNoChain) {
					return err
				}
			}
			a.show(offer.Outline(offer.Facts))
			if !yes && !a.approves("Approve it?", "plan approve") {
				return nil
			}
			if err := offer.Approve(cmd.Context()); err != nil {
				return err
			}
			a.say("approved; `sbx up --plan` works through it")
			return nil
		}),
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "approve without asking")
	cmd.Flags().BoolVar(&skipAudit, "skip-audit", false, "approve whatever the plan's audit finds")
	return cmd
}
