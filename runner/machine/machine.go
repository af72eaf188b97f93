// Package machine starts containers with what this machine has: its engines, its programs and its memory. It also tries whether it can.
package machine

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/images"
	"sbx/internal/config"
	"sbx/sandbox"
	"sbx/sandbox/engines"
)

// A Machine is known by the person's folders on it, which no container gets.
type Machine struct{ Home, State, Cache, Config string }

// Start starts a container on the engine of that name.
func Start(ctx context.Context, name config.Engine, plan sandbox.Plan) (*sandbox.Container, error) {
	engine, err := engines.Find(name)
	if err != nil {
		return nil, err
	}
	return sandbox.Start(ctx, engine, plan)
}

// AddImage gives plan the host image, laid out in dir with files, and the agent's variables.
func (m Machine) AddImage(plan *sandbox.Plan, project, dir string, files map[string]string) error {
	image := images.Host(images.Machine{Getenv: os.Getenv, Home: m.Home, Project: project, Private: []string{m.State, m.Cache, m.Config}})
	root, mounts, err := image.Lay(dir, files)
	plan.Root, plan.Mounts, plan.Masked = root, append(mounts, plan.Mounts...), append(image.Masked, plan.Masked...)
	plan.Env = slices.Concat(image.Env, AgentVariables())
	return err
}

// AgentVariables are set in every image.
func AgentVariables() []string {
	return []string{
		"HOME=" + sandbox.AgentHome, "USER=" + sandbox.AgentName, "LOGNAME=" + sandbox.AgentName, "SHELL=/bin/sh", "LANG=C.UTF-8",
		// These are caches, and so are kept out of snapshots.
		"GOMODCACHE=" + sandbox.AgentHome + "/.cache/go-mod", "CARGO_HOME=" + sandbox.AgentHome + "/.cache/cargo",
	}
}

// Limits fills in what the person has not set. It leaves their own programs a quarter of the memory.
func Limits(set config.Resources) sandbox.Limits {
	var system unix.Sysinfo_t
	_ = unix.Sysinfo(&system) // it fails only on a bad pointer
	const mebibyte = 1 << 20
	memory := int64(system.Totalram) * int64(system.Unit) / 4 * 3 / mebibyte * mebibyte
	return sandbox.Limits{Memory: cmp.Or(set.Memory, memory), CPUs: set.CPUs, Processes: cmp.Or(set.Processes, 4096)}
}

// CheckLimits refuses a container that lacks a limit that the person set.
func CheckLimits(set config.Resources, inForce sandbox.Limits, fix string) error {
	var missing []string
	if set.Memory > 0 && inForce.Memory == 0 {
		missing = append(missing, "resources.memory")
	}
	if set.CPUs > 0 && inForce.CPUs == 0 {
		missing = append(missing, "resources.cpus")
	}
	if set.Processes > 0 && inForce.Processes == 0 {
		missing = append(missing, "resources.processes")
	}
	if len(missing) == 0 {
		return nil
	}
	return &sandbox.UnavailableError{
		Cause: strings.Join(missing, " and ") + " cannot be enforced here, so the run does not start",
		Fix:   fix + "\nOr run without: remove the setting, or pass --waive-limits.",
	}
}
