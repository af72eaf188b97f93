package native

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"sbx/internal/render"
	"sbx/sandbox"
)

// The stages of a start that a machine's policy may deny.
const (
	stageNamespaces = "create namespaces"
	stagePrivileges = "set up the namespaces"
	stageMounts     = "build the root file system"
	stageRedirect   = "redirect connections"
	stageSeccomp    = "load the seccomp filter"
)

// A failure is an error in a form that can cross from init to the engine.
type failure struct {
	Stage   string
	Message string
	Errno   syscall.Errno
}

func failed(stage string, err error) *failure {
	errno, _ := errors.AsType[syscall.Errno](err)
	if stage == stageNamespaces && errno != 0 {
		err = errno // Go words it as a failure to run the program
	}
	return &failure{Stage: stage, Message: err.Error(), Errno: errno}
}

// diagnose explains a failed start, with the narrowest fix.
func diagnose(f *failure) error {
	cause, fix := "", "Run `sbx doctor` to check this machine."
	denied := f.Errno == unix.EPERM || f.Errno == unix.EACCES
	early := f.Stage == stageNamespaces || f.Stage == stagePrivileges
	switch {
	case f.Stage == stageNamespaces && f.Errno == unix.ENOSPC:
		cause, fix = "this account may have no more namespaces", "Raise the limit:\n  sudo sysctl -w "+exhaustedLimit()+"=16384"
	case denied && early && sysctl("kernel/unprivileged_userns_clone") == "0":
		cause, fix = "this kernel keeps user namespaces for root", "Allow them:\n  sudo sysctl -w kernel.unprivileged_userns_clone=1"
	case denied && early && sysctl("kernel/apparmor_restrict_unprivileged_userns") == "1":
		cause, fix = "AppArmor denies user namespaces to programs that it does not know", "Allow them for this one binary:\n  "+appArmorLine()
	case denied && early:
		cause = "user namespaces are denied here, as they are in a chroot and in most containers"
		fix = "Run sbx on the host or in a virtual machine, or give the container that it runs in a seccomp profile that allows user namespaces."
	case denied && strings.HasPrefix(f.Message, "mount /proc:"):
		cause = "parts of this machine's /proc are covered, so the kernel will not mount another"
		fix = "If sbx runs in a container, start that with `--security-opt systempaths=unconfined`."
	case f.Errno == unix.ENOSYS || f.Errno == unix.EINVAL && f.Stage != stageMounts:
		cause, fix = "this kernel lacks something that sbx needs", "Use Linux 5.14 or later, built with user namespaces and seccomp. On Windows that is WSL 2, not WSL 1."
	}
	if cause != "" {
		cause = ": " + cause
	}
	return &sandbox.UnavailableError{Cause: fmt.Sprintf("the container cannot start%s (%s: %s)", cause, f.Stage, f.Message), Fix: fix}
}

// An Access is who may make user namespaces.
type Access int

// The kinds of Access.
const (
	ForAll Access = iota
	ForRoot
	ForNone
)

// UserNamespaces returns what this machine's settings say.
func UserNamespaces() Access {
	_, unbuilt := os.Lstat("/proc/self/ns/user")
	switch {
	case unbuilt != nil || sysctl("user/max_user_namespaces") == "0":
		return ForNone
	case sysctl("kernel/unprivileged_userns_clone") == "0" || sysctl("kernel/apparmor_restrict_unprivileged_userns") == "1":
		return ForRoot
	}
	return ForAll
}

func sysctl(name string) string {
	value, _ := os.ReadFile("/proc/sys/" + name) // most kernels lack some of these
	return strings.TrimSpace(string(value))
}

func exhaustedLimit() string {
	for _, kind := range []string{"net", "mnt", "pid", "ipc", "uts", "cgroup"} {
		if sysctl("user/max_"+kind+"_namespaces") == "0" {
			return "user.max_" + kind + "_namespaces"
		}
	}
	return "user.max_user_namespaces"
}

// appArmorLine is the one command that installs a profile for this binary. The profile
// is named after the binary's path, so that copies elsewhere keep their own.
func appArmorLine() string {
	program, _ := os.Executable() // the engine has already found it
	name := fmt.Sprintf("sbx-%.4x", sha256.Sum256([]byte(program)))
	literal := strings.NewReplacer(`\`, `\\`, `"`, `\"`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`, `{`, `\{`, `}`, `\}`, `^`, `\^`).Replace(program)
	profile := fmt.Sprintf(`abi <abi/4.0>, profile %s "%s" flags=(unconfined) { userns, }`, name, literal)
	return fmt.Sprintf(`sudo sh -c 'printf "%%s\n" "$1" >"$2" && apparmor_parser -r "$2"' - %s /etc/apparmor.d/%s`, render.Shell(profile), name)
}
