package hosted

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"sbx/internal/paths"
	"sbx/sandbox"
	"sbx/sandbox/native"
	"sbx/sandbox/native/cgroup"
)

const meetingPrefix = "meeting-"

// sealing are the calls that init makes before it loads the spec's own filter.
var sealing = []string{
	"clone", "mount", "umount2", "pivot_root", "fsopen", "fsconfig", "fsmount", "move_mount", "open_tree", "mount_setattr", "sethostname",
}

// outerSpec describes the daemon's container for spec, and fits spec to run in it.
func outerSpec(spec *specs.Spec, meeting string, rootless bool) (*specs.Spec, error) {
	shown := sources{}
	if err := shown.gather(spec, meeting); err != nil {
		return nil, err
	}
	outer := &specs.Spec{
		Version:  specs.Version,
		Hostname: spec.Hostname,
		Root:     &specs.Root{Path: "rootfs", Readonly: true}, // empty
		Process:  carrierProcess(spec, rootless),
		Mounts: append(shown.mounts(),
			bind(sandbox.ProgramOf(spec), "/"+CarrierName, false), bind(filepath.Join(meeting, "place"), meetingPlace, false)),
		// It has no masks in /proc, with which the kernel would not let init mount one of its own.
		Linux: &specs.Linux{
			Namespaces: []specs.LinuxNamespace{
				{Type: specs.MountNamespace}, {Type: specs.PIDNamespace}, {Type: specs.NetworkNamespace},
				{Type: specs.IPCNamespace}, {Type: specs.UTSNamespace},
			},
			Resources: new(*spec.Linux.Resources),
			Seccomp:   new(*spec.Linux.Seccomp),
		},
	}
	if pids := spec.Linux.Resources.Pids; pids != nil {
		outer.Linux.Resources.Pids = &specs.LinuxPids{Limit: new(*pids.Limit + 2*cgroup.RoomForInit)}
	}
	filter := outer.Linux.Seccomp
	filter.Syscalls = append(slices.DeleteFunc(slices.Clone(filter.Syscalls), func(rule specs.LinuxSyscall) bool { return rule.Names[0] == "clone" }),
		specs.LinuxSyscall{Names: sealing, Action: specs.ActAllow})
	return outer, nil
}

// carrierProcess has the least with which it can start init on this machine.
func carrierProcess(spec *specs.Spec, rootless bool) *specs.Process {
	person := specs.User{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid())}
	if rootless {
		person = specs.User{}
	}
	spec.Linux.UIDMappings[0].HostID, spec.Linux.GIDMappings[0].HostID = person.UID, person.GID
	user := person
	var capabilities []string
	if person.UID == 0 {
		capabilities = []string{"CAP_SETFCAP"} // to map that id
	}
	if access := native.UserNamespaces(); !rootless && access != native.ForAll {
		user, capabilities = specs.User{}, append(capabilities, "CAP_SYS_ADMIN", "CAP_SETUID", "CAP_SETGID")
		if access == native.ForNone { // then init and its commands keep the person's id
			capabilities = append(capabilities, "CAP_NET_ADMIN", "CAP_SETPCAP", "CAP_DAC_OVERRIDE")
			spec.Linux.UIDMappings, spec.Linux.GIDMappings = nil, nil
			spec.Linux.Namespaces = slices.DeleteFunc(spec.Linux.Namespaces, func(n specs.LinuxNamespace) bool { return n.Type == specs.UserNamespace })
		}
	}
	return &specs.Process{
		Args:            []string{"/" + CarrierName, fmt.Sprint(person.UID), fmt.Sprint(person.GID)},
		Env:             []string{"GOMAXPROCS=1"},
		Cwd:             "/",
		User:            user,
		Capabilities:    &specs.LinuxCapabilities{Bounding: capabilities, Permitted: capabilities, Effective: capabilities},
		NoNewPrivileges: true,
	}
}

// sources are what the outer container shows of the host, each at its own path, and whether it is writable.
type sources map[string]bool

// gather adds all that spec names. It puts paths with no links in their place, since a link could lead to what is not shown.
func (s sources) gather(spec *specs.Spec, meeting string) (err error) {
	add := func(path *string, writable bool) {
		resolved, unresolved := filepath.EvalSymlinks(*path)
		*path, s[resolved], err = resolved, s[resolved] || writable, errors.Join(err, unresolved)
	}
	add(&spec.Root.Path, true)
	for i := range spec.Mounts {
		switch m := &spec.Mounts[i]; {
		case slices.Contains(m.Options, "src-nofollow"): // a daemon would follow it
			target, unread := os.Readlink(m.Source)
			name := "/link-" + strconv.Itoa(i)
			m.Source, err = meetingPlace+name, errors.Join(err, unread, os.Symlink(target, filepath.Join(meeting, "place")+name))
		case m.Type == "bind":
			add(&m.Source, !slices.Contains(m.Options, "rro"))
		case m.Type == "overlay":
			var written []string
			for j, option := range m.Options {
				if key, folder, named := strings.Cut(option, "="); named {
					add(&folder, false)
					if m.Options[j] = key + "=" + folder; key != sandbox.LowerOption {
						written = append(written, folder)
					}
				}
			}
			// The kernel wants these two on one mount.
			both := written[0]
			for err == nil && !paths.Within(written[1], both) {
				both = filepath.Dir(both)
			}
			add(&both, true)
		}
	}
	if mapped, _ := os.ReadFile("/proc/self/maps"); strings.Contains(string(mapped), "/libc.") { // a plain `go build`
		for _, dir := range []string{"/lib", "/lib64", "/usr/lib", "/usr/lib64"} {
			if _, err := os.Stat(dir); err == nil {
				s[dir] = false
			}
		}
	}
	return err
}

func (s sources) mounts() (mounts []specs.Mount) {
	for _, path := range slices.Sorted(maps.Keys(s)) {
		if !slices.ContainsFunc(mounts, func(m specs.Mount) bool { return paths.Within(path, m.Source) && (s[m.Source] || !s[path]) }) {
			mounts = append(mounts, bind(path, path, s[path]))
		}
	}
	return mounts
}

func bind(source, target string, writable bool) specs.Mount {
	access := "ro"
	if writable {
		access = "rw"
	}
	return specs.Mount{Type: "bind", Source: source, Destination: target, Options: []string{"rbind", "rprivate", access}}
}
