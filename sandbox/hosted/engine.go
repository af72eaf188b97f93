// Package hosted runs the seal in a container of a daemon's, such as Docker or containerd.
//
// No daemon's interface can take a root that sbx owns, or mount by handle, so the daemon makes
// an outer container that holds only the spec's sources and has no network. Its first
// process, the carrier, starts init, which seals itself from the spec as it does natively.
// A keeper on the host talks to the daemon, and outlives the supervisor to remove the container.
package hosted

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"sbx/internal/descriptor"
	"sbx/sandbox"
	"sbx/sandbox/native"
	"sbx/sandbox/native/cgroup"
	"sbx/sandbox/process"
)

// Patience bounds each request to a daemon.
const Patience = time.Minute

// An Engine is a sandbox.Engine.
type Engine struct {
	Name   string // by which the keeper finds the Daemon
	Socket string
	Fix    string // for when nothing answers at Socket
}

// Start implements sandbox.Engine.
func (e Engine) Start(ctx context.Context, spec *specs.Spec) (sandbox.Init, error) {
	rootless, err := e.Reach()
	if err != nil {
		return nil, err
	}
	meeting, err := os.MkdirTemp(filepath.Dir(spec.Root.Path), meetingPrefix)
	if err != nil {
		return nil, err
	}
	c := &container{ended: make(chan struct{})}
	if err := c.start(ctx, e, spec, meeting, rootless); err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return nil, errors.Join(err, os.RemoveAll(meeting))
	}
	return c, nil
}

// Reach connects to the daemon, and reports whether it runs as the person.
func (e Engine) Reach() (rootless bool, err error) {
	conn, err := net.DialTimeout("unix", e.Socket, time.Second)
	if err != nil {
		why, fix := "", e.Fix
		if errors.Is(err, os.ErrPermission) {
			why, fix = ": permission denied", "This account may not use that socket. Join the group that owns it and log in again, or use a rootless daemon."
		}
		return false, &sandbox.UnavailableError{Cause: fmt.Sprintf("the %s engine does not answer at %s%s", e.Name, e.Socket, why), Fix: fix}
	}
	defer conn.Close()
	daemon, err := peerOf(conn.(*net.UnixConn))
	// Its id would not tell: in a user namespace, root's may look like the person's.
	return err == nil && os.Geteuid() != 0 && daemon.Pid > 0 && unix.Kill(int(daemon.Pid), 0) == nil, err
}

func peerOf(conn *net.UnixConn) (peer *unix.Ucred, err error) {
	err = descriptor.Use(conn, func(fd int) (err error) {
		peer, err = unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		return err
	})
	return peer, err
}

// A container is a sandbox.Init.
type container struct {
	native.Channel
	*cgroup.Group
	lifeline *net.UnixConn // the carrier exits when it closes
	carrier  process.ID
	limits   sandbox.Limits
	keeper   keeper
	ended    chan struct{}
	why      error
}

func (c *container) start(ctx context.Context, e Engine, spec *specs.Spec, meeting string, rootless bool) error {
	listener, err := listenIn(filepath.Join(meeting, "place"))
	if err != nil {
		return err
	}
	defer listener.Close()
	outer, err := outerSpec(spec, meeting, rootless)
	if err != nil {
		return fmt.Errorf("describe the container to %s: %w", e.Name, err)
	}
	if err := c.keeper.start(sandbox.ProgramOf(spec), Job{Engine: e, Folder: meeting, Spec: outer, Rootless: rootless}); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, 2*Patience, fmt.Errorf("%s did not start the container in %s", e.Name, 2*Patience))
	defer cancel()
	go func() {
		select {
		case <-c.keeper.ended:
		case <-ctx.Done():
		}
		_ = listener.Close()
	}()
	if err := c.meet(listener, e); err != nil {
		c.hangUp()
		if said := c.keeper.dismiss(); errors.Is(err, net.ErrClosed) && ctx.Err() == nil {
			err = &sandbox.UnavailableError{
				Cause: fmt.Sprintf("%s could not start the container: %s", e.Name, said),
				Fix:   "For the Undoable and Stoppable promises, the daemon must run on this machine, not in a virtual one, and see sbx's program and state folder. Run `sbx doctor` to see which engines work.",
			}
		}
		return errors.Join(context.Cause(ctx), err)
	}
	c.Group = cgroup.Observe(c.carrier.PID, outer.Linux.Resources)
	c.limits = native.InForce(spec, c.Group)
	go c.live()
	defer context.AfterFunc(ctx, func() { _ = c.carrier.Kill() })()
	err = errors.Join(native.SendSpec(c.lifeline, spec), native.SendSpec(c.Conn, spec), c.AwaitSeal())
	if err == nil {
		return nil
	}
	_, explained := errors.AsType[*sandbox.UnavailableError](err)
	if !explained {
		_, _ = c.carrier.Wait(time.Second) // for its last words
	}
	if err := c.carrier.Kill(); err != nil {
		return err
	}
	if why := c.Wait(); !explained {
		err = fmt.Errorf("start the container on %s: %w", e.Name, why)
	}
	return err
}

// listenIn names the socket through a handle, since the folder's path may be too long for an address.
func listenIn(place string) (*net.UnixListener, error) {
	if err := os.Mkdir(place, 0o700); err != nil {
		return nil, err
	}
	dir, err := os.Open(place)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), socketName)})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	return listener, nil
}

// meet takes the carrier's connections, and has the kernel say who made them.
func (c *container) meet(listener *net.UnixListener, e Engine) (err error) {
	for _, end := range []**net.UnixConn{&c.lifeline, &c.Conn, &c.Descriptors} {
		if *end, err = listener.AcceptUnix(); err != nil {
			return err
		}
	}
	carrier, err := peerOf(c.lifeline)
	switch {
	case err != nil:
		return err
	case carrier.Pid == 0:
		return &sandbox.UnavailableError{
			Cause: "the Stoppable promise cannot be kept: the processes of " + e.Name + "'s containers cannot be seen from here",
			Fix:   "Run sbx on the daemon's own machine, outside any container.",
		}
	case int(carrier.Uid) != os.Geteuid():
		return &sandbox.UnavailableError{
			Cause: fmt.Sprintf("the Stoppable and Undoable promises cannot be kept: %s runs the container as user %d, and not as you", e.Name, carrier.Uid),
			Fix:   "Use a daemon that runs as root or as you.",
		}
	}
	c.carrier, err = process.Identify(int(carrier.Pid))
	return err
}

func (c *container) hangUp() {
	for _, conn := range []*net.UnixConn{c.lifeline, c.Conn, c.Descriptors} {
		if conn != nil {
			_ = conn.Close()
		}
	}
}

func (c *container) live() {
	defer close(c.ended)
	var words native.LastWords
	_, _ = io.Copy(&words, c.lifeline)
	c.MemoryKills() // while the group is still there
	c.why = errors.Join(errors.New(cmp.Or(strings.TrimSpace(string(words)), "killed")), c.carrier.Kill())
	c.hangUp()
	c.keeper.dismiss()
}

func (c *container) Handle() process.ID { return c.carrier }

func (c *container) Limits() (sandbox.Limits, string) {
	return c.limits, "The daemon did not set it. A rootless one needs cgroup v2, and systemd's `Delegate=cpu memory pids` for user@.service."
}

func (c *container) Wait() error {
	<-c.ended
	return c.why
}
