package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// The user exists only in the benchmark's mount namespace. Podman needs its subordinate ids.
const (
	userID = 61000
	image  = "localhost/bench"
)

// A machine is the scratch folder, set up as one user's workstation.
type machine struct {
	dir string
	env []string
}

func (m *machine) path(name string) string { return filepath.Join(m.dir, name) }

func newMachine(scratch, binary string) (*machine, error) {
	m := &machine{dir: scratch}
	m.env = []string{
		"HOME=" + m.path("home"), "PATH=" + m.path("bin") + ":" + os.Getenv("PATH"), "XDG_RUNTIME_DIR=" + m.path("run"),
		"DOCKER_HOST=unix://" + m.path("docker.sock"), "DBUS_SYSTEM_BUS_ADDRESS=unix:path=" + m.path("no-bus"),
	}
	err := m.asRoot(fmt.Sprintf(`ip link set lo up && chmod 755 . && mkdir home run bin && cp "$1" bin/sbx && chown %d:%[1]d home run`, userID), binary)
	for name, line := range map[string]string{
		"passwd": fmt.Sprintf("bench:x:%d:%[1]d::%s:/bin/sh\n", userID, m.path("home")),
		"subuid": "bench:3000000:65536\n", "subgid": "bench:3000000:65536\n",
	} {
		present, unread := os.ReadFile("/etc/" + name)
		err = errors.Join(err, unread, os.WriteFile(m.path(name), append(present, line...), 0o644), unix.Mount(m.path(name), "/etc/"+name, "", unix.MS_BIND, ""))
	}
	return m, err
}

func (m *machine) asRoot(script string, args ...string) error {
	cmd := exec.Command("sh", append([]string{"-c", script, "-"}, args...)...)
	cmd.Dir = m.dir
	return run(cmd)
}

// command prepares a program of the user's, in a folder of their home.
func (m *machine) command(dir string, args ...string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	if args[0] == "sbx" {
		cmd = exec.Command(m.path("bin/sbx"), args[1:]...)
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

func (m *machine) startDocker() (stop func(), err error) {
	if err := os.WriteFile(m.path("docker.json"), []byte("{}"), 0o644); err != nil {
		return nil, err
	}
	// With a /run of its own, it starts its own containerd and finds no other.
	daemon := exec.Command("unshare", "-m", "sh", "-c", `mount -t tmpfs tmpfs /run && exec dockerd "$@"`, "-",
		"--bridge=none", "--iptables=false", "--ip-forward=false", "--config-file", m.path("docker.json"), "--data-root", m.path("docker"),
		"--host", "unix://"+m.path("docker.sock"), "--group", fmt.Sprint(userID))
	daemon.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	if err := daemon.Start(); err != nil {
		return nil, err
	}
	stop = func() { _, _ = daemon.Process.Signal(syscall.SIGTERM), daemon.Wait() }
	if err := await(m.do("", "docker", "info")); err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}

var podman = []string{"podman", "--runtime", "runc", "--storage-driver", "overlay", "--cgroup-manager", "cgroupfs", "--events-backend", "none"}

// stopPodman ends the process that keeps Podman's user namespace.
func (m *machine) stopPodman() { _ = m.do("", append(podman, "system", "migrate")...)() }

// loadImages gives both engines the smallest image that can run a command.
func (m *machine) loadImages() error {
	err := m.asRoot(`mkdir -p root/bin && cp "$(command -v busybox)" root/bin/ && for name in true sh sleep; do ln -s busybox root/bin/$name; done && tar -cf image.tar -C root .`)
	return errors.Join(err, m.do("", "docker", "import", m.path("image.tar"), image)(), m.do("", append(podman, "import", m.path("image.tar"), image)...)())
}

// makeProjects makes repositories of real source: one package of Go's library, and all of it.
func (m *machine) makeProjects() error {
	return m.do("", "sh", "-ec", `
		source=$(go env GOROOT)/src
		cp -RL "$source/net/http" small && cp -RL "$source" large && cp -R small busy && chmod -R u+w .
		for project in small large busy; do
			git -C $project init -q && git -C $project add -A
			git -C $project -c gc.auto=0 -c user.name=bench -c user.email=bench@sbx.invalid commit -qm Start
		done
		for step in $(seq 100); do echo "{\"tool\": \"run\", \"cmd\": \"echo $step >>notes.txt\"}"; done >steps.jsonl
		echo '{"tool": "done", "summary": "noted"}' >>steps.jsonl`)()
}
