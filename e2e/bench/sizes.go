package main

import (
	"errors"
	"fmt"
)

// benchSizes times the commands that read or change a run, in projects of about 1,000 and 90,000 files.
func (m *machine) benchSizes() error {
	const copies = 8
	err := errors.Join(m.makeProject("thousand", "crypto"), m.makeProject("copies", "."), m.do("copies", "sh", "-ec",
		`for i in $(seq 2 $1); do git read-tree --prefix=copy$i/ -u HEAD; done; `+benchGit+"commit -qm Copy", "-", fmt.Sprint(copies))())
	if err != nil {
		return err
	}
	for _, project := range []string{"thousand", "copies"} {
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
			trial{name: "`sbx fork`", measure: sbx("fork", "1", "--name", "fork")},
			trial{name: "`sbx rm` of that fork", measure: sbx("rm", "--force", "fork")})
		if err := printTables(t); err != nil {
			return err
		}
	}
	return nil
}
