package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"sync"
	"time"

	"sbx/internal/frame"
	"sbx/sandbox/command"
)

// Other commands reach a supervisor through a socket in the run's folder, which only
// the person can enter. Each service's first answer is kindHeard.
const (
	controlFile = "control"
	stopService = "stop"

	kindHeard frame.Kind = 255
)

// withSocketPath works round the limit of 108 bytes on a socket's path.
func (r *Run) withSocketPath(use func(address *net.UnixAddr) error) error {
	dir, err := os.Open(r.path())
	if err != nil {
		return err
	}
	defer dir.Close()
	return use(&net.UnixAddr{Net: "unix", Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), controlFile)})
}

func (s *supervisor) listen() error {
	if err := os.Remove(s.path(controlFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var listener *net.UnixListener
	err := s.withSocketPath(func(address *net.UnixAddr) (err error) {
		listener, err = net.ListenUnix("unix", address)
		return err
	})
	if err != nil {
		return fmt.Errorf("listen in %s: %w", s.path(), err)
	}
	listener.SetUnlinkOnClose(false) // its path held only while the folder was open
	s.control = listener
	services := frame.Services{stopService: s.serveStop, steerService: s.serveSteer, portsService: s.servePorts, restoreService: s.serveRestore, command.Service: s.serveGuest}
	go func() {
		for {
			switch conn, err := listener.Accept(); {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil: // as for lack of descriptors, which passes
				time.Sleep(50 * time.Millisecond)
			default:
				go services.Serve(conn)
			}
		}
	}()
	return nil
}

// ask returns once the supervisor has heard. On a timeout the error is os.ErrDeadlineExceeded.
func (r *Run) ask(ctx context.Context, service string, patience time.Duration) (*frame.Conn, error) {
	var socket *net.UnixConn
	err := r.withSocketPath(func(address *net.UnixAddr) (err error) {
		socket, err = net.DialUnix("unix", nil, address)
		return err
	})
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	conn, err := frame.Open(socket, service)
	if err != nil {
		return nil, err
	}
	err = errors.Join(socket.SetDeadline(time.Now().Add(patience)), conn.Receive(kindHeard, new(any)), socket.SetDeadline(time.Time{}))
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// askUnlessFrozen is ask, with no wait for a supervisor that cannot answer.
func (r *Run) askUnlessFrozen(ctx context.Context, service string) (*frame.Conn, error) {
	if r.presence().Last().Supervisor.Frozen() {
		return nil, os.ErrDeadlineExceeded
	}
	return r.ask(ctx, service, 10*time.Second)
}

// serveStop answers once the processes and the traffic are gone.
func (s *supervisor) serveStop(conn *frame.Conn) {
	s.halt(errStopCommand)
	if s.unseal() == nil {
		_ = conn.Send(kindHeard, nil)
	}
}

// serveGuest runs a command for `sbx exec`. One that is not admitted has sent nothing, and can try again.
func (s *supervisor) serveGuest(conn *frame.Conn) {
	if s.ctx.Err() != nil || !s.guests.admit() {
		return
	}
	defer s.guests.leave()
	if conn.Send(kindHeard, nil) != nil {
		return
	}
	// A guest that has stopped reading must not keep the run from ending.
	done := make(chan struct{})
	defer close(done)
	defer context.AfterFunc(s.ctx, func() {
		select {
		case <-done:
		case <-time.After(5 * time.Second):
			_ = conn.Close()
		}
	})()
	command.Serve(s.ctx, conn, func(ctx context.Context, cmd command.Command, streams command.Streams) (command.Exit, error) {
		defer s.turns.take()()
		exit, err := s.runCommand(ctx, cmd, streams)
		if errors.Is(err, errRestoring) {
			_, err = fmt.Fprintf(streams.Err, "sbx: %v\n", errRestoring)
		}
		return exit, err
	})
}

// guests counts the commands that other processes are running through this supervisor.
type guests struct {
	mu      sync.Mutex
	open    bool
	count   int
	changed sync.Cond
}

func (g *guests) welcome() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.open, g.changed.L = true, &g.mu
}

// welcomed reports whether the supervisor has started, and is not leaving.
func (g *guests) welcomed() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.open
}

func (g *guests) admit() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.open {
		g.count++
	}
	return g.open
}

func (g *guests) leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.count--
	g.changed.Broadcast()
}

// dismiss returns once there is no guest, and admits none after that.
func (g *guests) dismiss() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for g.count > 0 {
		g.changed.Wait()
	}
	g.open = false
}

// dismissIfNone is dismiss when that needs no wait, and reports whether it was.
func (g *guests) dismissIfNone() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.open = g.count > 0
	return !g.open
}
