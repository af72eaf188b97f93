package config

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"
	"strings"
)

// HostImage is the machine's own programs. The empty setting means it too.
const HostImage = "host"

// ImageSettings are what an image says of its package sources.
type ImageSettings interface {
	Variables() []string
	Glob(pattern string) ([]string, error)
	Text(name string) (string, error)
}

// ImagePath returns the path that the setting image names, if it is not a reference or HostImage.
// Its form alone decides, so that no file in a project can stand in for a registry's image.
func ImagePath(text string) (path string, isPath bool) {
	for _, transport := range []string{"oci:", "oci-archive:", "docker-archive:"} {
		if path, isPath = strings.CutPrefix(text, transport); isPath {
			return path, true
		}
	}
	file, _, _ := strings.Cut(text, ":")
	name := filepath.Base(file)
	return text, strings.HasPrefix(text, ".") || strings.HasPrefix(text, "/") || strings.HasPrefix(text, "~/") ||
		strings.Contains(name, "Dockerfile") || strings.Contains(name, "Containerfile") ||
		slices.ContainsFunc([]string{".dockerfile", ".json", ".tar", ".tar.gz", ".tgz", ".tar.zst", ".tar.xz"}, func(end string) bool { return strings.HasSuffix(name, end) })
}

// ParseImage reads the flag --image. A path comes back absolute.
func ParseImage(text string) (string, error) {
	path, isPath := ImagePath(strings.TrimSpace(text))
	if path == "" {
		return "", errors.New("name an image, a Dockerfile or a devcontainer.json, or write host")
	} else if isPath {
		return absolute(".", path)
	}
	return path, nil
}

func (v value) image() string {
	path, isPath := ImagePath(v.text())
	if path == "" {
		v.fail(`name an image such as "debian:12", a Dockerfile or a devcontainer.json, or write "host"`)
	} else if isPath {
		return v.resolve(path, true)
	}
	return path
}

// IsPackage reports whether a package manager would take name for a package to install, and for nothing else.
func IsPackage(name string) bool {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	return name != "" && len(name) < 200 && strings.Contains(plain, name[:1]) && strings.Trim(name, plain+"+-._:=~") == "" &&
		!strings.HasSuffix(name, "-") && !slices.Contains([]string{".deb", ".apk", ".rpm"}, filepath.Ext(name))
}

func (v value) packageName() string {
	name := v.text()
	if !IsPackage(name) {
		v.fail(`%q is not the name of one package: write a list such as ["git", "postgresql"]`, name)
	}
	return name
}

// narrowImage keeps the image as it was approved until an edit is, since another would lose what is installed.
func (c *Config) narrowImage(f *file, key string, onceApproved bool) (changed, whole bool) {
	if key == "packages" {
		packages := slices.Clone(c.Packages)
		if changed = add(&packages, f.Packages); onceApproved {
			c.Packages = packages
		}
	} else if changed = cmp.Or(c.Image, HostImage) != f.Image; onceApproved {
		c.Image = f.Image
	}
	return changed && onceApproved, !changed
}
