// Command engines runs the promise tests on each real engine, and keeps their table in docs/engines.md.
// It needs root to start the daemons, which it does in namespaces that end with it. Without, it tries only gVisor.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"sbx/e2e/daemons"
	"sbx/e2e/rig"
)

const (
	insideName      = "sbx-engines-inside"
	scratchVariable = "SBX_TEST_ENGINES"
	daemonsFolder   = "/daemons"
)

var (
	write   = flag.Bool("write", false, "write the table into "+page)
	pattern = flag.String("run", "Promise|^TestE[12]|^TestEngine", "the tests to run")
)

// The arguments after the flags may name some of the setups.
func main() {
	flag.Parse()
	switch {
	case os.Args[0] == insideName:
		rig.Exit(0, runAll(os.Getenv(scratchVariable)))
	case os.Geteuid() != 0 && (*write || os.Getenv("CI") != ""):
		rig.Exit(0, errors.New("the tests of every engine need root, to start the daemons"))
	}
	rig.Exit(rig.InScratch(func(scratch string) (int, error) {
		inside := &exec.Cmd{
			Path: "/proc/self/exe", Args: append([]string{insideName}, os.Args[1:]...), Env: append(os.Environ(), scratchVariable+"="+scratch),
			Stdout: os.Stdout, Stderr: os.Stderr,
			SysProcAttr: &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID, Unshareflags: unix.CLONE_NEWNS | unix.CLONE_NEWNET, Pdeathsig: unix.SIGKILL},
		}
		build := exec.Command("go", "test", "-c", "-o", filepath.Join(scratch, "e2e.test"), "./e2e")
		build.Stderr = os.Stderr
		if err := errors.Join(os.Chmod(scratch, 0o755), build.Run(), rig.Build(scratch)); err != nil {
			return 0, err
		}
		if os.Geteuid() != 0 {
			fmt.Println("skipped: the tests on Docker, Podman and containerd need root, to start the daemons")
			return 0, runEach(slices.DeleteFunc(daemons.All(), daemons.Setup.HasDaemon), scratch)
		}
		return 0, inside.Run()
	}))
}

// A column is how each test ended on one setup: PASS, FAIL or SKIP.
type column struct {
	daemons.Setup
	ends map[string]string
}

func runAll(scratch string) error {
	if os.Getpid() == 1 { // the daemons leave orphans, which a shell reaps
		return errors.Join(unix.Mount("proc", "/proc", "proc", 0, ""), runUnderShell())
	}
	if err := daemons.Prepare(scratch, rig.Nobody); err != nil {
		return err
	}
	// The daemons sync their databases for every container, and nothing of theirs has to last.
	if err := errors.Join(os.Mkdir(scratch+daemonsFolder, 0o755), unix.Mount("tmpfs", scratch+daemonsFolder, "tmpfs", 0, "mode=755")); err != nil {
		return err
	}
	return runEach(daemons.All(), scratch)
}

func runEach(setups []daemons.Setup, scratch string) error {
	setups = slices.DeleteFunc(setups, func(s daemons.Setup) bool {
		if flag.NArg() > 0 {
			return !slices.Contains(flag.Args(), s.Name)
		}
		return s.Program == "" && !*write // the native engine has run these with all the rest
	})
	columns, failures := make([]column, len(setups)), make([]error, len(setups))
	var group errgroup.Group
	group.SetLimit(2) // the tests on one mostly wait for its daemon
	for i, setup := range setups {
		group.Go(func() error {
			began := time.Now()
			ends, err := runOn(setup, scratch)
			columns[i] = column{setup, ends}
			fmt.Printf("%s: %d tests in %s\n", setup.Name, len(ends), time.Since(began).Round(time.Second))
			if err != nil {
				fmt.Println(err)
				failures[i] = errors.New("failed on " + setup.Name)
			}
			return nil
		})
	}
	failed := errors.Join(group.Wait(), errors.Join(failures...))
	text := table(columns)
	if fmt.Print(text); failed != nil || !*write {
		return failed
	}
	return replaceTable(text)
}

func runUnderShell() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	return syscall.Exec("/bin/bash", append([]string{"bash", "-c", `(exec -a "$0" "$@"); exit`, insideName, self}, os.Args[1:]...), os.Environ())
}

func runOn(setup daemons.Setup, scratch string) (map[string]string, error) {
	variable, stop, err := setup.Start(scratch+daemonsFolder, rig.Nobody)
	if err != nil {
		return nil, err
	}
	defer stop()
	// The cap is the proxy's work, so fewer of its trials do than on the native engine.
	tests := exec.Command(filepath.Join(scratch, "e2e.test"), "-test.v", "-test.parallel=3", "-test.timeout=10m", "-trials=8", "-test.run="+*pattern)
	tests.Dir, tests.Env = "e2e", append(os.Environ(), rig.OnEngine(setup.Engine, variable, setup.Rootless, scratch)...)
	output, err := tests.CombinedOutput()
	ends := map[string]string{}
	for _, match := range regexp.MustCompile(`(?m)^--- (\w+): (\w+)`).FindAllStringSubmatch(string(output), -1) {
		ends[match[2]] = match[1]
	}
	if err != nil || len(ends) == 0 {
		noise := regexp.MustCompile(`(?m)^(=== (RUN|PAUSE|CONT)|\s*--- PASS).*\n`)
		return ends, errors.New(strings.TrimSpace(noise.ReplaceAllString(string(output), "")))
	}
	return ends, nil
}
