package main

import (
	"errors"
	"os"

	"sbx/e2e/daemons"
)

// benchEngines times a start and a step on each engine.
func (m *machine) benchEngines() error {
	const steps = 100
	if err := errors.Join(daemons.Prepare(m.dir, userID), os.WriteFile(m.path("home/engines.jsonl"), takingNotes(steps), 0o644)); err != nil {
		return err
	}
	starts := table{title: "Warm `sbx up -- true`, ms", rounds: 15}
	runs := table{title: "One of 100 steps that each change a file, the start included, ms", rounds: 3}
	for _, setup := range daemons.All() {
		variable, stop, err := setup.Start(m.dir, userID)
		if err != nil {
			return err
		}
		defer stop()
		project := "on " + setup.Name
		if err := m.makeProject(project, "net/http"); err != nil {
			return err
		}
		up := func(args ...string) func() (float64, error) {
			return timed(func() error {
				cmd := m.command(project, append([]string{"sbx", "up", "--engine", setup.Engine}, args...)...)
				if variable != "" {
					cmd.Env = append(cmd.Environ(), variable)
				}
				return run(cmd)
			})
		}
		starts.trials = append(starts.trials, trial{name: setup.Name, measure: up("--", "true")})
		runs.trials = append(runs.trials, trial{name: setup.Name, measure: func() (float64, error) {
			total, err := up("--replay", "../engines.jsonl", "take notes")()
			return total / steps, err
		}})
	}
	return printTables(starts, runs)
}
