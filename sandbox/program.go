package sandbox

import (
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/opencontainers/runtime-spec/specs-go"

	"sbx/sandbox/inside"
)

// programNames are what sbx is called in inside.Programs.
var programNames = []string{"sbx", "sudo"}

// usualPrograms is where an image of layers also has them, for shells that set PATH anew.
const usualPrograms = "/usr/local/bin"

// installed returns the path that this program was run by, if that still leads to it.
func installed() string {
	path, unknown := os.Executable()
	running, unread := os.Stat("/proc/self/exe")
	if named, err := os.Stat(path); errors.Join(unknown, unread, err) != nil || !os.SameFile(running, named) {
		return ""
	}
	return path
}

// Outline returns enough of any plan's spec to start init's process, or nil if an upgrade has replaced the program.
func Outline() *specs.Spec {
	program := installed()
	if program == "" {
		return nil
	}
	return Plan{}.withProgram(program).spec()
}

// ownProgram returns a path to this same program. Once an upgrade has replaced the
// file, a copy in dir stands in until release.
//
// Init's program can be reached from inside through /proc, so it must not be
// writable there. Run by its name, it is found through the container's copy of the
// mounts, which init makes read-only; /proc/self/exe would lead to the host's.
func ownProgram(dir string) (path string, release func(), err error) {
	if path := installed(); path != "" {
		return path, func() {}, nil
	}
	running, err := os.Open("/proc/self/exe")
	if err != nil {
		return "", nil, err
	}
	defer running.Close()
	// A child that is forked meanwhile would hold the copy open for writing, and it could not be run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", nil, err
	}
	copied, err := os.CreateTemp(dir, "sbx-")
	if err != nil {
		return "", nil, err
	}
	release = func() { _ = os.Remove(copied.Name()) }
	_, err = io.Copy(copied, running)
	if err := errors.Join(err, copied.Chmod(0o555), copied.Close()); err != nil {
		release()
		return "", nil, err
	}
	return copied.Name(), release, nil
}

// withProgram returns plan with program callable inside.
func (plan Plan) withProgram(program string) Plan {
	plan.Mounts, plan.Env = slices.Clone(plan.Mounts), slices.Clone(plan.Env)
	for _, name := range programNames {
		plan.Mounts = append(plan.Mounts, Mount{Source: program, Target: inside.Programs + "/" + name})
	}
	for i, variable := range plan.Env {
		if path, ok := strings.CutPrefix(variable, "PATH="); ok {
			plan.Env[i] = "PATH=" + inside.Programs + ":" + path
		}
	}
	return plan
}

// ProgramOf returns where on the host the program is that must be run as spec's init.
func ProgramOf(spec *specs.Spec) string {
	return spec.Mounts[slices.IndexFunc(spec.Mounts, func(m specs.Mount) bool { return m.Destination == inside.Program })].Source
}
