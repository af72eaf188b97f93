package native

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// A root is the container's file system while it is put together. Every mount is
// made by handle, so a link that the agent left where one goes leads nowhere outside.
type root struct{ fd int }

func enterRoot(spec *specs.Spec) error {
	host, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer closeFD(host)
	r, err := assemble(spec)
	if err != nil {
		return err
	}
	defer closeFD(r.fd)
	if err := r.addDevices(); err != nil {
		return fmt.Errorf("fill /dev: %w", err)
	}
	if err := r.pivot(host); err != nil {
		return fmt.Errorf("leave the host's root: %w", err)
	}
	if err := setSysctls(spec.Linux.Sysctl); err != nil {
		return err
	}
	if err := r.restrict(spec); err != nil {
		return err
	}
	return os.Chdir(spec.Process.Cwd)
}

// BuildRoot puts spec's root together at its path, in this process's mount namespace, for
// another kernel to use. It makes the mount points of later, which that kernel mounts.
func BuildRoot(spec *specs.Spec, later []specs.Mount) error {
	r, err := assemble(spec)
	if err != nil {
		return err
	}
	defer closeFD(r.fd)
	for _, m := range later {
		point, err := r.make(m.Destination, true)
		if err != nil {
			return fmt.Errorf("mount %s: %w", m.Destination, err)
		}
		closeFD(point)
	}
	return r.restrict(spec)
}

func assemble(spec *specs.Spec) (root, error) {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return root{}, fmt.Errorf("detach from the host's mounts: %w", err)
	}
	r, mounts, err := mountRoot(spec)
	if err != nil {
		return r, fmt.Errorf("mount the root: %w", err)
	}
	for _, m := range mounts {
		if err := r.mount(m); err != nil {
			return r, fmt.Errorf("mount %s: %w", m.Destination, err)
		}
	}
	return r, nil
}

// mountRoot also returns the mounts that go into the root.
func mountRoot(spec *specs.Spec) (r root, mounts []specs.Mount, err error) {
	if first := spec.Mounts[0]; first.Destination == "/" {
		if err := mountOverlay(first, spec.Root.Path); err != nil {
			return r, nil, err
		}
		r.fd, err = unix.Open(spec.Root.Path, unix.O_PATH|unix.O_CLOEXEC, 0)
		return r, spec.Mounts[1:], err
	}
	if r.fd, err = copyTree(unix.AT_FDCWD, spec.Root.Path, unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV); err != nil {
		return r, nil, fmt.Errorf("open %s: %w", spec.Root.Path, err)
	}
	return r, spec.Mounts, unix.MoveMount(r.fd, "", unix.AT_FDCWD, spec.Root.Path, unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_SYMLINKS)
}

func (r root) mount(m specs.Mount) error {
	flags := map[string]uint64{
		"rbind": 0, "rro": unix.MOUNT_ATTR_RDONLY,
		"nosuid": unix.MOUNT_ATTR_NOSUID, "nodev": unix.MOUNT_ATTR_NODEV, "noexec": unix.MOUNT_ATTR_NOEXEC,
	}
	var attributes uint64
	var settings []string
	for _, option := range m.Options {
		if flag, ok := flags[option]; ok {
			attributes |= flag
		} else {
			settings = append(settings, option)
		}
	}
	var tree int
	var err error
	switch {
	case slices.Contains(settings, "src-nofollow"):
		tree, err = copyLink(m.Source, attributes)
	case m.Type == "bind":
		tree, err = copyTree(unix.AT_FDCWD, m.Source, attributes)
	default:
		tree, err = newTree(m.Type, settings, attributes)
	}
	if err != nil {
		return fmt.Errorf("open %s: %w", m.Source, err)
	}
	return r.attach(tree, m.Destination)
}

// copyTree returns a copy of the mounts at name, attached nowhere yet.
func copyTree(dir int, name string, attributes uint64) (int, error) {
	tree, err := unix.OpenTree(dir, name, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE|unix.AT_EMPTY_PATH)
	if err != nil {
		return -1, err
	}
	return tree, setAttributes(tree, unix.AT_RECURSIVE, attributes)
}

// copyLink is copyTree for a symbolic link itself.
func copyLink(name string, attributes uint64) (int, error) {
	link, err := unix.Open(name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	defer closeFD(link)
	return copyTree(link, "", attributes)
}

func setAttributes(tree int, flags uint, attributes uint64) error {
	return unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|flags, &unix.MountAttr{Attr_set: attributes})
}

// newTree returns a new file system, attached nowhere yet.
func newTree(kind string, settings []string, attributes uint64) (int, error) {
	config, err := unix.Fsopen(kind, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, err
	}
	defer closeFD(config)
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		if err := unix.FsconfigSetString(config, key, value); err != nil {
			return -1, fmt.Errorf("%s: %w", setting, err)
		}
	}
	if err := unix.FsconfigCreate(config); err != nil {
		return -1, err
	}
	return unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, int(attributes))
}

// attach mounts tree at target, which it makes if need be, and closes tree.
func (r root) attach(tree int, target string) error {
	defer closeFD(tree)
	point, err := r.make(target, isFolder(tree))
	if err != nil {
		return err
	}
	defer closeFD(point)
	return unix.MoveMount(tree, "", point, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

func (r root) open(name string) (int, error) {
	for {
		fd, err := unix.Openat2(r.fd, name, &unix.OpenHow{
			Flags:   unix.O_PATH | unix.O_CLOEXEC,
			Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS,
		})
		if !errors.Is(err, unix.EAGAIN) { // a rename elsewhere on the machine
			return fd, err
		}
	}
}

func (r root) make(name string, folder bool) (int, error) {
	fd, err := r.open(name)
	if !errors.Is(err, unix.ENOENT) {
		return fd, err
	}
	parent, err := r.make(path.Dir(name), true)
	if err != nil {
		return -1, err
	}
	defer closeFD(parent)
	if folder {
		err = unix.Mkdirat(parent, path.Base(name), 0o755)
	} else {
		err = unix.Mknodat(parent, path.Base(name), unix.S_IFREG|0o644, 0)
	}
	if errors.Is(err, unix.EEXIST) {
		return -1, fmt.Errorf("%s is a link to something that the container does not have: remove it", name)
	} else if err != nil {
		return -1, err
	}
	return r.open(name)
}

// addDevices gives /dev what the OCI spec says that every container has.
func (r root) addDevices() error {
	for _, name := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		err := r.mount(specs.Mount{Type: "bind", Source: "/dev/" + name, Destination: "/dev/" + name, Options: []string{"rro", "nosuid"}})
		if err != nil {
			return err
		}
	}
	dev, err := r.open("/dev")
	if err != nil {
		return err
	}
	defer closeFD(dev)
	for name, target := range map[string]string{
		"fd": "/proc/self/fd", "stdin": "/proc/self/fd/0", "stdout": "/proc/self/fd/1", "stderr": "/proc/self/fd/2", "ptmx": "pts/ptmx",
	} {
		if err := unix.Symlinkat(target, dev, name); err != nil {
			return err
		}
	}
	return setAttributes(dev, 0, unix.MOUNT_ATTR_RDONLY)
}

func (r root) pivot(host int) error {
	if err := unix.Fchdir(r.fd); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return err
	}
	// Init's own program stays reachable on the old mounts, through /proc.
	if err := setAttributes(host, unix.AT_RECURSIVE, unix.MOUNT_ATTR_RDONLY); err != nil {
		return err
	}
	return unix.Unmount(".", unix.MNT_DETACH)
}

func (r root) restrict(spec *specs.Spec) error {
	for _, name := range slices.Concat(spec.Linux.ReadonlyPaths, spec.Linux.MaskedPaths) {
		if err := r.cover(name, slices.Contains(spec.Linux.MaskedPaths, name)); err != nil {
			return fmt.Errorf("cover %s: %w", name, err)
		}
	}
	if spec.Root.Readonly {
		return setAttributes(r.fd, 0, unix.MOUNT_ATTR_RDONLY)
	}
	return nil
}

// cover makes name read-only, and if masked also empty, where it exists.
func (r root) cover(name string, masked bool) error {
	fd, err := r.open(name)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.EACCES) {
		return nil
	} else if err != nil {
		return err
	}
	defer closeFD(fd)
	var tree int
	switch {
	case !masked:
		tree, err = copyTree(fd, "", unix.MOUNT_ATTR_RDONLY)
	case isFolder(fd):
		tree, err = newTree("tmpfs", []string{"mode=555"}, unix.MOUNT_ATTR_RDONLY)
	default:
		tree, err = copyTree(unix.AT_FDCWD, os.DevNull, unix.MOUNT_ATTR_RDONLY)
	}
	if err != nil {
		return err
	}
	return r.attach(tree, name)
}

func isFolder(fd int) bool {
	var stat unix.Stat_t
	return unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR
}

// closeFD closes a handle through which nothing was written.
func closeFD(fd int) { _ = unix.Close(fd) }
