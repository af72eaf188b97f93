package main

import (
	"errors"
	"fmt"
)

// makeBothSizes makes projects of about 1,000 and 90,000 files, and returns their names.
func (m *machine) makeBothSizes(kind string) ([]string, error) {
	small, large := kind+"-small", kind+"-large"
	return []string{small, large}, errors.Join(m.makeProject(small, "crypto"), m.makeProject(large, "."),
		m.do(large, "sh", "-ec", `for i in $(seq 2 8); do git read-tree --prefix=copy$i/ -u HEAD; done; `+benchGit+"commit -qm Copy")())
}

// removeLarge frees the tens of GiB that the runs in those projects take.
func (m *machine) removeLarge() error {
	return m.do("", "sh", "-ec", `for dir in *-large .local/state/sbx/projects/*-large-*; do [ ! -e "$dir" ] || { chmod -R u+rwX "$dir"; rm -r "$dir"; }; done`)()
}

// benchSizes times the commands that read or change a run.
func (m *machine) benchSizes() error {
	projects, err := m.makeBothSizes("run")
	if err != nil {
		return err
	}
	for _, project := range projects {
		sbx := m.timer(project)
		step := m.do(project, "sbx", "up", "--name", "notes", "--", "sh", "-c", "echo more >>notes.txt")
		t := table{fmt.Sprintf("A run in a project of %s files, ms", m.countFiles(project)), 3, []trial{
			{name: "`sbx apply` of one file", prepare: step, measure: sbx("apply")},
			{name: "`sbx restore` of one file", prepare: step, measure: sbx("restore", "1")},
		}}
		for _, command := range []string{"status", "ls", "log", "watch", "snapshots", "diff", "report", "audit", "gc"} {
			t.trials = append(t.trials, trial{name: "`sbx " + command + "`", measure: sbx(command)})
		}
		t.trials = append(t.trials,
			trial{name: watchScreen, measure: timed(func() error { return glance(m.command(project, "sbx", "watch")) })},
			trial{name: "`sbx fork`", measure: sbx("fork", "1", "--name", "fork")},
			trial{name: "`sbx rm` of that fork", measure: sbx("rm", "--force", "fork")})
		if err := printTables(t); err != nil {
			return err
		}
	}
	return nil
}
