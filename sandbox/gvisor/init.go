package gvisor

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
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
	}, native.ReportSeal(os.Stdin, unredirected)
}
