package gvisor

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	securejoin "github.com/cyphar/filepath-securejoin"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"sbx/internal/paths"
	"sbx/sandbox"
	"sbx/sandbox/inside"
	"sbx/sandbox/native"
)

// Stage is main for the stage. Its argument is runsc's path.
func Stage(args []string) error {
	if os.Getpid() != 1 || len(args) != 1 {
		return errors.New(StageName + " is started only by sbx")
	}
	stream := os.NewFile(native.StreamFD, "stream")
	if err := native.WithholdDescriptors(); err != nil {
		return err
	}
	spec, err := native.ReceiveSpec(stream)
	if err != nil {
		return err
	}
	bundle := spec.Root.Path + "-gvisor"
	if err := prepare(spec, bundle); err != nil {
		return native.ReportUnsealed(stream, err)
	}
	// Init's standard output is what it applies itself.
	applied, err := os.Open(filepath.Join(bundle, "init.json"))
	if err != nil {
		return err
	}
	runsc := exec.Command(args[0], "--rootless", "--network=none", "--ignore-cgroups", "--net-raw", "--overlay2=none",
		"--root", bundle+"/state", "run", "--bundle", bundle, sandbox.Hostname)
	runsc.Stdin, runsc.Stdout, runsc.Stderr, runsc.Env, runsc.Dir = stream, applied, os.Stderr, []string{}, "/"
	return runsc.Run()
}

// prepare makes the root, and a bundle for it in memory.
func prepare(spec *specs.Spec, bundle string) error {
	var own []specs.Mount // gVisor's kernel has these
	all := slices.Clone(spec.Mounts)
	spec.Mounts = slices.DeleteFunc(spec.Mounts, func(m specs.Mount) bool {
		holdsOthers := slices.ContainsFunc(all, func(other specs.Mount) bool {
			return other.Type == "bind" && paths.Within(other.Destination, m.Destination)
		})
		if m.Type == "bind" || m.Type == "overlay" || holdsOthers {
			return false
		}
		own = append(own, m)
		return true
	})
	if err := native.BuildRoot(spec, own); err != nil {
		return err
	}
	config, err := describe(spec, own)
	if err != nil {
		return err
	}
	if err := errors.Join(os.MkdirAll(bundle, 0o700), unix.Mount("tmpfs", bundle, "tmpfs", 0, "mode=700"),
		unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""), // runsc looks its children up there
		limitHost(spec)); err != nil {
		return fmt.Errorf("prepare for runsc: %w", err)
	}
	return errors.Join(writeJSON(filepath.Join(bundle, "config.json"), config),
		writeJSON(filepath.Join(bundle, "init.json"), &specs.Spec{Process: spec.Process, Linux: &specs.Linux{Seccomp: spec.Linux.Seccomp}}))
}

// limitHost bounds the processes that gVisor makes here for those inside. Past that, the container ends.
func limitHost(spec *specs.Spec) error {
	const each, besides = 4, 1024
	processes := sandbox.LimitsOf(spec).Processes
	if processes > 0 {
		processes = each*processes + besides
	}
	return native.SetLimits(spec, processes)
}

func writeJSON(path string, spec *specs.Spec) error {
	data, err := json.Marshal(spec)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o400)
}

// describe returns runsc's spec for the root that has been built from spec.
func describe(spec *specs.Spec, own []specs.Mount) (*specs.Spec, error) {
	// gVisor caches the root, and asks the host each time about what is mounted on it.
	var shared []specs.Mount
	for _, m := range spec.Mounts {
		covered := slices.ContainsFunc(shared, func(above specs.Mount) bool { return paths.Within(m.Destination, above.Destination) })
		if m.Type != "overlay" && !slices.Contains(m.Options, "rro") && !covered {
			source, err := securejoin.SecureJoin(spec.Root.Path, m.Destination)
			if err != nil {
				return nil, err
			}
			shared = append(shared, specs.Mount{Type: "bind", Source: source, Destination: m.Destination, Options: []string{"rbind", "rw"}})
		}
	}
	for i, m := range own {
		own[i].Options = slices.DeleteFunc(slices.Clone(m.Options), func(option string) bool { return m.Type != "tmpfs" || option == "nodev" })
	}
	capabilities := []string{"CAP_NET_ADMIN", "CAP_NET_RAW", "CAP_NET_BIND_SERVICE", "CAP_SETFCAP"}
	return &specs.Spec{
		Version: spec.Version, Hostname: spec.Hostname, Root: spec.Root, Mounts: slices.Concat(own, shared),
		Process: &specs.Process{
			Args: []string{inside.Program, InitName}, Env: native.InitEnv(), Cwd: spec.Process.Cwd,
			Capabilities:    &specs.LinuxCapabilities{Bounding: capabilities, Permitted: capabilities, Effective: capabilities},
			NoNewPrivileges: true, Rlimits: spec.Process.Rlimits,
		},
		Linux: &specs.Linux{},
	}, nil
}
