package main

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
)

const (
	page  = "docs/engines.md"
	begin = "<!-- Written by `make engines`. -->\n"
	end   = "<!-- End of what it writes. -->\n"
)

// rows are the promises, each with what the names of its tests hold.
var rows = []struct{ title, names string }{
	{"Sealed", "PromiseSealed"},
	{"One way out", "PromiseOneWayOut"},
	{"Capped", "PromiseCapped"},
	{"Publishes only as told", "PromisePublishes"},
	{"Undoable", "PromiseUndoable"},
	{"Stoppable", "PromiseStoppable|^TestE[12]"},
	{"Done means passed", "PromiseDone"},
	{"On the record", "PromiseOnTheRecord"},
	{"The engine's own tests", "^TestEngine"},
}

func table(columns []column) string {
	var text strings.Builder
	line := func(title string, cell func(column) string) {
		text.WriteString("| " + title + " |")
		for _, c := range columns {
			text.WriteString(" " + cell(c) + " |")
		}
		text.WriteString("\n")
	}
	line("Tests passed", func(c column) string { return c.Name })
	line("---", func(column) string { return "--:" })
	line("Version", func(c column) string { return version(c.Program) })
	for _, row := range rows {
		names := regexp.MustCompile(row.names)
		line(row.title, func(c column) string {
			count := map[string]int{}
			for name, ending := range c.ends {
				if names.MatchString(name) {
					count[ending]++
					count["all"]++
				}
			}
			return fmt.Sprintf("%d of %d", count["PASS"], count["all"])
		})
	}
	return text.String()
}

func version(program string) string {
	said, _ := exec.Command(program, "--version").Output() // the native engine is no program
	return regexp.MustCompile(`\d+\.\d+[.~]\d+`).FindString(string(said))
}

func replaceTable(table string) error {
	old, err := os.ReadFile(page)
	if err != nil {
		return err
	}
	before, rest, _ := strings.Cut(string(old), begin)
	_, after, found := strings.Cut(rest, end)
	if !found {
		return fmt.Errorf("%s has no place for the table", page)
	}
	return os.WriteFile(page, []byte(before+begin+"\n"+table+"\n"+end+after), 0o644)
}
