package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"sbx/e2e/rig"
)

const longSettings = `budget = { usd = 100000, daily_usd = 100000 }
[[model]]
name = "big"
endpoint = "http://127.0.0.1:8446/v1"
remote = true
price = { input = 3.0, output = 15.0 }
`

// A side is one of two people whose commands are compared. Each has a project and a state folder.
type side struct {
	*machine
	size  int // in steps or sandboxes
	name  string
	added int // steps
}

func (m *machine) newSide(kind string, size int) (*side, error) {
	s := &side{machine: m, size: size, name: fmt.Sprint(kind, size)}
	return s, errors.Join(m.makeProject(s.name, "container"), s.shell(`
		echo '[{"id": "F1", "description": "Take notes", "steps": [], "passes": false}]' >feature_list.json
		printf '%s\n' '| Id | What |' '|---|---|' '| G1 | Forget less |' '| M1 | Notes | 50 | June | ls |' '| K1 | If none is read | stop |' '| MS1 | Notes exist | M1 |' >PROJECT.md
		mkdir notes; touch notes/0
		mkdir -p "$XDG_CONFIG_HOME/sbx"; echo "$1" >"$XDG_CONFIG_HOME/sbx/config.toml"`, longSettings))
}

func (s *side) run(args ...string) error { return run(s.ownCommand(args...)) }

func (s *side) ownCommand(args ...string) *exec.Cmd {
	cmd, own := s.command(s.name, args...), s.path("home/"+s.name)
	cmd.Env = slices.Concat(cmd.Env, []string{"XDG_STATE_HOME=" + own + ".state", "XDG_CONFIG_HOME=" + own + ".config"})
	return cmd
}

func (s *side) shell(script string, args ...string) error {
	return s.run(slices.Concat([]string{"sh", "-ec", script, "-"}, args)...)
}

// sbx takes a run that ends at its limit of steps for a success.
func (s *side) sbx(line string) error {
	const atLimit = 2
	err := s.run(append([]string{"sbx"}, strings.Fields(line)...)...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == atLimit {
		return nil
	}
	return err
}

// A comparison is one row of a table with a column for each side.
type comparison struct {
	name    string
	do      func(*side) error
	prepare func(*side) error // may be nil
}

// same compares a command in which LAST stands for the side's size.
func same(line string) comparison {
	return comparison{name: "`sbx " + line + "`", do: func(s *side) error { return s.sbx(strings.ReplaceAll(line, "LAST", strconv.Itoa(s.size))) }}
}

func allSame(lines ...string) (rows []comparison) {
	for _, line := range lines {
		rows = append(rows, same(line))
	}
	return rows
}

func compare(title string, rounds int, sides [2]*side, rows ...comparison) error {
	t := table{rounds: rounds}
	for _, row := range rows {
		for _, s := range sides {
			next := trial{name: row.name, measure: timed(func() error { return row.do(s) })}
			if row.prepare != nil {
				next.prepare = func() error { return row.prepare(s) }
			}
			t.trials = append(t.trials, next)
		}
	}
	figures, err := t.measure()
	if err != nil {
		return fmt.Errorf("%s: %w", title, err)
	}
	fmt.Printf("| %s, median of %d, ms | %d | %d | Ratio |\n|---|--:|--:|--:|\n", title, rounds, sides[0].size, sides[1].size)
	for i, row := range rows {
		few, many := median(figures[2*i]), median(figures[2*i+1])
		fmt.Printf("| %s | %s | %s | %.1f |\n", row.name, brief(few), brief(many), many/few)
	}
	fmt.Println()
	return nil
}

// benchLong compares a long run with a short one, and many sandboxes with one.
func (m *machine) benchLong() error {
	listener, err := net.Listen("tcp", "127.0.0.1:8446")
	if err != nil {
		return err
	}
	defer listener.Close()
	var calls atomic.Int64
	go func() { _ = http.Serve(listener, noteTaker(&calls)) }() // until the listener closes
	var runs, crowds [2]*side
	for i, steps := range []int{10, 10_000} {
		calls.Store(0)
		if runs[i], err = m.newSide("steps", steps); err != nil {
			return err
		}
		if err := runs[i].sbx(fmt.Sprint("up --name notes --max-steps ", steps, " notes")); err != nil {
			return err
		}
	}
	if err := compareRuns(runs); err != nil {
		return err
	}
	for i, sandboxes := range []int{1, 50} {
		if crowds[i], err = m.newSide("sandboxes", sandboxes); err != nil {
			return err
		}
		defer crowds[i].sbx("stop --all") //nolint:errcheck // it matters only after another error
	}
	return compareCrowds(crowds)
}

// noteTaker makes a choice, and then changes a file at each step.
func noteTaker(calls *atomic.Int64) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // the run fails if this does
		if n := calls.Add(1); n == 1 {
			rig.Do("choose", "question", "Where?", "choice", "notes/", "reason", "it is there")(w, r)
		} else {
			rig.Sh(fmt.Sprintf("echo %d >notes/%d; echo noted", n, n%50))(w, r)
		}
	}
}

func compareRuns(sides [2]*side) error {
	if err := compare("Looking, by steps", 15, sides,
		allSame("status", "ls", "log --step LAST", "why 127.0.0.1:8446", "why never.example.test")...); err != nil {
		return err
	}
	screen := comparison{name: watchScreen, do: func(s *side) error { return glance(s.ownCommand("sbx", "watch")) }}
	if err := compare("Reading a run, by steps", 3, sides,
		append(allSame("log", "watch", "snapshots", "diff", "diff 2 3", "audit", "report", "report --html ../report.html", "plan", "trace"), screen)...); err != nil {
		return err
	}
	export := same("audit --export ../LAST.tar.gz")
	export.prepare = func(s *side) error { return s.shell("rm -f ../$1.tar.gz", strconv.Itoa(s.size)) }
	if err := compare("An audit's bundle, by steps", 3, sides, export, same("audit --verify ../LAST.tar.gz")); err != nil {
		return err
	}
	oneMore := comparison{name: "`sbx up`, with a limit of one step more", do: func(s *side) error {
		s.added++
		return s.sbx(fmt.Sprint("up --max-steps ", s.size+s.added))
	}}
	if err := compare("Resuming, by steps", 9, sides, same("up"), oneMore, same("up -- true")); err != nil {
		return err
	}
	apply := same("apply")
	apply.prepare = func(s *side) error { return s.sbx("up --name notes -- mktemp notes/XXXXXX") }
	if err := compare("Changing a run, by steps", 3, sides,
		append(allSame("override C1 elsewhere", "allow docs.example.test", "undo", "restore 2", "restore LAST"), apply, same("gc"))...); err != nil {
		return err
	}
	anew := func(line string) comparison {
		row := same(line)
		row.prepare = func(s *side) error { return s.shell("sbx rm --force new || :") } // there is none at first
		return row
	}
	if err := compare("Beside a run, by steps", 3, sides, anew("fork LAST --from notes --name new"), anew("up --name new -- true")); err != nil {
		return err
	}
	remove := same("rm --force notes")
	remove.prepare = func(s *side) error { // each round takes a copy, which must be on the disk as the run would be
		return s.shell(`for dir in "$XDG_STATE_HOME" .agent; do
			[ -e "$dir.copy" ] || mv "$dir" "$dir.copy"
			rm -rf "$dir"; cp -a "$dir.copy" "$dir"
		done; sync -f .`)
	}
	return compare("Removing a run, by steps", 3, sides, remove)
}

func compareCrowds(sides [2]*side) error {
	fill := func(s *side) (err error) {
		for i := 0; i < s.size && err == nil; i++ {
			err = s.sbx(fmt.Sprintf("up -d --name run%d -- sleep 3000", i))
		}
		return err
	}
	stop := same("stop --all")
	stop.prepare = fill
	if err := compare("Stopping, by sandboxes running", 3, sides, stop); err != nil {
		return err
	}
	if err := errors.Join(fill(sides[0]), fill(sides[1])); err != nil {
		return err
	}
	return compare("By sandboxes running", 9, sides, allSame("ls", "status --name run0", "exec --name run0 -- true", "up --name other -- true")...)
}
