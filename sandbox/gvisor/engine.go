// Package gvisor is the engine that gives the container a kernel of its own.
//
// gVisor can neither mount by handle nor stack sbx's layers. So the native engine starts a stage, which
// puts the spec's root together on the host and runs runsc on that, in namespaces that end with it.
package gvisor

import (
	"context"
	"os/exec"
	"path/filepath"

	"github.com/opencontainers/runtime-spec/specs-go"

	"sbx/sandbox"
	"sbx/sandbox/native"
)

// The names under which sbx is the engine's parts.
const (
	StageName = "sbx-gvisor-stage"
	InitName  = "sbx-gvisor-init" // the first argument, since gVisor names a program by its path
)

// Engine is a sandbox.Engine.
type Engine struct{ runsc string }

// Find returns the engine that uses the runsc on PATH.
func Find() (Engine, error) {
	runsc, err := exec.LookPath("runsc")
	if err != nil {
		return Engine{}, &sandbox.UnavailableError{Cause: "the gvisor engine needs runsc, which is not on PATH", Fix: "Install it, as with `sudo apt install runsc`."}
	}
	runsc, err = filepath.Abs(runsc)
	return Engine{runsc}, err
}

// Start implements sandbox.Engine.
func (e Engine) Start(ctx context.Context, spec *specs.Spec) (sandbox.Init, error) {
	spec.Process.Args = []string{StageName, e.runsc}
	spec.Linux.UIDMappings[0].ContainerID, spec.Linux.GIDMappings[0].ContainerID = 0, 0 // runsc must be root
	stage, err := native.Engine{InitForks: true}.Start(ctx, spec)
	if err != nil {
		return nil, err
	}
	return relayed{stage, sandbox.LimitsOf(spec)}, nil
}

// relayed is no sandbox.Handover: gVisor's sockets are not the host's.
type relayed struct {
	sandbox.Init
	wanted sandbox.Limits
}

func (r relayed) Limits() (sandbox.Limits, string) {
	limits, fix := r.Init.Limits()
	limits.Processes = 0
	const uncounted = "gVisor cannot limit the number of processes."
	if limits.Memory == r.wanted.Memory && limits.CPUs == r.wanted.CPUs {
		return limits, uncounted
	}
	return limits, uncounted + " For memory and cpus: " + fix
}
