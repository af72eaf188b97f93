package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"

	"sbx/internal/frame"
	"sbx/sandbox/command"
	"sbx/sandbox/inside"
)

// patience bounds how long init may take over a small request, or overrun a timeout.
const patience = 30 * time.Second

// ErrEnded is why a call fails when the container ends under it.
var ErrEnded = errors.New("the container ended")

// A Container is a running sandbox. Nothing that comes out of it is trusted.
type Container struct {
	Init
	session *yamux.Session
	handler atomic.Pointer[func([]byte) (string, error)]

	socketsMu sync.Mutex
	listeners map[uint16]net.Listener
	serial    uint64 // of the last socket asked for

	closersMu sync.Mutex
	closers   []io.Closer
}

// Start has engine make the container that plan describes.
func Start(ctx context.Context, engine Engine, plan Plan) (*Container, error) {
	program, release, err := ownProgram(cmp.Or(plan.Work, filepath.Dir(plan.Root)))
	if err != nil {
		return nil, fmt.Errorf("find sbx's own program: %w", err)
	}
	defer release()
	spec, err := Describe(plan.withProgram(program))
	if err != nil {
		return nil, err
	}
	first, err := engine.Start(ctx, spec)
	if err != nil {
		return nil, err
	}
	c := &Container{Init: first, listeners: map[uint16]net.Listener{}}
	if c.session, err = yamux.Client(first.Stream(), inside.StreamConfig()); err != nil {
		return nil, errors.Join(err, c.Kill())
	}
	go c.serveCalls()
	go func() {
		<-c.session.CloseChan()
		c.closeAll()
	}()
	return c, nil
}

// CloseAtEnd has closer closed when the container ends, and at the latest when Kill returns.
func (c *Container) CloseAtEnd(closer io.Closer) {
	c.closersMu.Lock()
	defer c.closersMu.Unlock()
	c.closers = append(c.closers, closer)
}

func (c *Container) closeAll() {
	c.closersMu.Lock()
	defer c.closersMu.Unlock()
	for _, closer := range c.closers {
		_ = closer.Close() // whoever used it may have been first
	}
	c.closers = nil
}

// Ended reports whether the container has ended, or at least hung up.
func (c *Container) Ended() bool { return c.session.IsClosed() }

// Kill returns once every process in the container is gone. It is safe to repeat.
func (c *Container) Kill() error {
	if err := c.Handle().Kill(); err != nil {
		return err
	}
	_ = c.Wait() // it was killed
	c.closeAll()
	return nil
}

// Converse has talk speak with one of init's services. The conversation is cut when
// ctx ends. If it fails because the container has ended, the error is ErrEnded.
func (c *Container) Converse(ctx context.Context, service string, talk func(*frame.Conn) error) error {
	err := func() error {
		stream, err := c.session.Open()
		if err != nil {
			return err
		}
		defer stream.Close()
		// Closing alone would leave a read waiting for init to close its side too.
		defer context.AfterFunc(ctx, func() { _ = stream.SetDeadline(time.Unix(1, 0)) })()
		conn, err := frame.Open(stream, service)
		if err != nil {
			return err
		}
		return talk(conn)
	}()
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case c.Ended() || !c.Handle().Alive():
		return c.whyEnded()
	}
	return err
}

func (c *Container) whyEnded() error {
	if err := c.Kill(); err != nil {
		return err
	}
	if c.MemoryKills() > 0 {
		return fmt.Errorf("%w at its memory limit", ErrEnded)
	}
	return fmt.Errorf("%w: %w", ErrEnded, c.Wait())
}

// Within returns a context for work that init must finish in timeout, or zero for no limit.
func Within(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, timeout+patience, errors.New("the container does not answer"))
}

// Run is a command.Runner.
func (c *Container) Run(ctx context.Context, cmd command.Command, streams command.Streams) (exit command.Exit, err error) {
	ctx, cancel := Within(ctx, cmd.Timeout)
	defer cancel()
	memoryLimit := c.WatchMemory()
	err = c.Converse(ctx, command.Service, func(conn *frame.Conn) (err error) {
		exit, err = command.Call(ctx, conn, cmd, streams)
		return err
	})
	exit.MemoryLimit = memoryLimit()
	return exit, err
}

// WatchMemory returns a function that gives the limit of memory if a process has since
// been killed at it, and else zero.
func (c *Container) WatchMemory() func() int64 {
	before := c.MemoryKills()
	return func() int64 {
		if limits, _ := c.Limits(); c.MemoryKills() > before {
			return limits.Memory
		}
		return 0
	}
}

// Sweep ends every process that a finished command left behind.
func (c *Container) Sweep(ctx context.Context) error { return c.ask(ctx, inside.SweepService, nil) }

func (c *Container) ask(ctx context.Context, service string, question any) error {
	ctx, cancel := Within(ctx, time.Second)
	defer cancel()
	return c.Converse(ctx, service, func(conn *frame.Conn) error { return inside.Ask(conn, question) })
}
