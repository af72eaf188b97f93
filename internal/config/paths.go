package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"sbx/internal/paths"
)

// InProject reports whether an absolute path is the project's folder or leads through it.
func InProject(project, path string) bool {
	_, inside := nameInProject(project, path+"/.")
	return inside
}

// nameInProject follows the absolute path until it enters the project, and
// returns the rest. From there on, whoever wrote the project decides where it leads.
func nameInProject(project, path string) (name string, inside bool) {
	for hop := range paths.Hops(path) {
		if rest := filepath.Join(hop.Rest...); hop.From == project && filepath.IsLocal(rest) {
			return rest, true
		}
		if below, inside := strings.CutPrefix(hop.To, project+"/"); inside {
			return filepath.Join(below, filepath.Join(hop.Rest[1:]...)), true
		}
	}
	return "", false
}

// refuseLinks fails if any part of name is a link. Even one that stays in the
// project could lead to a hidden file.
func refuseLinks(project, name string) error {
	for ; name != "."; name = filepath.Dir(name) {
		path := filepath.Join(project, name)
		if info, err := os.Lstat(path); err == nil && info.Mode()&fs.ModeSymlink != 0 {
			return fmt.Errorf("%s is a link, and a link in the project can be pointed at any of your files: "+
				"put the file itself there, or name it by its real path", path)
		}
	}
	return nil
}

// ReadBelow reads a text file of at most 256 KiB in dir, through no link.
func ReadBelow(dir, name string) (string, error) {
	if err := refuseLinks(dir, name); err != nil {
		return "", err
	}
	// The root keeps a link made since the check from leading outside.
	root, err := os.OpenRoot(dir)
	if err != nil {
		return "", err
	}
	defer root.Close()
	file, err := root.OpenFile(name, readFlags, 0)
	if err != nil {
		return "", fmt.Errorf("in %s: %w", dir, err)
	}
	return readAndClose(file, maxFile)
}

// A namedPath is a file that a setting names.
type namedPath struct {
	value
	path     string
	mayLapse bool // it need not exist until it is used
}

// absolute reads path from the folder base, or after ~/ from the home.
func absolute(base, path string) (string, error) {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", errors.New("~ has no meaning while HOME is not set: write the whole path")
		}
		base, path = home, rest
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(base, path)
	}
	return filepath.Abs(path)
}

// resolve makes a path of the settings absolute, and notes it for checkPaths.
func (v value) resolve(path string, mayLapse bool) string {
	if path == "" {
		return ""
	}
	path, err := absolute(filepath.Dir(v.file.path), path)
	v.check(err)
	v.file.paths = append(v.file.paths, namedPath{v, path, mayLapse})
	return path
}

// checkPaths looks at the files that f names. Only a trusted file may cause that.
func (f *file) checkPaths() error {
	for _, named := range f.paths {
		if name, inside := nameInProject(f.sources.Project, named.path); inside {
			named.check(refuseLinks(f.sources.Project, name))
		}
		switch info, err := os.Stat(named.path); {
		case named.mayLapse:
		case errors.Is(err, fs.ErrNotExist):
			named.fail("%s does not exist: give a path from the folder of this file, or a whole one", named.path)
		case err != nil:
			named.check(err)
		case !info.Mode().IsRegular():
			named.fail("%s is a folder, pipe or device: name an ordinary file", named.path)
		}
	}
	return f.err
}
