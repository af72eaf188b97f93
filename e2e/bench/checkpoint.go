package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	benchGit   = "git -c gc.auto=0 -c user.name=bench -c user.email=bench@sbx.invalid "
	commitAll  = "git add -A && " + benchGit + "commit -qm step"
	editOne    = "echo >>kernel/sched/core.c"
	benchSteps = 10
)

// benchCheckpoint times snapshots beside git and restic, on Linux's source and two parts of it.
func (m *machine) benchCheckpoint() error {
	archives, _ := filepath.Glob("/usr/src/linux-source-*.tar.xz") // the pattern is sound
	if len(archives) == 0 {
		return errors.New("install Debian's linux-source")
	}
	m.env = append(m.env, "RESTIC_PASSWORD=bench", "RESTIC_REPOSITORY="+m.path("home/restic"))
	// Debian's own rule ignores the whole tree.
	err := m.do("", "sh", "-ec", `mkdir linux linux-1k linux-10k; xz -dcT0 "$1" | tar x -C linux --strip-components=1; cd linux; sed -i '/^\/\*$/d' .gitignore
		cp -a .gitignore block crypto kernel mm ../linux-1k; cp -a .gitignore block crypto fs include kernel lib mm ../linux-10k
		sync`, "-", archives[len(archives)-1])()
	if err == nil {
		err = m.benchImport()
	}
	for _, project := range []string{"linux-1k", "linux-10k", "linux"} {
		if err == nil {
			err = m.benchSteps(project)
		}
	}
	return err
}

// benchImport times the first import of Linux's source. Each begins with the files in memory, nothing stored and
// nothing left to write. What it stores is only moved aside, since ext4 is slow to make files just after it has removed some.
func (m *machine) benchImport() error {
	const aside = `mkdir -p ~/aside; aside() { for old; do [ ! -e $old ] || mv $old $(mktemp -dp ~/aside); done; }; `
	peak := int64(0)
	first := func(name, before, script string) trial {
		return trial{name, m.do("linux", "sh", "-ec", aside+"aside ~/first ~/restic .agent; "+before+"; find . -type f -exec cat {} + >/dev/null; sync"), func() (float64, error) {
			cmd := m.command("linux", "sh", "-ec", script)
			took, err := timed(func() error { return run(cmd) })()
			if err == nil && strings.Contains(script, "sbx up") {
				peak = max(peak, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss>>10)
			}
			return took / 1000, err
		}}
	}
	const up = "XDG_STATE_HOME=~/first sbx up -- true"
	err := printTables(table{"The first import of Linux's source, s", 5, []trial{
		first("`sbx up -- true`, from a plain folder", "aside .git", up),
		first("`restic backup`", "restic init -q", "restic backup -q ."),
		first("`git init && git add -A && git commit`", ":", "git init -q; "+commitAll),
		first("`sbx up -- true`, from that repository, packed", "git -c pack.compression=1 repack -adq --window=0", up),
	}})
	fmt.Printf("sbx's memory peaked at %d MiB.\n\n", peak)
	return errors.Join(err, m.do("linux", "rm", "-rf", "../first", "../aside", ".agent")())
}

// saving returns the milliseconds that the record has between the last step and its snapshot.
func (m *machine) saving(project string) (float64, error) {
	log, err := m.command(project, "sbx", "log", "--json").Output()
	times := map[string]time.Time{}
	for line := range bytes.Lines(log) {
		var entry struct {
			Kind string
			Time time.Time
		}
		err = errors.Join(err, json.Unmarshal(line, &entry))
		times[entry.Kind] = entry.Time
	}
	if err == nil && !times["snapshot"].After(times["step"]) {
		err = errors.New("the last step has no snapshot")
	}
	return times["snapshot"].Sub(times["step"]).Seconds() * 1000, err
}

func (m *machine) benchSteps(project string) error {
	shell := func(script string) func() error { return m.do(project, "sh", "-ec", script) }
	step := func(script string) func() error { return m.do(project, "sbx", "exec", "--", "sh", "-ec", script) }
	saving := func() (float64, error) { return m.saving(project) }
	if err := shell("test -d .git || { git init -q; " + commitAll + "; }; sbx up -- true")(); err != nil {
		return err
	}
	title := m.countFiles(project) + " files, "
	err := printTables(table{title + "stopped, ms", 9, []trial{
		{name: "`sbx up -- true`", measure: timed(shell("sbx up -- true"))},
		{name: "`git status`", measure: timed(shell("git status"))},
		{name: "`sbx undo` of one file", prepare: step(editOne), measure: timed(shell("sbx undo"))},
		{name: "`git reset --hard` of one file", prepare: shell(editOne), measure: timed(shell("git reset -q --hard"))},
	}})
	if err != nil {
		return err
	}
	if err := m.benchLoop(project, title); err != nil {
		return err
	}
	supervisor, err := m.holdOpen(project)
	if err != nil {
		return err
	}
	if err := m.benchExec(project, title); err != nil {
		return err
	}
	// The first of two steps brings in git's commit, which is no part of a step's cost.
	second := func() error { return errors.Join(step(editOne)(), step(editOne)()) }
	tables := []table{{title + "one changed, ms", benchSteps, []trial{
		{name: "sbx's snapshot and commit", prepare: second, measure: saving},
		{name: "A whole `sbx exec` that makes the change", measure: timed(step(editOne))},
		{name: "sbx's snapshot and commit, with a new folder", prepare: step("echo >$(mktemp -d new.XXXXXX)/file"), measure: saving},
		{name: "`git add -A && git commit`", prepare: shell(editOne), measure: timed(shell(commitAll))},
	}}}
	if err := printTables(tables...); err != nil || project != "linux" {
		return errors.Join(err, m.stopDaemons())
	}
	return m.benchLargeSteps(project, supervisor.Process.Pid)
}

func (m *machine) benchLargeSteps(project string, supervisor int) error {
	const (
		addMany = "mkdir added; cd added; seq 3000000 | split -l100 -a4"
		patch   = "dd if=/dev/urandom of=.big bs=4k seek=100000 count=1 conv=notrunc" // Linux's rules ignore it
	)
	stored := func() (float64, error) {
		out, err := m.command("", "sh", "-c", "du -cb .local/state/sbx/projects/*/store | tail -1 | cut -f1").Output()
		size, _ := strconv.ParseFloat(strings.TrimSpace(string(out)), 64)
		return size / (1 << 20), err
	}
	fmt.Print("| Large steps there, once | ms | MiB stored |\n|---|--:|--:|\n")
	for _, step := range [][2]string{{"Adding 30,000 files", addMany}, {"Adding an ignored file of 1 GiB", "head -c 1G /dev/urandom >.big"}, {"Changing 4 kB of it", patch}} {
		before, err := stored()
		if err := errors.Join(err, m.do(project, "sbx", "exec", "--", "sh", "-ec", step[1])()); err != nil {
			return err
		}
		took, err := m.saving(project)
		after, unread := stored()
		if err := errors.Join(err, unread); err != nil {
			return err
		}
		fmt.Printf("| %s | %s | %s |\n", step[0], brief(took), brief(after-before))
	}
	if err := m.do(project, "sh", "-ec", addMany)(); err != nil {
		return err
	}
	took, err := timed(m.do(project, "sh", "-ec", commitAll))()
	fmt.Printf("| Adding those files with git | %s | |\n\n", brief(took))

	peak, unread := peakMemory(supervisor)
	fmt.Printf("The supervisor's memory peaked at %.0f MiB.\n\n", peak)
	return errors.Join(err, unread, m.do(project, "git", "reset", "-q", "--hard", "HEAD~")()) // the part idle takes this project too
}
