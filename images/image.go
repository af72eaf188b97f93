// Package images makes the root file system that a container starts from.
package images

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"sbx/internal/paths"
	"sbx/sandbox"
)

// CAPath is where programs inside find the certificates to trust.
const CAPath = "/etc/ssl/certs/ca-certificates.crt"

// An Image is a root file system: a skeleton of small files and links, and the mounts that fill it.
type Image struct {
	Files  map[string]string
	Links  map[string]string
	Mounts []sandbox.Mount
	Masked []string // files and folders within the mounts that must look empty
	Env    []string
	// StandIns are the texts that take the place of files within the mounts, whose readers refuse an empty one.
	StandIns map[string]string
}

// Lay makes the image's skeleton below dir, which no container may be using, and returns the root
// and all the mounts. The files in fresh, by path, may differ at each start.
func (image *Image) Lay(dir string, fresh map[string]string) (root string, mounts []sandbox.Mount, _ error) {
	// A skeleton is named after its content, so that an unchanged one is used again.
	name := sha256.Sum256(fmt.Append(nil, image.Files, image.Links, image.Mounts, image.StandIns, slices.Sorted(maps.Keys(fresh))))
	root, standIns := filepath.Join(dir, fmt.Sprintf("%.8x", name)), filepath.Join(dir, "stand-ins")
	if _, err := os.Stat(root); err != nil {
		unfinished := filepath.Join(dir, "new")
		err := errors.Join(os.RemoveAll(dir), os.MkdirAll(unfinished, 0o755), fill(unfinished, image.Files, image.Links),
			os.Mkdir(standIns, 0o755), fill(standIns, image.StandIns, nil))
		if err != nil {
			return "", nil, err
		}
		if err := os.Rename(unfinished, root); err != nil {
			return "", nil, err
		}
	}
	mounts = slices.Clone(image.Mounts)
	for _, path := range slices.Sorted(maps.Keys(image.StandIns)) {
		if image.shows(path) {
			mounts = append(mounts, sandbox.Mount{Source: standIns + path, Target: path})
		}
	}
	return root, mounts, fill(root, fresh, nil)
}

func (image *Image) shows(path string) bool {
	return slices.ContainsFunc(image.Mounts, func(m sandbox.Mount) bool { return paths.Within(path, m.Target) })
}

func fill(dir string, files, links map[string]string) error {
	// The links name paths that also exist on the host, so none may be followed.
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for name, content := range files {
		if old, err := root.ReadFile("." + name); err == nil && string(old) == content {
			continue
		}
		// Removing it first spares the flush that ext4 makes when a file is overwritten.
		if root.Remove("."+name) != nil {
			err = errors.Join(err, root.MkdirAll("."+filepath.Dir(name), 0o755))
		}
		err = errors.Join(err, root.WriteFile("."+name, []byte(content), 0o644))
	}
	for name, target := range links {
		err = errors.Join(err, root.MkdirAll("."+filepath.Dir(name), 0o755), root.Symlink(target, "."+name))
	}
	return err
}

// otherBundles are where other distributions keep what is at CAPath.
var otherBundles = []string{"/etc/ssl/cert.pem", "/etc/ssl/ca-bundle.pem", "/etc/pki/tls/cert.pem", "/etc/pki/tls/certs/ca-bundle.crt"}

// gitIdentity lets the agent commit.
const gitIdentity = "[user]\n\tname = sbx agent\n\temail = agent@sbx.invalid\n"

func networkFiles() map[string]string {
	return map[string]string{
		"/etc/hostname":    sandbox.Hostname + "\n",
		"/etc/hosts":       "127.0.0.1 localhost " + sandbox.Hostname + "\n::1 localhost\n",
		"/etc/resolv.conf": "nameserver " + sandbox.NameServer.String() + "\n",
	}
}
