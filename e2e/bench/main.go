// Command bench times sbx beside its peers, in one interleaved run, and prints the tables
// of docs/performance.md. It needs root to make a user and start Docker, and times
// everything as that user, in namespaces of its own.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"sbx/e2e/rig"
)

const (
	rounds     = 30
	insideName = "sbx-bench-inside"
)

func main() {
	if os.Args[0] == insideName {
		rig.Exit(0, measure(os.Args[1], os.Args[2]))
	}
	if len(os.Args) != 2 || os.Geteuid() != 0 {
		rig.Exit(0, errors.New("run `make bench` as root"))
	}
	rig.Exit(rig.InScratch(func(scratch string) (int, error) {
		binary, err := filepath.Abs(os.Args[1])
		if err != nil {
			return 0, err
		}
		// All its mounts and its network end with it.
		inside := &exec.Cmd{
			Path: "/proc/self/exe", Args: []string{insideName, scratch, binary}, Stdout: os.Stdout, Stderr: os.Stderr,
			SysProcAttr: &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS | unix.CLONE_NEWNET},
		}
		return 0, inside.Run()
	}))
}

func measure(scratch, binary string) error {
	m, err := newMachine(scratch, binary)
	if err != nil {
		return err
	}
	stopDocker, err := m.startDocker()
	if err != nil {
		return err
	}
	defer stopDocker()
	defer m.stopPodman()
	if err := m.loadImages(); err != nil {
		return err
	}
	if err := m.makeProjects(); err != nil {
		return err
	}
	for _, table := range m.tables() {
		if err := table.run(); err != nil {
			return err
		}
	}
	return nil
}

// A trial is one row: something to time, with what must be true before.
type trial struct {
	name    string
	prepare func() error // not timed; may be nil
	timed   func() error
}

// A table's trials take turns, so that a slow moment of the machine falls on all alike.
type table struct {
	title  string
	rounds int
	trials []trial
}

func (t table) run() error {
	const warmUp = 2
	times := make([][]time.Duration, len(t.trials))
	for round := range warmUp + t.rounds {
		for i, trial := range t.trials {
			if trial.prepare != nil {
				if err := trial.prepare(); err != nil {
					return fmt.Errorf("prepare %s: %w", trial.name, err)
				}
			}
			time.Sleep(50 * time.Millisecond) // the kernel is still clearing up after the last one
			began := time.Now()
			if err := trial.timed(); err != nil {
				return fmt.Errorf("%s: %w", trial.name, err)
			}
			if round >= warmUp {
				times[i] = append(times[i], time.Since(began))
			}
		}
	}
	fmt.Printf("| %s | Median, ms | Slowest of %d, ms |\n|---|--:|--:|\n", t.title, t.rounds)
	for i, trial := range t.trials {
		slices.Sort(times[i])
		fmt.Printf("| %s | %.1f | %.1f |\n", trial.name, times[i][t.rounds/2].Seconds()*1000, times[i][t.rounds-1].Seconds()*1000)
	}
	fmt.Println()
	return nil
}
