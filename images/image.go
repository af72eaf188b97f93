// Package images makes the root file system that a container starts from.
package images

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"sbx/sandbox"
)

// CAPath is where programs inside find the certificates to trust.
const CAPath = "/etc/ssl/certs/ca-certificates.crt"

// An Image is a root file system: a skeleton of small files and links, and the mounts that fill it.
type Image struct {
	Files  map[string]string
	Links  map[string]string
	Mounts []sandbox.Mount
	Masked []string // files within the mounts that must look empty
	Env    []string
}

// Lay makes the image's skeleton below dir, which no container may be using, and
// returns the root. Programs inside trust only ca, which is PEM.
func (image *Image) Lay(dir string, ca []byte) (string, error) {
	// A skeleton is named after its content, so that an unchanged one is used again.
	root := filepath.Join(dir, fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, image.Files, image.Links, image.Mounts))))
	if _, err := os.Stat(root); err != nil {
		unfinished := filepath.Join(dir, "new")
		if err := errors.Join(os.RemoveAll(dir), image.build(unfinished)); err != nil {
			return "", err
		}
		if err := os.Rename(unfinished, root); err != nil {
			return "", err
		}
	}
	// Removing it first spares the flush that ext4 makes when a file is overwritten.
	_ = os.Remove(root + CAPath)
	return root, os.WriteFile(root+CAPath, ca, 0o644)
}

func (image *Image) build(dir string) error {
	if err := os.MkdirAll(filepath.Dir(dir+CAPath), 0o755); err != nil {
		return err
	}
	// The links name paths that also exist on the host, so none may be followed.
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for name, content := range image.Files {
		err = errors.Join(err, root.MkdirAll("."+filepath.Dir(name), 0o755), root.WriteFile("."+name, []byte(content), 0o644))
	}
	for name, target := range image.Links {
		err = errors.Join(err, root.MkdirAll("."+filepath.Dir(name), 0o755), root.Symlink(target, "."+name))
	}
	return err
}
