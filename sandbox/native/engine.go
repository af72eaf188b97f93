// Package native is the default engine: sbx runs itself again in new namespaces,
// seals them, and stays there as init. It needs no daemon, helper or subordinate ids.
package native

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"sbx/internal/frame"
	"sbx/sandbox"
	"sbx/sandbox/native/cgroup"
	"sbx/sandbox/process"
)

// The first two frames on init's stream.
const (
	kindSpec   frame.Kind = iota + 1
	kindSealed            // an outcome
)

// An outcome is how sealing went. Its fields are nil when all went well.
type outcome struct {
	Unsealed     *failure
	Unredirected *failure
}

// Engine is a sandbox.Engine.
type Engine struct{}

// Start implements sandbox.Engine.
func (Engine) Start(ctx context.Context, spec *specs.Spec) (sandbox.Init, error) {
	p := &initProcess{ended: make(chan struct{})}
	if err := p.spawn(spec); err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = p.id.Kill() })()
	if err := p.seal(spec); err != nil {
		killed := p.id.Kill()
		if _, explained := errors.AsType[*sandbox.UnavailableError](err); !explained && killed == nil {
			err = fmt.Errorf("start the container: %w (%w)", err, p.Wait())
		}
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return nil, errors.Join(err, killed)
	}
	return p, nil
}

// An initProcess is a sandbox.Init.
type initProcess struct {
	*cgroup.Group
	id          process.ID
	stream      *net.UnixConn
	descriptors *net.UnixConn
	limits      sandbox.Limits
	outcome     outcome
	lastWords   lastWords
	ended       chan struct{}
	why         error
}

func (p *initProcess) spawn(spec *specs.Spec) error {
	// Descriptors that the person's shell left open must not be inherited.
	if err := unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return diagnose(failed("close inherited descriptors", err))
	}
	cmd := &exec.Cmd{
		Path: sandbox.ProgramOf(spec),
		Args: spec.Process.Args,
		// Go would otherwise keep the host's cgroup files open, and a thread for each core.
		Env:         []string{"GOMAXPROCS=2", "GODEBUG=containermaxprocs=0,updatemaxprocs=0"},
		Stderr:      &p.lastWords,
		SysProcAttr: attributes(spec),
	}
	for _, end := range []**net.UnixConn{&p.stream, &p.descriptors} {
		var theirs *os.File
		var err error
		if *end, theirs, err = socketPair(); err != nil {
			return fmt.Errorf("connect to the container: %w", err)
		}
		defer theirs.Close()
		cmd.ExtraFiles = append(cmd.ExtraFiles, theirs)
	}
	p.Group = cgroup.Plan(spec.Linux.Resources)
	started := make(chan error)
	go p.live(cmd, started)
	return <-started
}

// live starts init and waits for it on a thread of its own, because the kernel sends
// the parent-death signal when that thread ends.
func (p *initProcess) live(cmd *exec.Cmd, started chan<- error) {
	runtime.LockOSThread()
	defer close(p.ended)
	defer p.descriptors.Close()
	defer p.stream.Close()
	if err := cmd.Start(); err != nil {
		started <- diagnose(failed(stageNamespaces, err))
		return
	}
	var err error
	if p.id, err = process.Identify(cmd.Process.Pid); err != nil {
		err = errors.Join(err, cmd.Process.Kill())
	}
	started <- err
	_ = cmd.Wait() // init always ends badly, as a rule by SIGKILL
	p.why = errors.New(strings.TrimSpace(cmd.ProcessState.String() + " " + string(p.lastWords)))
	p.Remove()
}

func attributes(spec *specs.Spec) *syscall.SysProcAttr {
	flags := map[specs.LinuxNamespaceType]uintptr{
		specs.UserNamespace: unix.CLONE_NEWUSER, specs.MountNamespace: unix.CLONE_NEWNS,
		specs.PIDNamespace: unix.CLONE_NEWPID, specs.NetworkNamespace: unix.CLONE_NEWNET,
		specs.IPCNamespace: unix.CLONE_NEWIPC, specs.UTSNamespace: unix.CLONE_NEWUTS,
		specs.CgroupNamespace: unix.CLONE_NEWCGROUP,
	}
	attr := &syscall.SysProcAttr{
		Setsid:      true,
		Pdeathsig:   unix.SIGKILL,
		UidMappings: idMap(spec.Linux.UIDMappings),
		GidMappings: idMap(spec.Linux.GIDMappings),
		// Init is not root in its namespace, so it keeps only what is named here, until it has sealed it.
		AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_SETPCAP, unix.CAP_DAC_OVERRIDE},
	}
	for _, namespace := range spec.Linux.Namespaces {
		attr.Cloneflags |= flags[namespace.Type]
	}
	return attr
}

func idMap(mappings []specs.LinuxIDMapping) (ids []syscall.SysProcIDMap) {
	for _, m := range mappings {
		ids = append(ids, syscall.SysProcIDMap{ContainerID: int(m.ContainerID), HostID: int(m.HostID), Size: int(m.Size)})
	}
	return ids
}

func (p *initProcess) seal(spec *specs.Spec) error {
	conn := frame.New(p.stream)
	if err := conn.Send(kindSpec, spec); err != nil {
		return err
	}
	p.Join(p.id.PID)
	p.limits = sandbox.LimitsOf(spec)
	if !p.Enforces(cgroup.Memory) {
		p.limits.Memory = 0
	}
	if !p.Enforces(cgroup.CPU) {
		p.limits.CPUs = 0
	}
	if cgroup.NeededForProcesses() && !p.Enforces(cgroup.Processes) {
		p.limits.Processes = 0
	}
	if err := conn.Receive(kindSealed, &p.outcome); err != nil || p.outcome.Unsealed == nil {
		return err
	}
	return diagnose(p.outcome.Unsealed)
}

func (p *initProcess) Stream() io.ReadWriteCloser { return p.stream }

func (p *initProcess) Socket() (*os.File, error) { return receiveSocket(p.descriptors) }

func (p *initProcess) Redirects() error {
	if why := p.outcome.Unredirected; why != nil {
		return errors.New(why.Message)
	}
	return nil
}

func (p *initProcess) Handle() process.ID { return p.id }

func (p *initProcess) Limits() (sandbox.Limits, string) { return p.limits, p.Fix() }

func (p *initProcess) Wait() error {
	<-p.ended
	return p.why
}

// lastWords keeps the start of what init prints when it crashes.
type lastWords []byte

func (l *lastWords) Write(data []byte) (int, error) {
	const limit = 300
	*l = append(*l, data[:min(len(data), limit-len(*l))]...)
	return len(data), nil
}
