// Package crashtest kills a program just before one of its writes, for tests of what a crash leaves.
package crashtest

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// KillAt runs cmd, and sends SIGKILL when its threads are about to make their nth call, from 1, that changes or syncs a file.
// It reports false if cmd ended first, with an error unless that was with status 0. Its children run on, uncounted.
// Its input and outputs must be nil or files.
func KillAt(cmd *exec.Cmd, n int) (killed bool, err error) {
	runtime.LockOSThread() // the kernel takes one thread for the tracer
	defer runtime.UnlockOSThread()
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, &syscall.SysProcAttr{})
	cmd.SysProcAttr.Ptrace = true
	cmd.SysProcAttr.Setpgid = true // so that the wait below takes none of the thread's other children
	if err := cmd.Start(); err != nil {
		return false, err
	}
	main := cmd.Process.Pid
	defer func() { err = errors.Join(err, cmd.Process.Release()) }()
	for first := true; ; {
		var status unix.WaitStatus
		thread, err := unix.Wait4(-main, &status, unix.WALL|unix.WNOTHREAD, nil)
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return false, err
		case status.Stopped():
		case thread != main:
			continue
		case n <= 0 || status.ExitStatus() == 0:
			return n <= 0, nil
		default:
			return false, fmt.Errorf("%s ended with wait status %#x", cmd, status)
		}
		if first {
			first = false
			if err := unix.PtraceSetOptions(main, unix.PTRACE_O_TRACECLONE|unix.PTRACE_O_TRACESYSGOOD|unix.PTRACE_O_EXITKILL); err != nil {
				return false, errors.Join(err, cmd.Process.Kill())
			}
		}
		signal := status.StopSignal()
		if signal == unix.SIGTRAP|0x80 && writes(thread) {
			if n--; n == 0 {
				_ = cmd.Process.Kill() // it is stopped, so it is there
			}
		}
		if signal&^0x80 == unix.SIGTRAP || signal == unix.SIGSTOP {
			signal = 0
		}
		_ = unix.PtraceSyscall(thread, int(signal)) // it may have been killed
	}
}

// writes reports whether a thread is entering a call that changes or syncs a file.
func writes(thread int) bool {
	var call struct {
		op     uint8
		_      [23]byte
		number uint64
		args   [6]uint64
	}
	_, _, failed := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(thread), unsafe.Sizeof(call), uintptr(unsafe.Pointer(&call)), 0, 0)
	switch {
	case failed != 0 || call.op != unix.PTRACE_SYSCALL_INFO_ENTRY:
		return false
	case call.number == unix.SYS_OPENAT:
		return call.args[2]&(unix.O_CREAT|unix.O_TRUNC) != 0
	case call.number == unix.SYS_WRITE:
		target, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", thread, call.args[0]))
		return strings.HasPrefix(target, "/") && !strings.HasPrefix(target, "/dev/")
	}
	return slices.Contains([]uint64{
		unix.SYS_PWRITE64, unix.SYS_FSYNC, unix.SYS_FDATASYNC, unix.SYS_FTRUNCATE, unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2, unix.SYS_UNLINKAT,
		unix.SYS_MKDIRAT, unix.SYS_MKNODAT, unix.SYS_SYMLINKAT, unix.SYS_LINKAT, unix.SYS_FCHMOD, unix.SYS_FCHMODAT, unix.SYS_UTIMENSAT,
		unix.SYS_FSETXATTR, unix.SYS_FREMOVEXATTR, unix.SYS_COPY_FILE_RANGE,
	}, call.number)
}
