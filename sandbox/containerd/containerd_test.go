package containerd

import (
	"context"
	"testing"
	"time"

	"github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/containerd/v2/pkg/cio"
	"github.com/containerd/errdefs"
)

type fakeContainer struct {
	client.Container
	age    time.Duration
	status client.ProcessStatus
	err    error
}

func (c fakeContainer) Task(context.Context, cio.Attach) (client.Task, error) {
	return fakeTask{status: c.status}, c.err
}

func (c fakeContainer) Info(context.Context, ...client.InfoOpts) (containers.Container, error) {
	return containers.Container{CreatedAt: time.Now().Add(-c.age)}, nil
}

type fakeTask struct {
	client.Task
	status client.ProcessStatus
}

func (t fakeTask) Status(context.Context) (client.Status, error) {
	return client.Status{Status: t.status}, nil
}

func TestOnlyAContainerThatEndedOrNeverStartedIsStale(t *testing.T) {
	for container, want := range map[fakeContainer]bool{
		{status: client.Stopped}:                      true,
		{status: client.Running, age: time.Hour}:      false,
		{status: client.Created}:                      false,
		{status: client.Created, age: time.Hour}:      true,
		{err: errdefs.ErrNotFound}:                    false,
		{err: errdefs.ErrNotFound, age: time.Hour}:    true,
		{err: errdefs.ErrUnavailable, age: time.Hour}: false,
	} {
		if isStale(t.Context(), container) != want {
			t.Errorf("task %q, error %v, age %v: want %v", container.status, container.err, container.age, want)
		}
	}
}
