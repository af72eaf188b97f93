package gvisor

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"syscall"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"sbx/sandbox"
	"sbx/sandbox/inside"
	"sbx/sandbox/native"
	"sbx/sandbox/seccomp"
)

// Enter is the first thing that init does in gVisor. There the person's files belong to id 0, so
// init has that id, and each command gets a user namespace in which it is called the agent's.
func Enter() (inside.Link, error) {
	runtime.LockOSThread()
	var spec specs.Spec
	if os.Getpid() != 1 || json.NewDecoder(os.Stdout).Decode(&spec) != nil || os.Stdout.Close() != nil {
		return inside.Link{}, errors.New(InitName + " is started only by sbx")
	}
	os.Clearenv()
	unredirected := redirect()
	sandbox.AllowUserNamespaces(spec.Linux.Seccomp)
	spareInit(spec.Linux.Seccomp)
	if err := errors.Join(unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0), unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0),
		seccomp.Apply(spec.Linux.Seccomp, seccomp.AllThreads)); err != nil {
		return inside.Link{}, fmt.Errorf("seal init: %w", err)
	}
	return inside.Link{
		Stream:   os.Stdin,
		TagLimit: unix.RLIMIT_RSS,
		Env:      spec.Process.Env,
		Identity: syscall.SysProcAttr{
			Cloneflags:  unix.CLONE_NEWUSER,
			UidMappings: []syscall.SysProcIDMap{{ContainerID: int(spec.Process.User.UID), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: int(spec.Process.User.GID), Size: 1}},
		},
	}, native.ReportSeal(os.Stdin, unredirected, flaw())
}

// spareInit has SIGKILL and SIGSTOP for init do nothing, as in Linux, so that `pkill -9 sbx` does not
// end the container. It guards against accidents only: no promise rests on init.
func spareInit(filter *specs.LinuxSeccomp) {
	for _, signal := range []unix.Signal{unix.SIGKILL, unix.SIGSTOP} {
		filter.Syscalls = slices.Insert(filter.Syscalls, 0, specs.LinuxSyscall{
			Names: []string{"kill"}, Action: specs.ActErrno, ErrnoRet: new(uint(0)),
			Args: []specs.LinuxSeccompArg{{Value: 1, Op: specs.OpEqualTo}, {Index: 1, Value: uint64(signal), Op: specs.OpEqualTo}},
		})
	}
}

func flaw() string {
	if unix.Fstatat(unix.AT_FDCWD, "/", new(unix.Stat_t), unix.AT_NO_AUTOMOUNT) != unix.EINVAL {
		return ""
	}
	return "this runsc is too old for coreutils 9, so `ls FOLDER`, `stat` and scripts that use them fail inside: install a newer one, such as Debian 13's"
}
