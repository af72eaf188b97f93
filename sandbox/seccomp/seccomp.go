// Package seccomp turns the seccomp section of an OCI spec into a kernel filter.
package seccomp

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"unsafe"

	"github.com/elastic/go-seccomp-bpf/arch"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Offsets in the kernel's seccomp_data. An argument's low word comes first on amd64 and arm64.
const (
	numberOffset = 0
	archOffset   = 4
	argsOffset   = 16
)

// A call that the filter cannot name looks missing, so that programs fall back to an older one.
var missing = bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)}

// Compile builds the filter for this machine's own ABI. Calls of any other fail.
// Arguments are compared as 32-bit integers, as the kernel reads those that sbx filters.
func Compile(profile *specs.LinuxSeccomp) ([]bpf.Instruction, error) {
	abi, err := arch.GetInfo("")
	if err != nil {
		return nil, err
	}
	otherwise, err := verdict(profile.DefaultAction, profile.DefaultErrnoRet)
	if err != nil {
		return nil, err
	}
	tests := map[int][]bpf.Instruction{}
	for _, rule := range profile.Syscalls {
		test, err := compileRule(rule)
		if err != nil {
			return nil, fmt.Errorf("rule for %v: %w", rule.Names, err)
		}
		for _, name := range rule.Names {
			if number, ok := abi.SyscallNames[name]; ok { // profiles also name other machines' calls
				tests[number] = append(tests[number], test...)
			}
		}
	}
	program := []bpf.Instruction{
		bpf.LoadAbsolute{Off: archOffset, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(abi.ID), SkipTrue: 1},
		missing,
		bpf.LoadAbsolute{Off: numberOffset, Size: 4},
	}
	// Neighbours with the same tests share one block. The kernel runs the filter on
	// every number as it loads it, so a short filter starts faster.
	last := slices.Max(slices.Collect(maps.Keys(abi.SyscallNumbers)))
	for number := 0; number <= last; number++ {
		if number < last && slices.Equal(tests[number], tests[number+1]) {
			continue
		}
		block := append(slices.Clip(tests[number]), otherwise)
		if _, decided := block[0].(bpf.RetConstant); decided {
			block = block[:1]
		}
		if len(block) > math.MaxUint8 {
			return nil, fmt.Errorf("too many rules for %s", abi.SyscallNumbers[number])
		}
		program = append(program, bpf.JumpIf{Cond: bpf.JumpGreaterThan, Val: uint32(number), SkipTrue: uint8(len(block))})
		program = append(program, block...)
	}
	return append(program, missing), nil
}

// compileRule returns instructions that give the rule's verdict, or else fall through.
func compileRule(rule specs.LinuxSyscall) ([]bpf.Instruction, error) {
	result, err := verdict(rule.Action, rule.ErrnoRet)
	if err != nil {
		return nil, err
	}
	test := []bpf.Instruction{result}
	for _, arg := range rule.Args {
		mask, want := uint64(math.MaxUint32), arg.Value
		if arg.Op == specs.OpMaskedEqual {
			mask, want = arg.Value, arg.ValueTwo
		}
		if arg.Op != specs.OpMaskedEqual && arg.Op != specs.OpEqualTo || mask|want > math.MaxUint32 {
			return nil, fmt.Errorf("%s %#x is not supported", arg.Op, arg.Value)
		}
		test = slices.Insert[[]bpf.Instruction, bpf.Instruction](test, 0,
			bpf.LoadAbsolute{Off: uint32(argsOffset + 8*arg.Index), Size: 4},
			bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: uint32(mask)},
			bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(want), SkipFalse: uint8(len(test))})
	}
	return test, nil
}

func verdict(action specs.LinuxSeccompAction, errno *uint) (bpf.Instruction, error) {
	switch {
	case action == specs.ActAllow:
		return bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}, nil
	case action == specs.ActErrno && errno != nil:
		return bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(*errno)}, nil
	}
	return nil, fmt.Errorf("action %s is not supported", action)
}

// A Reach is which of a process's threads a filter binds.
type Reach uintptr

// The kinds of Reach.
const (
	ThisThread Reach = 0
	AllThreads Reach = unix.SECCOMP_FILTER_FLAG_TSYNC
)

// Apply loads profile. The calling thread must have no_new_privs set; the others that it reaches get it too.
func Apply(profile *specs.LinuxSeccomp, reach Reach) error {
	program, err := Compile(profile)
	if err != nil {
		return err
	}
	raw, err := bpf.Assemble(program)
	if err != nil {
		return err
	}
	filter := unix.SockFprog{Len: uint16(len(raw)), Filter: (*unix.SockFilter)(unsafe.Pointer(&raw[0]))}
	load := func(flags Reach) (uintptr, unix.Errno) {
		thread, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, uintptr(flags), uintptr(unsafe.Pointer(&filter)))
		return thread, errno
	}
	// Without SPEC_ALLOW, kernels before 5.16 slow every command down with Spectre mitigations.
	unbound, errno := load(reach | unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW)
	if errno == unix.EINVAL { // gVisor does not know it
		unbound, errno = load(reach)
	}
	switch {
	case errno != 0:
		return errno
	case unbound != 0:
		return fmt.Errorf("thread %d has a filter of its own", unbound)
	}
	return nil
}
