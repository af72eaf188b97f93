// Package cgroup enforces a container's limits where the person has a cgroup to do it in.
package cgroup

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/manager"
	"github.com/opencontainers/cgroups/systemd"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// The controllers that sbx uses.
const (
	Memory    = "memory"
	CPU       = "cpu"
	Processes = "pids"
)

// RoomForInit is how far above the limit of processes init's own threads may go.
const RoomForInit = 64

const mountPoint = "/sys/fs/cgroup"

// NeededForProcesses reports whether the limit of processes needs a cgroup, as it does
// for root, whom the kernel exempts from RLIMIT_NPROC.
func NeededForProcesses() bool { return os.Geteuid() == 0 }

// A Group is one container's cgroup, which may enforce nothing at all. The zero Group is yet to be made.
type Group struct {
	resources *specs.LinuxResources
	problem   error

	mu          sync.Mutex
	manager     cgroups.Manager
	controllers []string
	memoryKills uint64
}

// Join makes the group, with as many of the limits as can be had, and moves pid into it.
func (g *Group) Join(pid int, resources *specs.LinuxResources) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.resources = resources
	config := &cgroups.Cgroup{Name: fmt.Sprintf("sbx-%d", pid), Rootless: os.Geteuid() != 0}
	var available []string
	var paths map[string]string
	if cgroups.IsCgroup2UnifiedMode() {
		available, paths = placeInV2(config)
	} else {
		available, paths = placeInV1(config.Name, g.wanted())
	}
	controllers := slices.DeleteFunc(g.wanted(), func(name string) bool { return !slices.Contains(available, name) })
	if len(controllers) == 0 {
		return
	}
	for _, path := range paths {
		removeStale(filepath.Dir(path))
	}
	config.Resources = g.settings(controllers)
	made, err := manager.NewWithPaths(config, paths)
	if g.problem = err; err != nil {
		return
	}
	if g.problem = made.Apply(pid); g.problem == nil {
		g.problem = made.Set(config.Resources)
	}
	g.manager = made
	if g.problem == nil {
		g.controllers = controllers
	}
}

func (g *Group) wanted() (controllers []string) {
	if g.resources.Memory != nil {
		controllers = append(controllers, Memory)
	}
	if g.resources.CPU != nil {
		controllers = append(controllers, CPU)
	}
	if g.resources.Pids != nil && NeededForProcesses() {
		controllers = append(controllers, Processes)
	}
	return controllers
}

func (g *Group) settings(controllers []string) *cgroups.Resources {
	settings := &cgroups.Resources{SkipDevices: true}
	for _, controller := range controllers {
		switch controller {
		case Memory:
			settings.Memory = *g.resources.Memory.Limit
			if cgroups.IsCgroup2UnifiedMode() || unix.Access(mountPoint+"/memory/memory.memsw.limit_in_bytes", unix.F_OK) == nil {
				settings.MemorySwap = *g.resources.Memory.Swap
			}
		case CPU:
			settings.CpuQuota, settings.CpuPeriod = *g.resources.CPU.Quota, *g.resources.CPU.Period
		case Processes:
			settings.PidsLimit = new(*g.resources.Pids.Limit + RoomForInit)
		}
	}
	return settings
}

// placeInV1 puts the group below this process's own, in each hierarchy where it may.
func placeInV1(name string, wanted []string) (available []string, paths map[string]string) {
	own, _ := cgroups.ParseCgroupFile("/proc/self/cgroup") // with none, nothing is available
	paths = map[string]string{}
	for _, controller := range wanted {
		if parent := filepath.Join(mountPoint, controller, own[controller]); writable(parent) {
			available = append(available, controller)
			paths[controller] = filepath.Join(parent, name)
		}
	}
	return available, paths
}

// placeInV2 asks systemd for a scope if it can, and else puts the group beside this
// process's own, because a cgroup that holds processes cannot have limited children.
func placeInV2(config *cgroups.Cgroup) (available []string, paths map[string]string) {
	own, _ := cgroups.ParseCgroupFile("/proc/self/cgroup")
	parent := filepath.Join(mountPoint, filepath.Dir(own[""]))
	paths = map[string]string{"": filepath.Join(parent, config.Name)}
	if _, err := systemd.DetectUserDbusSessionBusAddress(); systemd.IsRunningSystemd() && (err == nil || !config.Rootless) {
		config.Systemd, config.ScopePrefix, paths, parent = true, "container", nil, mountPoint
		if config.Rootless {
			parent = fmt.Sprintf("%s/user.slice/user-%d.slice/user@%[2]d.service", mountPoint, os.Geteuid())
		}
	}
	if !writable(parent) {
		return nil, nil
	}
	controllers, _ := os.ReadFile(filepath.Join(parent, "cgroup.controllers"))
	return strings.Fields(string(controllers)), paths
}

func writable(group string) bool {
	return unix.Access(group, unix.W_OK) == nil && unix.Access(filepath.Join(group, "cgroup.procs"), unix.W_OK) == nil
}

// removeStale removes the groups of containers whose supervisors were killed.
func removeStale(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		var pid int
		if _, err := fmt.Sscanf(entry.Name(), "sbx-%d\n", &pid); err == nil && pid > 0 && unix.Kill(pid, 0) == unix.ESRCH {
			_ = unix.Rmdir(filepath.Join(parent, entry.Name())) // the kernel refuses one that is in use
		}
	}
}

// Enforces reports whether the limit of that controller is in force.
func (g *Group) Enforces(controller string) bool { return slices.Contains(g.controllers, controller) }

// Fix says why a limit is not in force and what would change that.
func (g *Group) Fix() string {
	switch {
	case g.problem != nil:
		return fmt.Sprintf("The cgroup could not be set up: %v.", g.problem)
	case !cgroups.IsCgroup2UnifiedMode():
		return "This machine uses cgroup v1 and gives this account no cgroup of its own. Boot with systemd.unified_cgroup_hierarchy=1."
	case !systemd.IsRunningSystemd():
		return "This account has no cgroup of its own, and systemd is not running to give it one. On WSL, set systemd=true under [boot] in /etc/wsl.conf."
	}
	if _, err := systemd.DetectUserDbusSessionBusAddress(); err != nil {
		return "This shell has no systemd user session, as happens after su. Log in as this user directly, or with `machinectl shell`."
	}
	return "systemd does not delegate that controller to users. Run `sudo systemctl edit user@.service`, add `Delegate=cpu memory pids` under [Service], and log in again."
}

// MemoryKills counts the processes killed so far at the limit of memory.
func (g *Group) MemoryKills() uint64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.manager != nil && g.Enforces(Memory) {
		kills, _ := g.manager.OOMKillCount() // once the group is gone, the last count stands
		g.memoryKills = max(g.memoryKills, kills)
	}
	return g.memoryKills
}

// Remove removes the group, once its processes are gone.
func (g *Group) Remove() {
	g.MemoryKills()
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.manager != nil {
		_ = g.manager.Destroy() // an empty group does no harm, and the next start removes it
		g.manager = nil
	}
}
