//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"sbx/internal/config"
	"sbx/runner"
)

func (a *app) harnessCommand() *cobra.Command {
	job := runner.Job{Harness: true}
	var workdir, task string
	cmd := &cobra.Command{
		Use:     "harness --workdir DIR --task FILE --endpoint URL",
		Short:   "Run the loop in place, under the agent harness contract",
		Example: "  sbx harness --workdir . --task TASK.md --endpoint http://127.0.0.1:8080/v1",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			a.dir = cmp.Or(workdir, a.dir)
			project, err := runner.OpenProject(a.dir)
			if err != nil {
				return err
			}
			if job.Task, err = taskText(task); err != nil {
				return err
			}
			f := &job.Flags
			f.Model, f.MaxSteps = cmp.Or(f.Model, os.Getenv("AGENT_MODEL")), cmp.Or(f.MaxSteps, 50)
			if f.Endpoint == "" {
				if f.Endpoint, err = config.ParseEndpoint(cmp.Or(os.Getenv("AGENT_ENDPOINT"), "http://127.0.0.1:8080/v1")); err != nil {
					return fmt.Errorf("AGENT_ENDPOINT: %w", err)
				}
			}
			return a.work(cmd.Context(), project, job, a.console())
		},
	}
	set := cmd.Flags()
	set.SortFlags = false
	set.StringVar(&workdir, "workdir", "", "work in `DIR` itself")
	set.StringVar(&task, "task", "", "the task: a `FILE`, or else the text itself")
	addLoopFlags(set, &job.Flags)
	parsed(set, &job.Flags.CommandTimeout, "command-timeout", parseSeconds, "end a command after `SECONDS`, or a time such as 10m")
	addPolicyFlags(set, &job.Flags)
	return cmd
}

func parseSeconds(text string) (time.Duration, error) {
	if _, err := strconv.ParseFloat(strings.TrimSpace(text), 64); err == nil {
		text += "s"
	}
	return config.ParseDuration(text)
}

// taskText reads the task's file. Text with a space in it that names no file is the task itself.
func taskText(task string) (text string, err error) {
	if _, missing := os.Lstat(task); missing == nil || task != "" && !strings.ContainsAny(task, " \n") {
		if task, err = config.ReadText(task, runner.MaxText); err != nil {
			return "", fmt.Errorf("read the task: %w", err)
		}
	}
	if strings.TrimSpace(task) == "" {
		return "", errors.New("the task is empty: give --task a file that says what the agent should do")
	}
	return task, nil
}
