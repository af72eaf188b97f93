// Package sudo runs a command inside the container under another id.
//
// The id is a new name for the caller's own, in a user namespace below the container's.
// That namespace owns no other, so id 0 in it has no power over init, the mounts or the
// network: it only overrides the modes of files that the caller owns.
package sudo

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"syscall"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"sbx/internal/render"
	"sbx/sandbox/command"
	"sbx/sandbox/seccomp"
)

// The names under which sbx is this package's programs.
const (
	Name     = "sudo"
	RootName = "sbx-root"
)

var errReadOnly = errors.New("the `host` image is your machine's own programs, read-only, so there is no root in it and no system package can be installed.\n" +
	"Set `image` in sbx.toml to an image such as \"debian:12\" or to a Dockerfile, or install the tool in your home or the project")

// Available returns why no command can be root in this container, or nil.
func Available() error {
	var root unix.Statfs_t
	if unix.Statfs("/", &root) == nil && root.Flags&unix.ST_RDONLY != 0 {
		return errReadOnly
	}
	return nil
}

// RootMain is main for RootName, by which init runs a command: its arguments follow a user's and a group's id.
func RootMain(args []string) int {
	l := launch{env: os.Environ(), forwards: func(os.Signal) bool { return false }} // init signals the whole group
	if len(args) < 3 {
		return complain(errors.New(RootName + " is started only by sbx"))
	}
	if _, err := fmt.Sscan(args[0]+" "+args[1], &l.uid, &l.gid); err != nil {
		return complain(err)
	}
	l.args = args[2:]
	return l.run()
}

// A launch is a command and whom to run it as.
type launch struct {
	uid, gid   int
	args, env  []string
	dir        string
	background bool
	forwards   func(os.Signal) bool
}

// run returns the command's status, as a shell reports it.
func (l launch) run() int {
	// The filter is this thread's, and the command is killed when this thread ends.
	runtime.LockOSThread()
	signals := make(chan os.Signal, 16)
	for _, caught := range []os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM} {
		if !signal.Ignored(caught) {
			signal.Notify(signals, caught)
		}
	}
	child, err := l.start()
	if err != nil {
		exit := command.NotStarted(l.args[0], err)
		if errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOSPC) {
			exit.NotStarted += ": this machine allows no user namespace inside the container, and another id needs one"
		}
		complain(errors.New(exit.NotStarted))
		return exit.Status
	}
	if l.background {
		return 0
	}
	for range len(signals) { // these may have come before there was a command
		_ = child.Signal(<-signals)
	}
	go func() {
		for received := range signals {
			if l.forwards(received) {
				_ = child.Signal(received) // it may have exited
			}
		}
	}()
	state, err := child.Wait()
	if err != nil {
		return complain(err)
	}
	status := state.Sys().(syscall.WaitStatus)
	// A shell ends a loop at Ctrl-C only if its child died of the signal.
	if status.Signaled() && slices.Contains([]syscall.Signal{unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGKILL}, status.Signal()) {
		signal.Reset(status.Signal())
		_ = unix.Tgkill(os.Getpid(), unix.Gettid(), status.Signal())
	}
	return command.StatusOf(status)
}

func (l launch) start() (*os.Process, error) {
	program, err := command.Find(l.args[0], l.dir, l.env)
	if err != nil {
		return nil, err
	}
	attr := &os.ProcAttr{Dir: l.dir, Env: l.env, Files: []*os.File{os.Stdin, os.Stdout, os.Stderr}, Sys: &syscall.SysProcAttr{}}
	if !l.background {
		attr.Sys.Pdeathsig = unix.SIGKILL
	}
	if l.uid != os.Geteuid() || l.gid != os.Getegid() {
		attr.Sys.Cloneflags = unix.CLONE_NEWUSER
		attr.Sys.UidMappings = []syscall.SysProcIDMap{{ContainerID: l.uid, HostID: os.Geteuid(), Size: 1}}
		attr.Sys.GidMappings = []syscall.SysProcIDMap{{ContainerID: l.gid, HostID: os.Getegid(), Size: 1}}
	}
	if os.Geteuid() != 0 { // root has the filter already
		if err := feignSuccess(); err != nil {
			return nil, err
		}
	}
	child, err := os.StartProcess(program, l.args, attr)
	if errors.Is(err, unix.ENOEXEC) { // a script with no #! line
		return os.StartProcess("/bin/sh", slices.Concat([]string{"sh", program}, l.args[1:]), attr)
	}
	return child, err
}

// feignSuccess answers the calls that need a second id, or make a device, with success and
// does nothing. Package managers make them all the time, and give up if they fail.
func feignSuccess() error {
	success := func(args []specs.LinuxSeccompArg, names ...string) specs.LinuxSyscall {
		return specs.LinuxSyscall{Names: names, Args: args, Action: specs.ActErrno, ErrnoRet: new(uint(0))}
	}
	rules := []specs.LinuxSyscall{success(nil, "chown", "fchown", "lchown", "fchownat", "setgroups",
		"setuid", "setgid", "setreuid", "setregid", "setresuid", "setresgid", "setfsuid", "setfsgid")}
	for name, mode := range map[string]uint{"mknod": 1, "mknodat": 2} {
		for _, kind := range []uint64{unix.S_IFCHR, unix.S_IFBLK} {
			rules = append(rules, success([]specs.LinuxSeccompArg{{Index: mode, Op: specs.OpMaskedEqual, Value: unix.S_IFMT, ValueTwo: kind}}, name))
		}
	}
	return seccomp.Apply(&specs.LinuxSeccomp{DefaultAction: specs.ActAllow, Syscalls: rules}, seccomp.ThisThread)
}

// complain returns the status with which sudo itself fails.
func complain(err error) int {
	fmt.Fprintln(os.Stderr, Name+":", render.Text(err.Error()))
	return 1
}
