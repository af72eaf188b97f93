// Package docker is the engine for Docker, rootless Docker and Podman's socket.
package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/client"
	"github.com/opencontainers/runtime-spec/specs-go"

	"sbx/sandbox"
	"sbx/sandbox/hosted"
)

func connect(engine hosted.Engine) (*client.Client, error) {
	return client.NewClientWithOpts(client.WithHost("unix://"+engine.Socket), client.WithAPIVersionNegotiation())
}

// Run is a hosted.Daemon.
func Run(ctx context.Context, job hosted.Job) (err error) {
	daemon, err := connect(job.Engine)
	if err != nil {
		return err
	}
	defer daemon.Close()
	starting, cancel := hosted.Unhurried(ctx)
	defer cancel()
	version, err := daemon.ServerVersion(starting)
	if err != nil {
		return err
	}
	podman := len(version.Components) > 0 && strings.HasPrefix(version.Components[0].Name, "Podman")
	config, host, err := translate(job, podman)
	if err != nil {
		return err
	}
	defer func() {
		err = errors.Join(err, remove(ctx, func(ctx context.Context) error {
			if err := daemon.ContainerRemove(ctx, job.ID(), container.RemoveOptions{Force: true}); err != nil && !errdefs.IsNotFound(err) || config.Image == "" {
				return err
			}
			_, err := daemon.ImageRemove(ctx, config.Image, image.RemoveOptions{Force: true})
			return err
		}))
	}()
	if _, err := daemon.ContainerCreate(starting, config, host, nil, nil, job.ID()); err != nil { // not every daemon does without an image
		config.Image = "localhost/" + job.ID()
		if err := importEmpty(starting, daemon, job, config.Image, podman); err != nil {
			return err
		}
		if _, err := daemon.ContainerCreate(starting, config, host, nil, nil, job.ID()); err != nil {
			return err
		}
	}
	if err := daemon.ContainerStart(starting, job.ID(), container.StartOptions{}); err != nil {
		return err
	}
	exited, failed := daemon.ContainerWait(ctx, job.ID(), container.WaitConditionNotRunning)
	select {
	case exit := <-exited:
		return fmt.Errorf("it exited with status %d", exit.StatusCode)
	case err := <-failed:
		return err
	}
}

func translate(job hosted.Job, podman bool) (*container.Config, *container.HostConfig, error) {
	spec := job.Spec
	filter, err := json.Marshal(spec.Linux.Seccomp)
	if err != nil {
		return nil, nil, err
	}
	host := &container.HostConfig{
		AutoRemove: true, // even if the keeper is killed
		Init:       new(false), NetworkMode: "none", IpcMode: "private", ReadonlyRootfs: spec.Root.Readonly,
		LogConfig: container.LogConfig{Type: "none"},
		CapDrop:   []string{"ALL"}, CapAdd: spec.Process.Capabilities.Bounding,
		MaskedPaths: []string{}, ReadonlyPaths: []string{},
		// The daemons' AppArmor and SELinux policies forbid the mounts by which init seals itself.
		SecurityOpt: []string{"no-new-privileges", "apparmor=unconfined", "label=disable"},
	}
	if podman {
		file := filepath.Join(job.Folder, "seccomp.json")
		err, filter = os.WriteFile(file, filter, 0o600), []byte(file)
		host.SecurityOpt = append(host.SecurityOpt, "unmask=ALL")
	}
	host.SecurityOpt = append(host.SecurityOpt, "seccomp="+string(filter))
	host.UsernsMode = "host" // a daemon that remaps ids would make files that are not the person's
	for _, m := range spec.Mounts {
		err = errors.Join(err, addMount(host, m, podman))
	}
	limits := sandbox.LimitsOf(spec)
	host.Memory, host.MemorySwap, host.PidsLimit = limits.Memory, limits.Memory, &limits.Processes
	if cpu := spec.Linux.Resources.CPU; cpu != nil {
		host.CPUQuota, host.CPUPeriod = *cpu.Quota, int64(*cpu.Period)
	}
	return &container.Config{
		Hostname: spec.Hostname, Entrypoint: spec.Process.Args, Env: spec.Process.Env, WorkingDir: spec.Process.Cwd,
		User: fmt.Sprintf("%d:%d", spec.Process.User.UID, spec.Process.User.GID), Labels: map[string]string{"sbx": "container"},
	}, host, err
}

// addMount picks a form in which m's path stays a path. Podman joins a Mount's fields with commas, and parses them again.
func addMount(host *container.HostConfig, m specs.Mount, podman bool) error {
	readOnly := slices.Contains(m.Options, "ro")
	switch {
	case !podman || !strings.ContainsAny(m.Source, ",\"\r\n"):
		host.Mounts = append(host.Mounts, mount.Mount{Type: mount.TypeBind, Source: m.Source, Target: m.Destination, ReadOnly: readOnly})
	case !strings.Contains(m.Source, ":"):
		host.Binds = append(host.Binds, m.Source+":"+m.Destination+":"+strings.Join(m.Options, ","))
	default:
		return fmt.Errorf("a path for Podman cannot have both a colon and a comma or quote: rename %q", m.Source)
	}
	return nil
}

func importEmpty(ctx context.Context, daemon *client.Client, job hosted.Job, name string, podman bool) error {
	// Its one file makes the layer its own: Podman removes a shared one from under another import.
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	if err := errors.Join(archive.WriteHeader(&tar.Header{Name: job.ID()}), archive.Close()); err != nil {
		return err
	}
	source := image.ImportSource{Source: &layer, SourceName: "-"}
	// Podman never removes its copy of a layer that it is sent. It cuts a path at a colon.
	if podman && !strings.Contains(job.Folder, ":") {
		source = image.ImportSource{SourceName: filepath.Join(job.Folder, "layer.tar")}
		if err := os.WriteFile(source.SourceName, layer.Bytes(), 0o600); err != nil {
			return err
		}
	}
	progress, err := daemon.ImageImport(ctx, source, name, image.ImportOptions{})
	if err != nil {
		return err
	}
	defer progress.Close()
	_, err = io.Copy(io.Discard, progress)
	return err
}

// remove repeats try until its object is gone, since a daemon refuses while it is removing that itself.
func remove(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := hosted.Unhurried(ctx)
	defer cancel()
	for ; ; time.Sleep(10 * time.Millisecond) {
		switch err := try(ctx); {
		case err == nil || errdefs.IsNotFound(err):
			return nil
		case ctx.Err() != nil || client.IsErrConnectionFailed(err):
			return err
		}
	}
}
