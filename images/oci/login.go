package oci

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	docker "github.com/docker/cli/cli/config"

	"sbx/internal/config"
)

// A Login is the person's, for one registry. With no User, its Secret is a refresh token.
type Login struct{ User, Secret string }

// FindLogin returns what `docker login` or `podman login` saved for host, or the zero Login.
// It passes over a file in the project, which could name a program to run.
func FindLogin(host, home, project string) (Login, error) {
	names := []string{host}
	if host == Hub {
		names = []string{"https://index." + Hub + "/v1/", Hub}
	}
	for _, path := range []string{
		filepath.Join(cmp.Or(os.Getenv("DOCKER_CONFIG"), home+"/.docker"), "config.json"),
		os.Getenv("REGISTRY_AUTH_FILE"),
		filepath.Join(os.Getenv("XDG_RUNTIME_DIR"), "containers/auth.json"),
		filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), home+"/.config"), "containers/auth.json"),
	} {
		if !filepath.IsAbs(path) || config.InProject(project, path) {
			continue
		}
		text, err := config.ReadText(path, maxDocument)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return Login{}, err
		}
		saved, err := docker.LoadFromReader(strings.NewReader(text))
		if err != nil {
			return Login{}, fmt.Errorf("%s is not valid: repair it, or remove it and log in again", path)
		}
		for _, name := range names {
			found, err := saved.GetAuthConfig(name)
			if err != nil {
				return Login{}, fmt.Errorf("ask the credential helper that %s names: %w", path, err)
			}
			if found.IdentityToken != "" {
				return Login{Secret: found.IdentityToken}, nil
			} else if found.Password != "" {
				return Login{found.Username, found.Password}, nil
			}
		}
	}
	return Login{}, nil
}
