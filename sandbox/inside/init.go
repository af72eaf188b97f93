// Package inside is the container's first process, once an engine has sealed it.
// It starts commands, reaps what they leave, and opens sockets for the supervisor.
package inside

import (
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/hashicorp/yamux"

	"sbx/internal/frame"
	"sbx/internal/idle"
	"sbx/sandbox/command"
)

// Init's own services, beside command.Service. Both are called with Ask.
const (
	SocketService = "socket"
	SweepService  = "sweep"
)

// A Link is what the engine gives init.
type Link struct {
	Stream       io.ReadWriteCloser
	HandOver     func(socket syscall.Conn, serial uint64) error // passes a socket to the supervisor, where one can cross
	Env          []string                                       // of commands
	ProcessLimit uint64                                         // zero for none
	Identity     syscall.SysProcAttr                            // what a command needs to get the agent's id, if init has another
	// TagLimit is a resource limit that the kernel keeps but does not use. It marks each command's
	// descendants: unlike a session or a variable, a daemon does not shed it.
	TagLimit int
}

// StreamConfig is how both ends divide the stream into conversations.
func StreamConfig() *yamux.Config {
	config := yamux.DefaultConfig()
	config.LogOutput = io.Discard
	config.AcceptBacklog = 64
	// Either side may be suspended for any length of time, and is not dead for that.
	config.EnableKeepAlive = false
	config.StreamOpenTimeout = 0
	config.ConnectionWriteTimeout = 1000 * 24 * time.Hour
	return config
}

// Serve runs init until the stream closes. It must be called on the thread that the
// engine sealed, because commands inherit from that thread. Beside its own services
// it offers those that more returns.
func Serve(link Link, more func(command.Runner) frame.Services) error {
	for _, variable := range link.Env {
		name, value, _ := strings.Cut(variable, "=")
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	session, err := yamux.Server(link.Stream, StreamConfig())
	if err != nil {
		return err
	}
	callers, err := net.Listen("unix", callSocket)
	if err != nil {
		return err
	}
	go passCalls(callers, session)
	family := newFamily(link)
	services := frame.Services{
		command.Service: func(conn *frame.Conn) { command.Serve(context.Background(), conn, family.run) },
		SocketService:   answer(link.handOver),
		RelayService:    new(relay).serve,
		SweepService:    answer(func(struct{}) error { family.sweep(); return nil }),
	}
	maps.Copy(services, more(family.run))
	go func() {
		for {
			stream, err := session.Accept()
			if err != nil {
				return
			}
			go services.Serve(stream)
		}
	}()
	go idle.GiveBackMemory(context.Background(), func() {})
	family.tend(session.CloseChan())
	return nil
}

const (
	kindQuestion frame.Kind = iota + 1
	kindProblem             // empty on success
)

// Ask puts one question to a service that only succeeds or fails.
func Ask(conn *frame.Conn, question any) error {
	if err := conn.Send(kindQuestion, question); err != nil {
		return err
	}
	var problem string
	if err := conn.Receive(kindProblem, &problem); err != nil || problem == "" {
		return err
	}
	return errors.New(problem)
}

func answer[Question any](do func(Question) error) func(*frame.Conn) {
	return func(conn *frame.Conn) {
		var question Question
		if conn.Receive(kindQuestion, &question) != nil {
			return
		}
		problem := ""
		if err := do(question); err != nil {
			problem = err.Error()
		}
		_ = conn.Send(kindProblem, problem)
	}
}
