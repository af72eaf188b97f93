// Command bench times sbx beside its peers, in one interleaved run, and prints the tables
// of docs/performance.md. It needs root to make a user and start Docker, and times
// everything as that user, in namespaces of its own.
package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"sbx/e2e/rig"
)

const (
	rounds     = 30
	insideName = "sbx-bench-inside"
	clientName = "sbx-bench-client"
)

func main() {
	switch {
	case filepath.Base(os.Args[0]) == clientName:
		rig.Exit(0, client(os.Args[1]))
	case os.Args[0] == insideName:
		rig.Exit(0, measure(os.Args[1], os.Args[2], os.Args[3:]))
	case len(os.Args) < 2 || os.Geteuid() != 0:
		rig.Exit(0, errors.New("run `make bench` as root"))
	}
	rig.Exit(rig.InScratch(func(scratch string) (int, error) {
		binary, err := filepath.Abs(os.Args[1])
		if err != nil {
			return 0, err
		}
		// All its mounts and its network end with it.
		inside := &exec.Cmd{
			Path: "/proc/self/exe", Args: append([]string{insideName, scratch, binary}, os.Args[2:]...), Stdout: os.Stdout, Stderr: os.Stderr,
			SysProcAttr: &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS | unix.CLONE_NEWNET},
		}
		return 0, inside.Run()
	}))
}

// measure runs the named parts, or all when none is named.
func measure(scratch, binary string, only []string) error {
	m, err := newMachine(scratch, binary)
	if err != nil {
		return err
	}
	for _, part := range []struct {
		name string
		run  func() error
	}{
		{"start", m.benchStart},
		{"commands", m.benchCommands},
		{"occasional", m.benchOccasional},
		{"sizes", m.benchSizes},
		{"long", m.benchLong},
		{"proxy", m.benchProxy},
		{"meter", m.benchMeter},
		{"audit", m.benchAudit},
		{"checkpoint", m.benchCheckpoint},
		{"plan", m.benchPlan},
		{"idea", m.benchNewPlan},
		{"idle", m.benchIdle},
		{"engines", m.benchEngines},
		{"images", m.benchImages},
		{"work", m.benchWork},
	} {
		if len(only) > 0 && !slices.Contains(only, part.name) {
			continue
		}
		if err := errors.Join(part.run(), m.stopDaemons(), m.removeLarge()); err != nil {
			return err
		}
	}
	return nil
}
