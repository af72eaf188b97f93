package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"sbx/e2e/rig"
)

// benchIdle measures a new run's supervisor and init while a command sleeps inside, a few seconds after some steps.
// It takes Linux's source too, if the part checkpoint has unpacked that.
func (m *machine) benchIdle() error {
	const settle, watched = 4 * time.Second, 20 * time.Second
	fmt.Print("| An idle sandbox | PSS, MiB | RSS, MiB | Wake-ups a second | CPU ms a second |\n|---|--:|--:|--:|--:|\n")
	defer fmt.Println()
	for _, project := range [][2]string{{"small", "A small project"}, {"linux", "Linux's source"}} {
		if _, err := os.Stat(m.path("home/" + project[0])); err != nil {
			continue
		}
		cmd := m.command(project[0], "sbx", "up", "--name", "idle", "--", "sh", "-c", "echo; exec sleep 3000")
		output, err := cmd.StdoutPipe()
		if err := errors.Join(err, m.daemon(cmd, func() error { _, err := output.Read(make([]byte, 1)); return err })); err != nil {
			return err
		}
		both := append(rig.InitsOf(cmd.Process.Pid), cmd.Process.Pid)
		for range benchSteps {
			if err := m.do(project[0], "sbx", "exec", "--name", "idle", "--", "sh", "-ec", `echo >>"$(git ls-files '*.c' '*.go' | shuf -n1)"`)(); err != nil {
				return err
			}
		}
		time.Sleep(settle)
		var pss, rss int64
		for _, pid := range both {
			pss, rss = pss+rig.Figure(pid, "smaps_rollup", "Pss"), rss+rig.Figure(pid, "smaps_rollup", "Rss")
		}
		wakeups, cpu := rig.Wakeups(both...), cpuTime(both)
		time.Sleep(watched)
		wakeups, cpu = rig.Wakeups(both...)-wakeups, cpuTime(both)-cpu
		fmt.Printf("| %s | %.1f | %.1f | %.1f | %.2f |\n", project[1], float64(pss)/1024, float64(rss)/1024,
			float64(wakeups)/watched.Seconds(), 1000*cpu.Seconds()/watched.Seconds())
		if err := m.stopDaemons(); err != nil {
			return err
		}
	}
	return nil
}

func cpuTime(pids []int) (sum time.Duration) {
	for _, pid := range pids {
		var spent unix.Timespec
		_ = unix.ClockGettime(int32(^pid<<3|2), &spent) // the process's CPU clock, as clock_getcpuclockid names it
		sum += time.Duration(spent.Nano())
	}
	return sum
}
