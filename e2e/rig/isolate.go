// Package rig runs the built sbx as a person would: as an ordinary user, in a home of
// its own, in a network namespace that has only loopback.
package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Nobody is the ordinary user that root drops to. It has no subordinate ids.
const Nobody = 65534

const enterName = "sbx-test-enter"

// Isolate runs a test binary as an ordinary user with no network, and returns its exit
// status. The caller's main must begin with EnterIfAsked.
func Isolate(scratch string, args, env []string) (int, error) {
	// Go builds test binaries where only their owner can reach them.
	program := filepath.Join(scratch, filepath.Base(args[0]))
	content, err := os.ReadFile(args[0])
	if err := errors.Join(err, os.WriteFile(program, content, 0o755), os.Chmod(scratch, 0o777|os.ModeSticky)); err != nil {
		return 0, err
	}
	// That list of files lets Go cache a result, and only the owner could write it.
	args = slices.DeleteFunc(slices.Clone(args[1:]), func(arg string) bool { return strings.HasPrefix(arg, "-test.testlogfile") })
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: slices.Concat([]string{enterName, program}, args),
		Env:    slices.Concat(os.Environ(), []string{"TMPDIR=" + scratch, "HOME=/nonexistent"}, env),
		Stdout: os.Stdout, Stderr: os.Stderr,
		SysProcAttr: &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET},
	}
	if attr := cmd.SysProcAttr; os.Geteuid() != 0 {
		attr.Cloneflags, attr.AmbientCaps = attr.Cloneflags|unix.CLONE_NEWUSER, []uintptr{unix.CAP_NET_ADMIN}
		attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}}
	}
	if err := cmd.Run(); cmd.ProcessState == nil {
		return 0, fmt.Errorf("make a network namespace for the tests: %w", err)
	}
	return cmd.ProcessState.ExitCode(), nil
}

// EnterIfAsked finishes what Isolate began, and then does not return.
func EnterIfAsked() {
	if os.Args[0] == enterName {
		Exit(0, enter())
	}
}

func enter() error {
	runtime.LockOSThread()
	if output, err := exec.Command("ip", "link", "set", "lo", "up").CombinedOutput(); err != nil {
		return fmt.Errorf("bring loopback up: %w: %s", err, output)
	}
	// A closed connection holds its port for a minute, in which a fuzzer's servers would use up all of the namespace's.
	if slices.Contains(os.Args, "-test.fuzz") {
		if err := os.WriteFile("/proc/sys/net/ipv4/tcp_max_tw_buckets", []byte("1000"), 0); err != nil {
			return err
		}
	}
	// As under nohup, signals may be ignored, and the tests' programs would inherit that. An exec resets those that are caught.
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT)
	err := unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0)
	if os.Geteuid() == 0 {
		err = errors.Join(err, syscall.Setgroups(nil), syscall.Setgid(Nobody), syscall.Setuid(Nobody))
	}
	if err != nil {
		return err
	}
	reachable := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool { return unix.Access(dir, unix.X_OK) != nil })
	if err := os.Setenv("PATH", strings.Join(reachable, ":")); err != nil {
		return err
	}
	return syscall.Exec(os.Args[1], os.Args[1:], os.Environ())
}

// Exit ends a test program with status, or with err if there is one.
func Exit(status int, err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "rig:", err)
		status = 1
	}
	os.Exit(status)
}

// InScratch calls use with a temporary folder, and then removes it.
func InScratch(use func(scratch string) (int, error)) (int, error) {
	scratch, err := os.MkdirTemp("", "sbx-test-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(scratch)
	return use(scratch)
}
