package cgroup

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/fscommon"
	"github.com/opencontainers/cgroups/manager"
	"github.com/opencontainers/runtime-spec/specs-go"
)

// Observe returns the group in which another engine has put pid, and which that engine
// removes. Engines drop a limit that they cannot set, so the kernel is asked which hold.
func Observe(pid int, resources *specs.LinuxResources) *Group {
	g := &Group{resources: resources}
	own, _ := cgroups.ParseCgroupFile(fmt.Sprintf("/proc/%d/cgroup", pid)) // with none, nothing is enforced
	paths := map[string]string{}
	atMost := func(controller, fileV1, fileV2 string, limit int64) {
		file, key := fileV1, controller
		if cgroups.IsCgroup2UnifiedMode() {
			file, key = fileV2, ""
		}
		// Podman runs the container in a child of the group that it limits.
		for _, group := range []string{own[key], filepath.Dir(own[key])} {
			dir := filepath.Join(mountPoint, key, group)
			text, _ := cgroups.ReadFile(dir, file)
			first, _, _ := strings.Cut(strings.TrimSpace(text), " ")
			if set, err := fscommon.ParseUint(first, 10, 63); err == nil && set > 0 && int64(set) <= limit {
				g.controllers, paths[key] = append(g.controllers, controller), dir
				return
			}
		}
	}
	if resources.Memory != nil {
		atMost(Memory, "memory.limit_in_bytes", "memory.max", *resources.Memory.Limit)
	}
	if resources.CPU != nil {
		atMost(CPU, "cpu.cfs_quota_us", "cpu.max", *resources.CPU.Quota)
	}
	if resources.Pids != nil {
		atMost(Processes, "pids.max", "pids.max", *resources.Pids.Limit)
	}
	if g.Enforces(Memory) {
		g.manager, _ = manager.NewWithPaths(&cgroups.Cgroup{Resources: &cgroups.Resources{}}, paths) // it only counts kills
	}
	return g
}
