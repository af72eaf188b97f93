// Package daemons starts real container engines on private sockets and folders. Its caller must be
// root, in mount and network namespaces of its own.
package daemons

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	users "os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A Setup is one way to have an engine.
type Setup struct {
	Name     string
	Engine   string // as sbx calls it
	Program  string // whose version it is
	script   string // starts its daemon at $1/socket, for the user $2
	Rootless bool
}

const cgroup = "/sbx-test-engines"

const dockerd = `dockerd --bridge=none --iptables=false --ip-forward=false --storage-driver vfs --config-file "$1/empty.json" \
	--data-root "$1/data" --exec-root "$1/exec" --pidfile "$1/pid" --host "unix://$1/socket"`

// All lists them.
func All() []Setup {
	return []Setup{
		{Name: "native", Engine: "native"},
		{Name: "Docker", Engine: "docker", Program: "dockerd", script: `exec ` + dockerd + ` --group $2 --cgroup-parent ` + cgroup},
		{Name: "rootless Docker", Engine: "docker", Program: "dockerd", Rootless: true,
			script: `exec rootlesskit --state-dir "$1/kit" --copy-up /run --propagation rslave sh -c 'rm -rf /run/docker /run/containerd; exec "$@"' - ` + dockerd + ` --rootless --userland-proxy=false`},
		{Name: "rootless Podman", Engine: "docker", Program: "podman", Rootless: true,
			script: `exec podman --runtime runc --storage-driver vfs --cgroup-manager cgroupfs --events-backend none system service --time 0 "unix://$1/socket"`},
		{Name: "containerd", Engine: "containerd", Program: "containerd", script: `cat >"$1/config.toml" <<-END
			version = 2
			disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
			grpc = { address = "$1/socket", gid = $2 }
			END
			exec containerd --config "$1/config.toml" --root "$1/data" --state "$1/exec"`},
		{Name: "gVisor", Engine: "gvisor", Program: "runsc"},
	}
}

// Prepare hides the machine's own daemons and their settings, and gives user the subordinate ids that rootless ones need.
func Prepare(scratch string, user int) error {
	account, err := users.LookupId(strconv.Itoa(user))
	if err != nil {
		return err
	}
	ranges := filepath.Join(scratch, "subordinate-ids")
	err = errors.Join(os.WriteFile(ranges, []byte(account.Username+":3000000:65536\n"), 0o644),
		unix.Mount(ranges, "/etc/subuid", "", unix.MS_BIND, ""), unix.Mount(ranges, "/etc/subgid", "", unix.MS_BIND, ""))
	for _, dir := range []string{"/run", "/etc/docker"} {
		if _, missing := os.Stat(dir); missing == nil {
			err = errors.Join(err, unix.Mount("tmpfs", dir, "tmpfs", 0, "mode=755"))
		}
	}
	return err
}

// HasDaemon reports whether Start has anything to start.
func (s Setup) HasDaemon() bool { return s.script != "" }

// Start returns, once the daemon answers, the variable by which sbx finds it.
func (s Setup) Start(scratch string, user int) (variable string, stop func(), err error) {
	if !s.HasDaemon() {
		return "", func() {}, nil
	}
	dir, err := os.MkdirTemp(scratch, "")
	if err := errors.Join(err, os.Chown(dir, user, user), os.WriteFile(dir+"/empty.json", []byte("{}"), 0o644)); err != nil {
		return "", nil, err
	}
	log, err := os.Create(dir + "/log")
	if err != nil {
		return "", nil, err
	}
	defer log.Close()
	cmd := exec.Command("sh", "-ec", s.script, "-", dir, strconv.Itoa(user))
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "TMPDIR=" + dir, "XDG_RUNTIME_DIR=" + dir, "DBUS_SYSTEM_BUS_ADDRESS=unix:path=" + dir + "/no-bus"}
	if s.Rootless {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(user), Gid: uint32(user)}}
	}
	if err := cmd.Start(); err != nil {
		return "", nil, err
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = cmd.Wait() // its log says why
	}()
	stop = func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // it may have ended
		<-ended
		if !strings.Contains(s.script, cgroup) { // then it may be that of a daemon beside this one
			return
		}
		groups, _ := filepath.Glob("/sys/fs/cgroup/*" + cgroup)
		for _, group := range append(groups, "/sys/fs/cgroup"+cgroup) {
			_ = unix.Rmdir(group) // another run may be using it
		}
	}
	variable = "DOCKER_HOST=unix://" + dir + "/socket"
	if s.Engine == "containerd" {
		variable = "CONTAINERD_ADDRESS=" + dir + "/socket"
	}
	for deadline := time.After(time.Minute); ; {
		if conn, err := net.Dial("unix", dir+"/socket"); err == nil {
			return variable, stop, conn.Close()
		}
		select {
		case <-time.After(20 * time.Millisecond):
			continue
		case <-deadline:
		case <-ended:
		}
		stop()
		said, _ := os.ReadFile(log.Name())
		return "", nil, fmt.Errorf("%s did not start:\n%s", s.Name, said)
	}
}
