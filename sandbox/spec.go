// Package sandbox describes the seal once, as an OCI runtime spec, and talks to the
// container that an engine makes of it.
package sandbox

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/moby/profiles/seccomp"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"sbx/internal/paths"
	"sbx/internal/render"
)

// The agent's identity. Outside the container it is the person's own id.
const (
	AgentID   = 1000
	AgentName = "agent"
	AgentHome = "/home/agent"
	Hostname  = "sbx"
)

// InitName is the program name under which sbx is the container's init.
const InitName = "sbx-init"

// A Mount shows a file or folder of the host inside.
type Mount struct {
	Source   string // empty for a new folder in memory
	Target   string
	Writable bool
	Link     bool // Source is a symbolic link, and is shown as one
}

// Scratch reports whether path lies where every container has a folder of its own, over the root's.
func Scratch(path string) bool {
	return paths.Within(path, "/tmp") || paths.Within(path, "/var/tmp") || paths.Within(path, AgentHome)
}

// A Plan is all that differs between containers.
type Plan struct {
	// Root is the whole root, read-only, if there are no Layers.
	Root string
	// Layers are folders in overlay form, with user.overlay attributes, base first. With them
	// the root is writable, commands can be root, and Upper and Work are needed.
	Layers []string
	Upper  string // takes what is written to the root, and nothing of sbx's
	Work   string // scratch, on Upper's file system; one container at a time

	// KeepTmp leaves /tmp and /var/tmp to the root, as the steps of a build need.
	KeepTmp bool

	Mounts []Mount
	Masked []string // paths inside that must look empty, where they exist
	Dir    string
	Env    []string
	Limits Limits
}

// Limits bound a container. Zero means no limit.
type Limits struct {
	Memory    int64   `json:"memory_bytes"`
	CPUs      float64 `json:"cpus"`
	Processes int64   `json:"processes"`
}

func (l Limits) String() string {
	describe := func(name string, inForce bool, value any) string {
		if !inForce {
			value = "not limited"
		}
		return fmt.Sprintf("%s %v", name, value)
	}
	return describe("memory", l.Memory > 0, render.Size(l.Memory)) + ", " +
		describe("cpus", l.CPUs > 0, l.CPUs) + ", " + describe("processes", l.Processes > 0, l.Processes)
}

const cpuPeriod = 100_000 // microseconds

// Describe returns the spec of the sealed container for plan, and makes the folders that its layers need.
func Describe(plan Plan) (*specs.Spec, error) {
	spec := plan.spec()
	if len(plan.Layers) > 0 {
		if err := plan.prepareLayers(spec.Mounts); err != nil {
			return nil, fmt.Errorf("prepare the image's layers: %w", err)
		}
		spec.Mounts = slices.Insert(spec.Mounts, 0, plan.overlay())
	}
	var err error
	if spec.Linux.Seccomp, err = systemCalls(spec); err != nil {
		return nil, fmt.Errorf("describe the seccomp filter: %w", err)
	}
	return spec, nil
}

func (plan Plan) spec() *specs.Spec {
	return &specs.Spec{
		Version:  specs.Version,
		Hostname: Hostname,
		Root:     &specs.Root{Path: plan.rootPath(), Readonly: len(plan.Layers) == 0},
		Mounts:   plan.mounts(),
		Process: &specs.Process{
			Args:            []string{InitName},
			Cwd:             plan.Dir,
			Env:             plan.Env,
			User:            specs.User{UID: AgentID, GID: AgentID},
			Capabilities:    &specs.LinuxCapabilities{},
			NoNewPrivileges: true,
			// A core dump would be handed to a program on the host.
			Rlimits: []specs.POSIXRlimit{{Type: "RLIMIT_CORE"}},
		},
		Linux: &specs.Linux{
			Namespaces: []specs.LinuxNamespace{
				{Type: specs.UserNamespace}, {Type: specs.MountNamespace}, {Type: specs.PIDNamespace},
				{Type: specs.NetworkNamespace}, {Type: specs.IPCNamespace}, {Type: specs.UTSNamespace},
				{Type: specs.CgroupNamespace},
			},
			UIDMappings: []specs.LinuxIDMapping{{ContainerID: AgentID, HostID: uint32(os.Geteuid()), Size: 1}},
			GIDMappings: []specs.LinuxIDMapping{{ContainerID: AgentID, HostID: uint32(os.Getegid()), Size: 1}},
			Sysctl:      map[string]string{"net.ipv4.ip_unprivileged_port_start": "0"},
			Resources:   resources(plan.Limits),
			MaskedPaths: append([]string{
				"/proc/acpi", "/proc/asound", "/proc/interrupts", "/proc/kcore", "/proc/keys", "/proc/key-users",
				"/proc/latency_stats", "/proc/sched_debug", "/proc/scsi", "/proc/timer_list",
			}, plan.Masked...),
			ReadonlyPaths: []string{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"},
		},
	}
}

func (plan Plan) mounts() []specs.Mount {
	all := []specs.Mount{
		{Destination: "/proc", Type: "proc", Source: "proc", Options: []string{"nosuid", "nodev", "noexec"}},
		{Destination: "/dev", Type: "tmpfs", Source: "tmpfs", Options: []string{"nosuid", "mode=755", "size=64k"}},
		{Destination: "/dev/pts", Type: "devpts", Source: "devpts", Options: []string{"nosuid", "noexec", "ptmxmode=0666", "mode=0620", "max=256"}},
		{Destination: "/dev/shm", Type: "tmpfs", Source: "shm", Options: []string{"nosuid", "nodev", "mode=1777"}},
	}
	if !plan.KeepTmp {
		for _, tmp := range []string{"/tmp", "/var/tmp"} {
			all = append(all, specs.Mount{Destination: tmp, Type: "tmpfs", Source: "tmpfs", Options: []string{"nosuid", "nodev", "mode=1777"}})
		}
	}
	for _, m := range plan.Mounts {
		if m.Source == "" {
			all = append(all, specs.Mount{Destination: m.Target, Type: "tmpfs", Source: "tmpfs", Options: []string{"nosuid", "nodev", "mode=700"}})
			continue
		}
		options := []string{"rbind", "nosuid", "nodev"}
		if !m.Writable {
			options = append(options, "rro")
		}
		if m.Link {
			options = append(options, "src-nofollow")
		}
		all = append(all, specs.Mount{Destination: m.Target, Type: "bind", Source: m.Source, Options: options})
	}
	// A mount hides all that was mounted below it earlier.
	slices.SortStableFunc(all, func(a, b specs.Mount) int {
		return cmp.Compare(strings.Count(a.Destination, "/"), strings.Count(b.Destination, "/"))
	})
	return all
}

func resources(limits Limits) *specs.LinuxResources {
	var r specs.LinuxResources
	if limits.Memory > 0 {
		r.Memory = &specs.LinuxMemory{Limit: &limits.Memory, Swap: &limits.Memory} // Swap counts both
	}
	if limits.CPUs > 0 {
		r.CPU = &specs.LinuxCPU{Quota: new(int64(limits.CPUs * cpuPeriod)), Period: new(uint64(cpuPeriod))}
	}
	if limits.Processes > 0 {
		r.Pids = &specs.LinuxPids{Limit: &limits.Processes}
	}
	return &r
}

// LimitsOf returns the limits that spec asks for.
func LimitsOf(spec *specs.Spec) Limits {
	var limits Limits
	r := spec.Linux.Resources
	if r.Memory != nil {
		limits.Memory = *r.Memory.Limit
	}
	if r.CPU != nil {
		limits.CPUs = float64(*r.CPU.Quota) / float64(*r.CPU.Period)
	}
	if r.Pids != nil {
		limits.Processes = *r.Pids.Limit
	}
	return limits
}

// systemCalls is Docker's default allow-list for a process with no capabilities,
// with sockets only of the families that a network namespace confines.
func systemCalls(spec *specs.Spec) (*specs.LinuxSeccomp, error) {
	filter, err := seccomp.GetDefaultProfile(spec)
	if err != nil {
		return nil, err
	}
	filter.Syscalls = slices.DeleteFunc(filter.Syscalls, func(rule specs.LinuxSyscall) bool {
		return slices.Equal(rule.Names, []string{"socket"})
	})
	for _, family := range []uint64{unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK} {
		filter.Syscalls = append(filter.Syscalls, specs.LinuxSyscall{
			Names:  []string{"socket"},
			Action: specs.ActAllow,
			Args:   []specs.LinuxSeccompArg{{Value: family, Op: specs.OpEqualTo}},
		})
	}
	if !spec.Root.Readonly { // for sudo
		AllowUserNamespaces(filter)
	}
	return filter, nil
}

// AllowUserNamespaces lets a process under filter make one, but none of the others, in which it would have power.
func AllowUserNamespaces(filter *specs.LinuxSeccomp) {
	const others = unix.CLONE_NEWNS | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWCGROUP
	filter.Syscalls = append(filter.Syscalls, specs.LinuxSyscall{
		Names:  []string{"clone"},
		Action: specs.ActAllow,
		Args:   []specs.LinuxSeccompArg{{Value: others, Op: specs.OpMaskedEqual}},
	})
}
