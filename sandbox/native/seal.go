package native

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"
	"unsafe"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
	"kernel.org/pub/linux/libs/security/libcap/psx"

	"sbx/sandbox"
	"sbx/sandbox/inside"
	"sbx/sandbox/native/cgroup"
	"sbx/sandbox/seccomp"
)

// The descriptors that the engine passes to init.
const (
	StreamFD = iota + 3
	descriptorsFD
)

// Enter is the first thing that init does: it seals the namespaces that the engine
// started it in. It locks the calling goroutine to the sealed thread.
func Enter() (inside.Link, error) {
	runtime.LockOSThread()
	if os.Getpid() != 1 {
		return inside.Link{}, fmt.Errorf("%s is started only by sbx: give this file another name", sandbox.InitName)
	}
	stream, err := adoptSocket(StreamFD)
	if err != nil {
		return inside.Link{}, err
	}
	descriptors, err := adoptSocket(descriptorsFD)
	if err != nil {
		return inside.Link{}, err
	}
	spec, err := ReceiveSpec(stream)
	if err != nil {
		return inside.Link{}, err
	}
	result := seal(spec)
	if err := result.report(stream); err != nil {
		return inside.Link{}, err
	}
	os.Clearenv()
	return inside.Link{
		Stream:       stream,
		HandOver:     func(socket syscall.Conn, serial uint64) error { return sendSocket(descriptors, socket, serial) },
		TagLimit:     unix.RLIMIT_LOCKS,
		Env:          spec.Process.Env,
		ProcessLimit: uint64(ownProcessLimit(spec)),
	}, nil
}

func seal(spec *specs.Spec) (result outcome) {
	if err := setUpNetwork(spec); err != nil {
		return outcome{Unsealed: failed(stagePrivileges, err)}
	}
	redirected := make(chan error, 1)
	go func() { redirected <- redirect() }()
	awaitRedirect := func(*specs.Spec) error {
		if err := <-redirected; err != nil {
			result.Unredirected = failed(stageRedirect, err)
		}
		return nil
	}
	for _, stage := range []struct {
		name string
		do   func(*specs.Spec) error
	}{
		{stageMounts, enterRoot},
		{stageRedirect, awaitRedirect},
		{"set the limits", setLimits},
		{"drop privileges", dropPrivileges},
		{stageSeccomp, filterSystemCalls},
	} {
		if err := stage.do(spec); err != nil {
			return outcome{Unsealed: failed(stage.name, err)}
		}
	}
	return result
}

func setUpNetwork(spec *specs.Spec) error {
	if err := unix.Sethostname([]byte(spec.Hostname)); err != nil {
		return err
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer closeFD(socket)
	loopback, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	loopback.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback)
}

func setSysctls(settings map[string]string) error {
	for name, value := range settings {
		if err := os.WriteFile("/proc/sys/"+strings.ReplaceAll(name, ".", "/"), []byte(value), 0); err != nil {
			return err
		}
	}
	return nil
}

func setLimits(spec *specs.Spec) error {
	processes := ownProcessLimit(spec)
	if processes > 0 {
		processes += cgroup.RoomForInit
	}
	return SetLimits(spec, processes)
}

// SetLimits gives this process spec's rlimits, and that limit of processes unless it is zero.
func SetLimits(spec *specs.Spec, processes int64) error {
	for _, limit := range spec.Process.Rlimits {
		if limit.Type != "RLIMIT_CORE" {
			return fmt.Errorf("%s is not supported", limit.Type)
		}
		if err := unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{Cur: limit.Soft, Max: limit.Hard}); err != nil {
			return err
		}
	}
	var own unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NPROC, &own); err != nil {
		return err
	}
	if processes > 0 {
		own.Max = min(own.Max, uint64(processes))
	}
	return unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: own.Max, Max: own.Max})
}

// ownProcessLimit needs no cgroup, because the kernel counts RLIMIT_NPROC for each user namespace.
func ownProcessLimit(spec *specs.Spec) int64 {
	if len(spec.Linux.UIDMappings) == 0 {
		return 0
	}
	return sandbox.LimitsOf(spec).Processes
}

func dropPrivileges(*specs.Spec) error {
	for capability := uintptr(0); ; capability++ {
		err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0)
		if errors.Is(err, unix.EINVAL) && capability > unix.CAP_SYS_ADMIN { // past the kernel's last
			break
		} else if err != nil {
			return err
		}
	}
	if err := DropCapabilities(); err != nil {
		return err
	}
	// Commands have init's own id, so only this keeps them out of its memory and descriptors.
	return errors.Join(unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0), unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
}

// DropCapabilities leaves no thread of this process any.
func DropCapabilities() error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var none [2]unix.CapUserData
	// Unlike syscall.AllThreadsSyscall, this also works in a binary that plain `go build` linked with libc.
	if _, _, errno := psx.Syscall3(unix.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&none)), 0); errno != 0 {
		return errno
	}
	return nil
}

func filterSystemCalls(spec *specs.Spec) error {
	return seccomp.Apply(spec.Linux.Seccomp, seccomp.AllThreads)
}
