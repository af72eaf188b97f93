package seccomp_test

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/elastic/go-seccomp-bpf/arch"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"sbx/sandbox"
	"sbx/sandbox/seccomp"
)

const (
	allowed = unix.SECCOMP_RET_ALLOW
	denied  = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	missing = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
)

// A filter is the container's own, in a virtual machine.
type filter struct {
	*bpf.VM
	t     *testing.T
	abi   *arch.Info
	rules []specs.LinuxSyscall
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newFilter(t *testing.T) filter {
	profile := must(sandbox.Describe(sandbox.Plan{})).Linux.Seccomp
	return filter{must(bpf.NewVM(must(seccomp.Compile(profile)))), t, must(arch.GetInfo("")), profile.Syscalls}
}

func (f filter) expect(name string, want, abi, number uint32, first uint64) {
	f.t.Helper()
	data := make([]byte, 64)
	for offset, word := range map[int]uint32{0: number, 4: abi, 16: uint32(first), 20: uint32(first >> 32)} {
		binary.BigEndian.PutUint32(data[offset:], word) // the order in which this machine loads words
	}
	if got := uint32(must(f.Run(data))); got != want {
		f.t.Errorf("%s: got %#x, want %#x", name, got, want)
	}
}

func TestEveryCallWithoutConditionsGetsItsRulesVerdict(t *testing.T) {
	f := newFilter(t)
	for number, name := range f.abi.SyscallNumbers {
		switch i := slices.IndexFunc(f.rules, func(rule specs.LinuxSyscall) bool { return slices.Contains(rule.Names, name) }); {
		case i < 0:
			f.expect(name, denied, uint32(f.abi.ID), uint32(number), 0)
		case len(f.rules[i].Args) == 0 && f.rules[i].Action == specs.ActAllow:
			f.expect(name, allowed, uint32(f.abi.ID), uint32(number), 0)
		}
	}
}

func TestVerdicts(t *testing.T) {
	f := newFilter(t)
	for name, c := range map[string]struct {
		number uint32
		first  uint64
		want   uint32
	}{
		"fork":                     {unix.SYS_CLONE, uint64(unix.SIGCHLD), allowed},
		"a new user namespace":     {unix.SYS_CLONE, unix.CLONE_NEWUSER | uint64(unix.SIGCHLD), denied},
		"clone3, with flags apart": {unix.SYS_CLONE3, 0, missing},
		"setns":                    {unix.SYS_SETNS, 0, denied},
		"mount":                    {unix.SYS_MOUNT, 0, denied},
		"bpf":                      {unix.SYS_BPF, 0, denied},
		"the first family":         {unix.SYS_SOCKET, unix.AF_UNIX, allowed},
		"the last family":          {unix.SYS_SOCKET, unix.AF_NETLINK, allowed},
		"vsock":                    {unix.SYS_SOCKET, unix.AF_VSOCK, denied},
		"vsock with a high word":   {unix.SYS_SOCKET, unix.AF_INET<<32 | unix.AF_VSOCK, denied},
		"the kernel's ciphers":     {unix.SYS_SOCKET, unix.AF_ALG, denied},
		"a call of the x32 ABI":    {1<<30 | unix.SYS_READ, 0, missing},
		"a later kernel's call":    {9999, 0, missing},
	} {
		f.expect(name, c.want, uint32(f.abi.ID), c.number, c.first)
	}
	f.expect("a 32-bit program's call", missing, unix.AUDIT_ARCH_I386, unix.SYS_READ, 0)
}

func TestARuleThatCannotBeCompiledIsRefused(t *testing.T) {
	for name, rule := range map[string]specs.LinuxSyscall{
		"another action":     {Action: specs.ActLog},
		"another comparison": {Action: specs.ActAllow, Args: []specs.LinuxSeccompArg{{Op: specs.OpNotEqual}}},
		"a 64-bit value":     {Action: specs.ActAllow, Args: []specs.LinuxSeccompArg{{Op: specs.OpEqualTo, Value: 1 << 32}}},
	} {
		rule.Names = []string{"read"}
		if _, err := seccomp.Compile(&specs.LinuxSeccomp{DefaultAction: specs.ActAllow, Syscalls: []specs.LinuxSyscall{rule}}); err == nil {
			t.Errorf("%s was compiled", name)
		}
	}
}
