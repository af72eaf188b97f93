//go:build linux

package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"sbx/internal/config"
	"sbx/runner"
)

func (a *app) allowCommand() *cobra.Command {
	return a.grantCommand(config.AllowList, &cobra.Command{
		Short:   "Let a run reach a destination, at once",
		Example: "  sbx allow docs.example.test\n  sbx allow POST 'api.example.test/search/**'\n  sbx allow --save preset:npm",
	})
}

func (a *app) denyCommand() *cobra.Command {
	return a.grantCommand(config.DenyList, &cobra.Command{
		Short:   "Keep a run from a destination, and cut its open connections there",
		Example: "  sbx deny docs.example.test\n  sbx deny --save docs.example.test/private",
	})
}

// needsWords is cobra's check for a command whose arguments together are one thing.
func needsWords(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if strings.TrimSpace(strings.Join(args, "")) == "" {
			return fmt.Errorf("`%s` needs %s, as in:\n%s", cmd.CommandPath(), what, cmd.Example)
		}
		return nil
	}
}

func (a *app) grantCommand(list config.RuleList, cmd *cobra.Command) *cobra.Command {
	var save bool
	cmd.Use, cmd.Args = string(list)+" RULE", needsWords("a rule, [METHOD] HOST[:PORT][/PATH] or preset:NAME")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		grant, err := runner.NewGrant(list, args)
		if err != nil {
			return err
		}
		project, err := runner.OpenProject(a.dir)
		if err != nil {
			return err
		}
		if save {
			return a.saveGrant(cmd.Context(), project, grant)
		}
		done, err := project.Grant(cmd.Context(), a.name, grant, a.console())
		if err != nil {
			return err
		}
		when := "from its next start"
		if done.Running {
			when = "from now on"
		} else if done.Made {
			when = "which is new"
		}
		a.sayf("%s in run %s, %s; to keep that for new tasks too, add --save", grant.Done(), done.Run, when)
		a.sayLimits(done)
		return nil
	}
	cmd.Flags().BoolVar(&save, "save", false, "add the rule to sbx.toml, for every run")
	a.addName(cmd)
	return cmd
}

func (a *app) saveGrant(ctx context.Context, project *runner.Project, grant runner.Grant) error {
	saved, err := project.SaveGrant(ctx, a.name, grant, a.console())
	if err != nil {
		return err
	}
	if saved.Already {
		a.sayf("%s already has %s under %s", saved.Path, grant.Rule, grant.List)
	} else {
		a.sayf("added %s to %s in %s, and approved that", grant.Rule, grant.List, saved.Path)
	}
	a.sayLimits(runner.Steered{Caveats: saved.Caveats})
	return a.reload(ctx, project, "")
}

// reload brings the approved file into the running runs, and says what came of that.
func (a *app) reload(ctx context.Context, project *runner.Project, file string) error {
	took, err := project.Reload(ctx, file)
	for _, done := range took {
		if done.OtherFile != "" {
			a.sayf("run %s follows %s, so it is unchanged", done.Run, done.OtherFile)
			continue
		}
		a.sayf("run %s took the approved network settings, mode and services", done.Run)
		a.sayLimits(done)
	}
	if err != nil {
		return fmt.Errorf("%w\nThe file is approved, and `sbx %s` offers it to the running runs again.", err, runner.Approving(file)) //nolint:revive,staticcheck // whole sentences for the person
	}
	return nil
}

func (a *app) sayLimits(done runner.Steered) {
	if len(done.Waiting) > 0 {
		a.sayf("these wait for the next start of run %s: %s", done.Run, strings.Join(done.Waiting, ", "))
	}
	for _, caveat := range done.Caveats {
		a.show("but " + caveat)
	}
}
