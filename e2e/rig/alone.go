package rig

import (
	"flag"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

const aloneVariable = "SBX_TEST_ALONE"

// Alone runs the calling top-level test again, in network and mount namespaces of its own where
// any port may be bound, once script has changed them. It reports whether this is that second run.
func Alone(t *testing.T, script string) bool {
	t.Helper()
	return alone(t, script, func(cmd *exec.Cmd) error {
		t.Parallel()
		return cmd.Run()
	})
}

// AloneAtOnce is Alone for a test that sleeps for minutes. It starts before its turn, so that the suite does not end by waiting for it.
func AloneAtOnce(t *testing.T) bool {
	t.Helper()
	return alone(t, "", func(cmd *exec.Cmd) error {
		if err := cmd.Start(); err != nil {
			return err
		}
		t.Parallel()
		return cmd.Wait()
	})
}

func alone(t *testing.T, script string, run func(*exec.Cmd) error) bool {
	t.Helper()
	if os.Getenv(aloneVariable) != "" {
		return true
	}
	cmd := exec.CommandContext(t.Context(), Need(t, "unshare"), "--map-current-user", "--keep-caps", "--net", "--mount", "sh", "-ec",
		"ip link set lo up; echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start\n"+script+"\n"+`exec setpriv --inh-caps=-all --ambient-caps=-all "$@"`,
		"-", os.Args[0], "-test.v", "-test.run=^"+regexp.QuoteMeta(t.Name())+"$")
	flag.Visit(func(f *flag.Flag) {
		if !strings.HasPrefix(f.Name, "test.") {
			cmd.Args = append(cmd.Args, "-"+f.Name+"="+f.Value.String())
		}
	})
	cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), aloneVariable+"=1")
	output := new(strings.Builder)
	cmd.Stdout, cmd.Stderr = output, output
	switch err := run(cmd); {
	case err != nil || !strings.Contains(output.String(), "=== RUN"):
		t.Fatalf("%v\n%s", err, output)
	case strings.Contains(output.String(), "--- SKIP"):
		t.Skipf("%s", output)
	}
	t.Logf("%s", output)
	return false
}
