package docker

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/docker/docker/client"

	"sbx/internal/config"
	"sbx/sandbox"
	"sbx/sandbox/hosted"
)

// Name is the engine's, in settings.
const Name = "docker"

// Find returns the daemon that the docker command would use.
func Find() (hosted.Engine, error) {
	host, err := chosenHost()
	if err != nil {
		return hosted.Engine{}, &sandbox.UnavailableError{Cause: err.Error(), Fix: "Check `docker context ls`, or set DOCKER_HOST to the daemon's socket."}
	}
	scheme, socket, _ := strings.Cut(host, "://") // no message repeats the rest, which may hold a password
	if socket == "" {
		return hosted.Engine{}, &sandbox.UnavailableError{
			Cause: "the address of the Docker daemon, in DOCKER_HOST or the current context, does not have the form unix:///PATH",
			Fix:   "Set DOCKER_HOST to a socket on this machine, such as " + client.DefaultDockerHost + ".",
		}
	}
	if scheme != "unix" {
		return hosted.Engine{}, &sandbox.UnavailableError{
			Cause: fmt.Sprintf("the Undoable and Stoppable promises cannot be kept with a Docker daemon that is reached by %q: sbx must share its files and see its processes", scheme),
			Fix:   "Set DOCKER_HOST to a socket on this machine, such as " + client.DefaultDockerHost + ", or run sbx on the daemon's machine.",
		}
	}
	if socket, err = filepath.Abs(socket); err != nil {
		return hosted.Engine{}, err
	}
	return hosted.Engine{
		Name: Name, Socket: socket,
		Fix: "Start Docker, or name its socket in DOCKER_HOST. For Podman, run `systemctl --user start podman.socket`, and set DOCKER_HOST=unix://$XDG_RUNTIME_DIR/podman/podman.sock.",
	}, nil
}

func chosenHost() (string, error) {
	if host := strings.TrimSpace(os.Getenv(client.EnvOverrideHost)); host != "" {
		return host, nil
	}
	dir := cmp.Or(os.Getenv("DOCKER_CONFIG"), filepath.Join(os.Getenv("HOME"), ".docker"))
	settings := struct{ CurrentContext string }{os.Getenv("DOCKER_CONTEXT")}
	if settings.CurrentContext == "" {
		if err := readJSON(filepath.Join(dir, "config.json"), &settings); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
	}
	name := cmp.Or(settings.CurrentContext, "default")
	if name == "default" {
		return client.DefaultDockerHost, nil
	}
	var context struct {
		Endpoints struct{ Docker struct{ Host string } }
	}
	if err := readJSON(fmt.Sprintf("%s/contexts/meta/%x/meta.json", dir, sha256.Sum256([]byte(name))), &context); err != nil {
		return "", fmt.Errorf("find the Docker context %q: %w", name, err)
	}
	return context.Endpoints.Docker.Host, nil
}

func readJSON(path string, value any) error {
	text, err := config.ReadText(path, 16<<20)
	if err != nil || strings.TrimSpace(text) == "" {
		return err
	}
	if err := json.Unmarshal([]byte(text), value); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}
