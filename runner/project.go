// Package runner is a run's life: the supervisor that starts its container, drives
// its loop, runs its gates and hands its work back, and what other commands may ask of it.
package runner

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"sbx/egress"
	"sbx/internal/config"
	"sbx/internal/paths"
	"sbx/runner/machine"
)

// Folders are where sbx keeps one person's things. All are absolute, with no links.
type Folders struct{ Home, State, Cache, Config string }

// FindFolders follows the XDG variables.
func FindFolders() (Folders, error) {
	home := os.Getenv("HOME")
	if !filepath.IsAbs(home) {
		return Folders{}, errors.New("HOME is not set to a folder: sbx needs it to know which files are yours")
	}
	base := func(variable, fallback string) string {
		dir := os.Getenv(variable)
		if !filepath.IsAbs(dir) {
			dir = filepath.Join(home, fallback)
		}
		return paths.WithoutLinks(filepath.Join(dir, "sbx"))
	}
	return Folders{
		Home:   paths.WithoutLinks(home),
		State:  base("XDG_STATE_HOME", ".local/state"),
		Cache:  base("XDG_CACHE_HOME", ".cache"),
		Config: base("XDG_CONFIG_HOME", ".config"),
	}, nil
}

func (f Folders) machine() machine.Machine { return machine.Machine(f) }

// prepare makes the state folder, and refuses one on which locks and appends cannot be relied on.
func (f Folders) prepare() error {
	const advice = "set XDG_STATE_HOME to a folder of yours on a local disk"
	var system unix.Statfs_t
	if err := errors.Join(os.MkdirAll(f.State, 0o700), unix.Statfs(f.State, &system)); err != nil {
		return fmt.Errorf("cannot keep state in %s: %s\n%w", f.State, advice, err)
	}
	remote := map[uint32]string{
		unix.NFS_SUPER_MAGIC: "NFS", unix.CIFS_SUPER_MAGIC: "SMB", unix.SMB2_SUPER_MAGIC: "SMB",
		unix.V9FS_MAGIC: "9P", unix.AFS_SUPER_MAGIC: "AFS", unix.AFS_FS_MAGIC: "AFS",
	}
	if name := remote[uint32(system.Type)]; name != "" {
		return fmt.Errorf("the state folder %s is on %s, where the record and the spend ledger would not be safe: %s", f.State, name, advice)
	}
	return nil
}

// A Project is a folder of the person's, and the runs made from it.
type Project struct {
	Folders
	Path string
	key  string
}

// OpenProject names the project in dir. It creates nothing.
func OpenProject(dir string) (*Project, error) {
	p, err := FindProject(dir)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(p.Path); errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir() {
		return nil, fmt.Errorf("%s is not a folder: name the project's folder with -C", p.Path)
	} else if err != nil {
		return nil, err
	}
	return p, nil
}

// FindProject is OpenProject for a folder that may be gone.
func FindProject(dir string) (*Project, error) {
	folders, err := FindFolders()
	if err != nil {
		return nil, err
	}
	path, err := filepath.Abs(dir)
	return folders.project(paths.WithoutLinks(path)), err
}

func (f Folders) project(path string) *Project {
	return &Project{Folders: f, Path: path, key: fmt.Sprintf("%s-%.6x", slug(filepath.Base(path), "project"), sha256.Sum256([]byte(path)))}
}

// checkSealable refuses a folder that would bring the person's own things into the container.
func (p *Project) checkSealable() error {
	const advice = "run sbx in the project's own folder, or name it with -C"
	if paths.Within(p.Home, p.Path) {
		return fmt.Errorf("%s holds your whole home, so it cannot be a project: %s", p.Path, advice)
	}
	for _, own := range []string{p.State, p.Cache, p.Config} {
		if paths.Within(own, p.Path) || paths.Within(p.Path, own) {
			return fmt.Errorf("%s overlaps sbx's own folder %s, so it cannot be a project: %s", p.Path, own, advice)
		}
	}
	if !utf8.ValidString(p.Path + p.State + p.Cache) {
		return fmt.Errorf("the path of the project or of sbx's state is not UTF-8 (%q): rename the folder", p.Path)
	}
	return nil
}

func (p *Project) stateDir(name ...string) string {
	return filepath.Join(p.State, "projects", p.key, filepath.Join(name...))
}

// Sources says where the project's settings are, with file read in place of sbx.toml if it is set.
func (p *Project) Sources(file string) config.Sources {
	return config.Sources{
		Project:   p.Path,
		File:      file,
		Personal:  filepath.Join(p.Config, "config.toml"),
		Approvals: p.stateDir("approvals"),
		CheckRule: egress.CheckRule,
	}
}

// namesIn returns the names from the project's top of those paths that lie in it.
func (p *Project) namesIn(files ...string) (names []string) {
	for _, path := range files {
		if name, inside := strings.CutPrefix(paths.WithoutLinks(path), p.Path+"/"); inside {
			names = append(names, name)
		}
	}
	return names
}
