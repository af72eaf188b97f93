package hosted

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"sbx/sandbox/native"
)

// KeeperName is the program name under which sbx is a keeper.
const KeeperName = "sbx-keeper"

// A Job is one outer container.
type Job struct {
	Engine
	Folder   string // the container's own scratch
	Spec     *specs.Spec
	Rootless bool
}

// ID is a name for the container that no other has.
func (j Job) ID() string {
	return fmt.Sprintf("sbx-%d-%s", os.Getpid(), strings.TrimPrefix(filepath.Base(j.Folder), meetingPrefix))
}

// A Daemon runs job's container until it exits or ctx ends, and removes all that it made for it.
type Daemon func(ctx context.Context, job Job) error

// Keep is main for a keeper. Its job comes on standard input, and ends with it.
func Keep(daemons map[string]Daemon) error {
	var job Job
	if err := json.NewDecoder(os.Stdin).Decode(&job); err != nil {
		return fmt.Errorf("%s is started only by sbx: %w", KeeperName, err)
	}
	defer os.RemoveAll(job.Folder)
	ctx, cancel := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	go func() {
		defer cancel()
		_, _ = io.Copy(io.Discard, os.Stdin)
	}()
	return daemons[job.Name](ctx, job)
}

// Unhurried returns a context for a request that must not be cut short with ctx, lest it leave something behind.
func Unhurried(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), Patience)
}

// A keeper is the supervisor's side of one.
type keeper struct {
	input io.Closer
	words native.LastWords
	ended chan struct{}
}

func (k *keeper) start(program string, job Job) error {
	if err := native.WithholdDescriptors(); err != nil {
		return err
	}
	cmd := &exec.Cmd{Path: program, Args: []string{KeeperName}, Dir: "/", Stderr: &k.words, SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
	input, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	k.input, k.ended = input, make(chan struct{})
	go func() {
		defer close(k.ended)
		_ = json.NewEncoder(input).Encode(job) // if it cannot read this, it has ended
		_ = cmd.Wait()                         // its words say why
	}()
	return nil
}

// dismiss has the container removed, and returns what went wrong with it. A daemon that is slow at that is left to it.
func (k *keeper) dismiss() string {
	_ = k.input.Close()
	select {
	case <-k.ended:
		return strings.TrimSpace(string(k.words))
	case <-time.After(5 * time.Second):
		return "the daemon does not answer"
	}
}
