package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
)

// takingNotes is a recording of so many steps that each change a file.
func takingNotes(steps int) []byte {
	return []byte(strings.Repeat(`{"tool": "run", "cmd": "echo more >>notes.txt"}`+"\n", steps) + `{"tool": "done", "summary": "noted"}`)
}

// benchCommands times what a user calls, in a small project and a large one.
func (m *machine) benchCommands() error {
	if err := errors.Join(os.WriteFile(m.path("home/steps.jsonl"), takingNotes(100), 0o644), m.makeProject("large", ".")); err != nil {
		return err
	}
	if err := printTables(m.commands("small"), m.commands("large")); err != nil {
		return err
	}
	if _, err := m.holdOpen("busy"); err != nil {
		return err
	}
	sbx := m.timer("busy")
	return printTables(table{"In a running sandbox, ms", rounds, []trial{
		{name: "`sbx exec -- true`", measure: sbx("exec", "--", "true")},
		{name: "`sbx allow`", measure: sbx("allow", "docs.example.test")},
		{name: "`sbx deny`", measure: sbx("deny", "docs.example.test")},
		{name: "`sbx why`", measure: sbx("why", "docs.example.test")},
		{name: "`sbx supervise`", measure: sbx("supervise", "unattended")},
		{name: "`sbx incident`", measure: sbx("incident", "the site is down", "--for", "1m")},
	}})
}

// timer makes measures of sbx's commands in a project.
func (m *machine) timer(project string) func(args ...string) func() (float64, error) {
	return func(args ...string) func() (float64, error) {
		return timed(m.do(project, append([]string{"sbx"}, args...)...))
	}
}

func (m *machine) countFiles(project string) string {
	files, _ := m.command(project, "sh", "-c", "git ls-files | wc -l | tr -d '\n'").Output() // it only labels a table
	return string(files)
}

func (m *machine) commands(project string) table {
	sbx := m.timer(project)
	return table{fmt.Sprintf("A project of %s files, ms", m.countFiles(project)), 5, []trial{
		{name: "A new run, with 100 steps that each change a file", measure: sbx("up", "--replay", "../steps.jsonl", "take notes")},
		{name: "`sbx status`", measure: sbx("status")},
		{name: "`sbx ls`", measure: sbx("ls")},
		{name: "`sbx log`", measure: sbx("log")},
		{name: "`sbx audit`", measure: sbx("audit")},
		{name: "`sbx diff`", measure: sbx("diff")},
		{name: "`sbx up -- true`", measure: sbx("up", "--", "true")},
		{name: "`sbx up -- CMD` that changes a file", measure: sbx("up", "--", "sh", "-c", "echo more >>notes.txt")},
		{name: "`sbx apply`", measure: sbx("apply")},
		{name: "`sbx restore` of one file", measure: sbx("restore", "50")},
		{name: "`git status`, for scale", measure: timed(m.do(project, "git", "status"))},
	}}
}
