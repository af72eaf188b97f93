//go:build linux

package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"sbx/internal/config"
	"sbx/internal/render"
	"sbx/runner"
)

func (a *app) qualifyCommand() *cobra.Command {
	var flags runner.Flags
	cmd := &cobra.Command{
		Use:   "qualify [FIXTURE…]",
		Short: "Score a model on projects with planted defects, for its roles and stages",
		Example: `  sbx qualify                       the two built-in fixtures, for the four roles
  sbx qualify --model big slow-cart   one from the skill library
  sbx qualify ./fixtures/slow-cart    one in a folder`,
		RunE: a.inProject(func(project *runner.Project, cmd *cobra.Command, names []string) error {
			surviveBrokenPipes()
			done, err := project.Qualify(stoppable(cmd.Context()), names, flags, a.console())
			unprinted := a.reportScores(done)
			if ending, is := errors.AsType[*runner.Ending](err); is {
				cause := ending.Reason
				if ending.State == runner.Paused {
					cause = "the budget allows no more: raise it with --budget USD"
				}
				a.sayf("the fixture was not finished, and has no score: %s", cause)
				a.status, err = exitStatus(ending.State), nil
			}
			return errors.Join(err, unprinted)
		}),
	}
	set := cmd.Flags()
	set.SortFlags = false
	set.StringVar(&flags.Model, "model", "", "score the configured or running model of that `NAME` (default: the first)")
	parsed(set, &flags.Endpoint, "endpoint", config.ParseEndpoint, "score the model at `URL`")
	parsed(set, &flags.Agent, "agent", parseAgent, "score it as the agent `NAME` uses it")
	parsed(set, &flags.ContextTokens, "context-tokens", parseCount, "the model's window is `N` tokens")
	parsed(set, &flags.ReplyTokens, "reply-tokens", parseCount, "allow `N` tokens in a reply, and so in the report")
	parsed(set, &flags.Mode, "mode", parseMode, "`MODE`: offline, mixed or online")
	parsed(set, &flags.Budget, "budget", parseBudget, "cap the spend on all the fixtures at `USD`")
	parsed(set, &flags.MaxTokens, "max-tokens", parseCount, "cap paid and subscription calls at `N` tokens in all")
	set.BoolVar(&flags.AllowRemote, "allow-remote", false, "allow a model off the local network")
	a.addJSON(cmd)
	return cmd
}

func (a *app) reportScores(done []runner.Qualification) error {
	for _, q := range done {
		if !a.json {
			fmt.Fprintln(stdout, render.Text(q.String()))
		}
		outcome := "passed"
		if !q.Passed {
			a.status, outcome = exitError, "did not pass"
		}
		if outcome += " " + q.Fixture; len(q.Roles) > 0 && q.Passed {
			outcome += fmt.Sprint(", and is preferred in the roles ", q.Roles)
		} else if len(q.Roles) > 0 {
			outcome += fmt.Sprint(", and gets the roles ", q.Roles, " only when --model names it")
		}
		a.sayf("%s %s; the record is in %s", q.Model, outcome, q.Record)
	}
	if a.json && done != nil {
		return printJSON(done)
	}
	return nil
}
