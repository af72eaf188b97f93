package sandbox

import (
	"context"
	"io"
	"os"

	"github.com/opencontainers/runtime-spec/specs-go"

	"sbx/sandbox/process"
)

// An Engine starts init from a spec. Commands, terminals and signals go through init.
type Engine interface {
	// Start returns once init is sealed. Init must not outlive the calling process.
	Start(ctx context.Context, spec *specs.Spec) (Init, error)
}

// An Init is the first process of a started container.
type Init interface {
	// Stream is the conversation with init, which exits when it closes.
	Stream() io.ReadWriteCloser
	// Redirects returns nil if the kernel redirects connections to ProxyPort, and else why not.
	Redirects() error
	// Flaw says what ordinary programs will find broken in the container's kernel, if anything.
	Flaw() string
	// Handle lets any process of the person's end the container.
	Handle() process.ID
	// Limits returns those of the spec's limits that are really in force, and how to get the rest.
	Limits() (inForce Limits, fix string)
	// MemoryKills counts the processes killed so far at the limit of memory.
	MemoryKills() uint64
	// Wait returns once every process in the container is gone, with why init ended.
	Wait() error
}

// A Handover is an Init whose descriptors can cross to the supervisor. Any other relays its sockets over the stream.
type Handover interface {
	// Socket takes over the socket that init has just reported open for that serial.
	Socket(serial uint64) (*os.File, error)
}

// An UnavailableError means that this machine cannot make the container.
type UnavailableError struct {
	Cause string
	Fix   string // the narrowest change that would help
}

func (e *UnavailableError) Error() string { return e.Cause + "\n" + e.Fix }
