package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
)

// benchPlan times a turn of a feature list, before and after which the command of every other feature is run.
// One feature stays blocked, since the last turn of all gives each command a container of its own.
func (m *machine) benchPlan() error {
	const replies = `{"tool": "run", "cmd": "touch made"}` + "\n" + `{"tool": "done", "summary": "made"}`
	if err := os.WriteFile(m.path("home/feature.jsonl"), []byte(replies), 0o644); err != nil {
		return err
	}
	t, runs := table{title: "A new run that makes one feature, ms", rounds: 5}, 0
	for _, count := range []int{20, 200, 2000} {
		var list strings.Builder
		for n := range count - 2 {
			fmt.Fprintf(&list, `{"description": "Counts to %d", "check": "test %[1]d -ge 0", "passes": true},`+"\n", n)
		}
		project := fmt.Sprint("plan-", count)
		write := m.command("", "sh", "-ec", `mkdir "$1"; cd "$1"; cat >feature_list.json; touch init.sh; echo '# Log' >progress.md`, "-", project)
		write.Stdin = strings.NewReader("[" + list.String() + `{"description": "Makes a file", "check": "test -e made", "passes": false},
{"description": "Waits", "dependencies": ["none"], "passes": false}]`)
		if err := run(write); err != nil {
			return err
		}
		t.trials = append(t.trials, trial{name: fmt.Sprint("Of ", count), measure: timed(func() error {
			runs++
			output, err := m.command(project, "sbx", "up", "--plan", "--name", fmt.Sprint("run", runs), "--replay", "../feature.jsonl").CombinedOutput()
			if !strings.Contains(string(output), fmt.Sprintf("%d/%d features pass", count-1, count)) {
				return fmt.Errorf("the feature was not made: %w\n%s", err, output)
			}
			return nil
		})})
	}
	return printTables(t)
}

// benchNewPlan times the way from an idea to an approved plan, with the recording in examples.
func (m *machine) benchNewPlan() error {
	replies, err := os.ReadFile("examples/idea.jsonl")
	projects, unmade := m.makeBothSizes("idea")
	if err := errors.Join(err, unmade, os.WriteFile(m.path("home/idea.jsonl"), replies, 0o644)); err != nil {
		return err
	}
	for _, project := range projects {
		shell := func(script string) func() error { return m.do(project, "sh", "-ec", script) }
		sbx := m.timer(project)
		err := printTables(table{fmt.Sprintf("A new plan in a project of %s files, ms", m.countFiles(project)), 3, []trial{
			{name: "`sbx plan new`, with three answers and every stage", prepare: shell("git clean -fdq; sbx rm --force || :"), measure: timed(shell(`
				sbx plan new --replay ../idea.jsonl "count our chores" || sbx proceed "The four of us" || sbx proceed No || sbx proceed "When we say so"`))},
			{name: "`sbx plan audit`", prepare: shell("sbx apply"), measure: sbx("plan", "audit")},
			{name: "`sbx plan approve --yes`", measure: sbx("plan", "approve", "--yes")},
			{name: "`sbx plan check`", measure: sbx("plan", "check")},
		}})
		if err != nil {
			return err
		}
	}
	return nil
}
