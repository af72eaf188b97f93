package main

import (
	"bufio"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"syscall"
)

// crowd starts 1,000 detached processes that ignore SIGTERM, and then says so.
const crowd = `trap "" TERM; i=0; while [ $i -lt 1000 ]; do sleep 600 & i=$((i+1)); done; echo ready; wait`

func (m *machine) tables() []table {
	mounted := []string{"--rm", "--network", "none", "--volume", m.path("home/small") + ":/work", image}
	var holder *exec.Cmd
	// hold starts a supervisor, once the last has been reaped, and returns when its script is ready.
	hold := func(script string) error {
		if holder != nil {
			_ = holder.Wait() // it was stopped
		}
		holder = m.command("busy", "sbx", "up", "--", "sh", "-c", script)
		holder.SysProcAttr.Pdeathsig = syscall.SIGKILL
		output, err := holder.StdoutPipe()
		if err := errors.Join(err, holder.Start()); err != nil {
			return err
		}
		_, err = bufio.NewReader(output).ReadString('\n')
		return err
	}
	stop := m.do("busy", "sbx", "stop")
	tables := []table{
		{"Warm start, running `true`", rounds, []trial{
			{name: "`sbx up -- true`", timed: m.do("small", "sbx", "up", "--", "true")},
			{name: "Rootless Podman", timed: m.do("small", slices.Concat(podman, []string{"run"}, mounted, []string{"true"})...)},
			{name: "Docker", timed: m.do("small", slices.Concat([]string{"docker", "run"}, mounted, []string{"true"})...)},
			{name: "sandbox-runtime", timed: m.do("small", "srt", "true")},
		}},
		{"`sbx stop`", 20, []trial{
			{"1,000 processes inside", func() error { return hold(crowd) }, stop},
			{"The same, with the supervisor frozen", func() error { return errors.Join(hold(crowd), holder.Process.Signal(syscall.SIGSTOP)) }, stop},
		}},
		{"In a running sandbox", rounds, []trial{{"`sbx exec -- true`", func() error {
			if holder.ProcessState == nil && slices.Contains(holder.Args, crowd) {
				return hold("echo ready; sleep 600")
			}
			return nil
		}, m.do("busy", "sbx", "exec", "--", "true")}}},
	}
	for _, project := range []string{"small", "large"} {
		tables = append(tables, m.commands(project))
	}
	return tables
}

// commands times what a user calls, in one project.
func (m *machine) commands(project string) table {
	files, _ := m.command(project, "sh", "-c", "git ls-files | wc -l | tr -d '\n'").Output() // it only labels the table
	sbx := func(args ...string) func() error { return m.do(project, append([]string{"sbx"}, args...)...) }
	return table{fmt.Sprintf("A project of %s files", files), 5, []trial{
		{name: "A new run, with 100 steps that each change a file", timed: sbx("up", "--replay", "../steps.jsonl", "take notes")},
		{name: "`sbx status`", timed: sbx("status")},
		{name: "`sbx ls`", timed: sbx("ls")},
		{name: "`sbx log`", timed: sbx("log")},
		{name: "`sbx diff`", timed: sbx("diff")},
		{name: "`sbx up -- true`", timed: sbx("up", "--", "true")},
		{name: "`sbx up -- CMD` that changes a file", timed: sbx("up", "--", "sh", "-c", "echo more >>notes.txt")},
		{name: "`sbx apply`", timed: sbx("apply")},
		{name: "`git status`, for scale", timed: m.do(project, "git", "status")},
	}}
}
