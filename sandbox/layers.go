package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"sbx/internal/paths"
	"sbx/sandbox/inside"
)

// maxLayers is the most that a Plan may have: the kernel's limit, less the one of mount points.
const maxLayers = 499

// The options of an overlay mount that name folders. LowerOption is repeated, top layer first.
const (
	LowerOption = "lowerdir+"
	UpperOption = "upperdir"
	WorkOption  = "workdir"
)

func (plan Plan) stubs() string { return filepath.Join(plan.Work, "stubs") }

// rootPath is the folder at which the root is put together.
func (plan Plan) rootPath() string {
	if len(plan.Layers) == 0 {
		return plan.Root
	}
	return filepath.Join(plan.Work, "root")
}

func (plan Plan) overlay() specs.Mount {
	lower := slices.Concat([]string{plan.stubs()}, plan.Layers)
	// Without volatile, the end of a container waits until the whole disk is synced. Snapshots are what lasts.
	options := []string{"userxattr", "volatile", UpperOption + "=" + plan.Upper, WorkOption + "=" + filepath.Join(plan.Work, "work")}
	for _, layer := range slices.Backward(lower) {
		// The kernel refuses a folder twice, and the higher one hides all of the lower.
		if option := LowerOption + "=" + layer; !slices.Contains(options, option) {
			options = append(options, option)
		}
	}
	return specs.Mount{Destination: "/", Type: "overlay", Source: "overlay", Options: options}
}

// prepareLayers makes the overlay's folders, and a layer below all others that holds the
// mount points, so that these are not made in the upper one.
func (plan Plan) prepareLayers(mounts []specs.Mount) error {
	if len(plan.Layers) > maxLayers {
		return fmt.Errorf("the image has %d layers, and the kernel can stack only %d: merge some", len(plan.Layers), maxLayers)
	}
	for _, dir := range []string{plan.Upper, plan.rootPath(), plan.stubs(), filepath.Join(plan.Work, "work")} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	stubs, err := os.OpenRoot(plan.stubs())
	if err != nil {
		return err
	}
	defer stubs.Close()
	ensure := func(name string, create func(name string) error) {
		if _, missing := stubs.Lstat("." + name); errors.Is(missing, fs.ErrNotExist) {
			err = errors.Join(err, stubs.MkdirAll("."+filepath.Dir(name), 0o755), create("."+name))
		}
	}
	for i, m := range mounts {
		if slices.ContainsFunc(mounts[:i], func(earlier specs.Mount) bool { return paths.Within(m.Destination, earlier.Destination) }) {
			continue
		}
		ensure(m.Destination, func(name string) error {
			if info, err := os.Stat(m.Source); m.Type == "bind" && err == nil && !info.IsDir() {
				return stubs.WriteFile(name, nil, 0o644)
			}
			return stubs.Mkdir(name, 0o755)
		})
	}
	for _, program := range programNames {
		ensure(usualPrograms+"/"+program, func(name string) error { return stubs.Symlink(inside.Programs+"/"+program, name) })
	}
	return err
}
