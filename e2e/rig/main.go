package rig

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/opencontainers/cgroups"
)

// What the outer test process tells the isolated one.
const (
	scratchVariable = "SBX_TEST_SCRATCH"
	cgroupsVariable = "SBX_TEST_CGROUPS"
)

// Main is TestMain for the end-to-end tests. It builds sbx, and runs the tests again, isolated.
func Main(m *testing.M) { MainWith(m, "..", func(string) error { return nil }) }

// MainWith is Main for a package from which the checkout is at top. What prepare writes in scratch is Prepared.
func MainWith(m *testing.M, top string, prepare func(scratch string) error) {
	EnterIfAsked()
	if os.Getenv(scratchVariable) != "" {
		os.Exit(m.Run())
	}
	Exit(InScratch(func(scratch string) (int, error) {
		built := os.Getenv(builtVariable)
		var err error
		if built == "" {
			built, err = scratch, errors.Join(Build(scratch), buildLinked(scratch), buildAltered(scratch, top))
		}
		if err := errors.Join(err, os.CopyFS(filepath.Join(scratch, "examples"), os.DirFS(top+"/examples")), prepare(scratch)); err != nil {
			return 0, err
		}
		groups, remove := delegateCgroups()
		defer remove()
		return Isolate(scratch, os.Args, []string{scratchVariable + "=" + scratch, builtVariable + "=" + built, cgroupsVariable + "=" + strings.Join(groups, ":")})
	}))
}

// Build makes Binary in dir.
func Build(dir string) error {
	return build(filepath.Join(dir, "sbx"), "CGO_ENABLED=0", "GOFLAGS=-trimpath")
}

// buildLinked makes LinkedBinary, unless its one test is not to run.
func buildLinked(dir string) error {
	if !willRun("TestABinaryLinkedWithLibcIsSealedToo") {
		return nil
	}
	return build(filepath.Join(dir, "sbx-linked"))
}

func willRun(test string) bool {
	flag.Parse()
	top, _, _ := strings.Cut(flag.Lookup("test.run").Value.String(), "/")
	wanted, _ := regexp.MatchString(top, test)
	return wanted
}

func build(path string, env ...string) error {
	cmd := exec.Command("go", "build", "-ldflags=-s -w", "-o", path, "sbx/cmd/sbx")
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), os.Stderr
	return cmd.Run()
}

// Binary is the path of the built sbx.
func Binary() string { return filepath.Join(os.Getenv(builtVariable), "sbx") }

// LinkedBinary is sbx as plain `go build` makes it, which is with libc where there is a C compiler.
func LinkedBinary() string { return Binary() + "-linked" }

// Example is the path of a copy of something in examples/.
func Example(name string) string { return Prepared(filepath.Join("examples", name)) }

// Prepared is the path of something that was made before the tests were isolated.
func Prepared(name string) string { return filepath.Join(os.Getenv(scratchVariable), name) }

// delegateCgroups gives the ordinary user cgroups of its own, as an administrator would.
// It returns none unless this is root on cgroup v1.
func delegateCgroups() (groups []string, remove func()) {
	remove = func() {
		for _, group := range groups {
			_ = cgroups.RemovePath(group)
		}
	}
	for _, controller := range []string{"memory", "cpu"} {
		own, err := cgroups.GetOwnCgroupPath(controller)
		group := filepath.Join(own, fmt.Sprintf("sbx-test-%d", os.Getpid()))
		if err != nil || os.Mkdir(group, 0o755) != nil {
			break
		}
		groups = append(groups, group)
		if errors.Join(os.Chown(group, Nobody, Nobody), os.Chown(filepath.Join(group, "cgroup.procs"), Nobody, Nobody)) != nil {
			break
		}
	}
	return groups, remove
}

// Missing ends a test that lacks something. In CI that fails it.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("missing: %s", what)
	}
	t.Skipf("missing: %s", what)
}

// Need returns the path of a program that the test cannot do without.
func Need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		Missing(t, program+", which `make test` installs")
	}
	return path
}
