package native

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"sbx/sandbox"
)

// mountOverlay mounts m at target. The kernel takes one page of options, in which commas
// and colons have a meaning, so each folder is named by a link with a number for a name.
func mountOverlay(m specs.Mount, target string) error {
	links, err := newTree("tmpfs", nil, 0)
	if err != nil {
		return err
	}
	// It stays open, because letting go of a mount waits for an RCU grace period.
	if err := unix.Fchdir(links); err != nil {
		return err
	}
	var options, lower []string
	var work string
	for i, option := range m.Options {
		key, folder, named := strings.Cut(option, "=")
		if !named {
			options = append(options, option)
			continue
		}
		link := strconv.Itoa(i)
		if err := unix.Symlinkat(folder, links, link); err != nil {
			return err
		}
		if key == sandbox.LowerOption {
			lower = append(lower, link)
			continue
		}
		if options = append(options, key+"="+link); key == sandbox.WorkOption {
			work = filepath.Join(folder, "work")
		}
	}
	// A volatile mount leaves a mark here, with which the kernel refuses the next, in
	// folders of mode 000, which the person could not remove.
	unmark := func() error { return os.RemoveAll(filepath.Join(work, "incompat")) }
	if err := unmark(); err != nil {
		return err
	}
	options = append(options, "lowerdir="+strings.Join(lower, ":"))
	if err := unix.Mount(m.Source, target, m.Type, unix.MS_NOSUID|unix.MS_NODEV, strings.Join(options, ",")); err != nil {
		return err
	}
	return errors.Join(os.Chmod(work, 0o700), unmark())
}
