// Package containerd is the engine for containerd.
package containerd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/mount"
	"github.com/containerd/containerd/v2/defaults"
	"github.com/containerd/containerd/v2/pkg/cio"
	"github.com/containerd/errdefs"
	"github.com/opencontainers/runtime-spec/specs-go"

	"sbx/sandbox/hosted"
)

// Name is the engine's, in settings.
const Name = "containerd"

// namespace keeps sbx's containers apart from those of containerd's other users.
const namespace = "sbx"

// Find returns the daemon that ctr would use.
func Find() (hosted.Engine, error) {
	socket, err := filepath.Abs(strings.TrimPrefix(cmp.Or(os.Getenv("CONTAINERD_ADDRESS"), defaults.DefaultAddress), "unix://"))
	return hosted.Engine{Name: Name, Socket: socket, Fix: "Start containerd, or name its socket in CONTAINERD_ADDRESS."}, err
}

func connect(engine hosted.Engine, namespace string) (*client.Client, error) {
	return client.New(engine.Socket, client.WithDefaultNamespace(namespace), client.WithDefaultRuntime(defaults.DefaultRuntime))
}

// Run is a hosted.Daemon.
func Run(ctx context.Context, job hosted.Job) (err error) {
	daemon, err := connect(job.Engine, namespace)
	if err != nil {
		return err
	}
	defer daemon.Close()
	starting, cancel := hosted.Unhurried(ctx)
	defer cancel()
	removeStale(starting, daemon)
	container, err := daemon.NewContainer(starting, job.ID(), client.WithSpec(complete(job)))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, remove(ctx, container)) }()
	task, err := container.NewTask(starting, cio.NullIO, client.WithRootFS([]mount.Mount{{Type: "tmpfs", Source: "tmpfs", Options: []string{"mode=755"}}}))
	if err != nil {
		return err
	}
	exited, err := task.Wait(ctx)
	if err != nil {
		return err
	}
	if err := task.Start(starting); err != nil {
		return err
	}
	exit := <-exited
	return cmp.Or(exit.Error(), fmt.Errorf("it exited with status %d", exit.ExitCode()))
}

// complete adds to job's spec what Docker would add by itself.
func complete(job hosted.Job) *specs.Spec {
	spec := job.Spec
	spec.Mounts = append([]specs.Mount{
		{Destination: "/proc", Type: "proc", Source: "proc", Options: []string{"nosuid", "nodev", "noexec"}},
		{Destination: "/dev", Type: "tmpfs", Source: "tmpfs", Options: []string{"nosuid", "mode=755", "size=64k"}},
	}, spec.Mounts...)
	if job.Rootless {
		spec.Linux.Resources = nil
	} else {
		spec.Linux.CgroupsPath = job.ID()
	}
	return spec
}

func remove(ctx context.Context, container client.Container) error {
	ctx, cancel := hosted.Unhurried(ctx)
	defer cancel()
	task, err := container.Task(ctx, nil)
	if err == nil {
		_, err = task.Delete(ctx, client.WithProcessKill)
	}
	if errdefs.IsNotFound(err) {
		err = nil
	}
	return errors.Join(err, container.Delete(ctx))
}

// removeStale removes what killed keepers left ended or never started. What it fails at, the next start tries.
func removeStale(ctx context.Context, daemon *client.Client) {
	containers, _ := daemon.Containers(ctx)
	for _, container := range containers {
		if isStale(ctx, container) {
			_ = remove(ctx, container)
		}
	}
}

func isStale(ctx context.Context, container client.Container) bool {
	task, err := container.Task(ctx, nil)
	if err == nil {
		status, err := task.Status(ctx)
		if err != nil || status.Status != client.Created {
			return err == nil && status.Status == client.Stopped
		}
	} else if !errdefs.IsNotFound(err) {
		return false
	}
	info, err := container.Info(ctx)
	return err == nil && time.Since(info.CreatedAt) >= hosted.Patience // else it may be starting
}
