package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// The user exists only in the benchmark's mount namespace. Podman needs its subordinate ids.
const userID = 61000

// A machine is the scratch folder, set up as one user's workstation.
type machine struct {
	dir     string
	env     []string
	daemons []*exec.Cmd
}

func (m *machine) path(name string) string { return filepath.Join(m.dir, name) }

func newMachine(scratch, binary string) (*machine, error) {
	m := &machine{dir: scratch}
	m.env = []string{
		"HOME=" + m.path("home"), "PATH=" + m.path("bin") + ":" + os.Getenv("PATH"), "XDG_RUNTIME_DIR=" + m.path("run"),
		"DOCKER_HOST=unix://" + m.path("docker.sock"), "DBUS_SYSTEM_BUS_ADDRESS=unix:path=" + m.path("no-bus"),
	}
	err := m.asRoot(fmt.Sprintf(`ip link set lo up && chmod 755 . && mkdir home run bin && cp "$1" bin/sbx && cp "$2" bin/%s && chown %d:%[2]d home run`,
		clientName, userID), binary, fmt.Sprintf("/proc/%d/exe", os.Getpid()))
	for name, line := range map[string]string{
		"passwd": fmt.Sprintf("bench:x:%d:%[1]d::%s:/bin/sh\n", userID, m.path("home")),
		"subuid": "bench:3000000:65536\n", "subgid": "bench:3000000:65536\n", "hosts": "\n127.0.0.1 " + originName + "\n",
	} {
		present, unread := os.ReadFile("/etc/" + name)
		err = errors.Join(err, unread, os.WriteFile(m.path(name), append(present, line...), 0o644), unix.Mount(m.path(name), "/etc/"+name, "", unix.MS_BIND, ""))
	}
	if err != nil {
		return nil, err
	}
	return m, errors.Join(m.makeProject("small", "net/http"), m.makeProject("busy", "net/http"))
}

func (m *machine) asRoot(script string, args ...string) error {
	cmd := exec.Command("sh", append([]string{"-c", script, "-"}, args...)...)
	cmd.Dir = m.dir
	return run(cmd)
}

// command prepares a program of the user's, in a folder of their home.
func (m *machine) command(dir string, args ...string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	if args[0] == "sbx" || args[0] == clientName {
		cmd = exec.Command(m.path("bin/"+args[0]), args[1:]...)
	}
	cmd.Dir, cmd.Env = filepath.Join(m.path("home"), dir), m.env
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: userID, Gid: userID}}
	return cmd
}

func (m *machine) do(dir string, args ...string) func() error {
	return func() error { return run(m.command(dir, args...)) }
}

func run(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", strings.Join(cmd.Args, " "), err, output)
	}
	return nil
}

func await(ready func() error) (err error) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if err = ready(); err == nil {
			break
		}
	}
	return err
}

// daemon starts cmd for the rest of this part, and returns once ready succeeds.
func (m *machine) daemon(cmd *exec.Cmd, ready func() error) error {
	cmd.SysProcAttr.Pdeathsig = syscall.SIGTERM
	if err := cmd.Start(); err != nil {
		return err
	}
	m.daemons = append(m.daemons, cmd)
	return await(ready)
}

func (m *machine) stopDaemons() (err error) {
	for _, cmd := range m.daemons {
		err = errors.Join(err, cmd.Process.Signal(syscall.SIGTERM))
		_ = cmd.Wait() // most report the signal
	}
	m.daemons = nil
	return err
}

// holdOpen keeps a container up in the project, for `sbx exec`, and returns its supervisor.
func (m *machine) holdOpen(project string, flags ...string) (*exec.Cmd, error) {
	cmd := m.command(project, slices.Concat([]string{"sbx", "up"}, flags, []string{"--", "sleep", "3000"})...)
	return cmd, m.daemon(cmd, func() error {
		if output, err := m.command(project, "sbx", "status", "--json").Output(); !bytes.Contains(output, []byte(`"state":"running"`)) {
			return errors.Join(errors.New("sbx did not start"), err)
		}
		return m.do(project, "sbx", "exec", "--", "true")()
	})
}

// makeProject makes a repository of real source, from a folder of Go's library.
func (m *machine) makeProject(name, folder string) error {
	return m.do("", "sh", "-ec", `cp -RL "$(go env GOROOT)/src/$2" "$1" && chmod -R u+w "$1" && cd "$1"
		git init -q && git add -A && `+benchGit+"commit -qm Start", "-", name, folder)()
}
