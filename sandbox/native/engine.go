// Package native is the default engine: sbx runs itself again in new namespaces,
// seals them, and stays there as init. It needs no daemon, helper or subordinate ids.
package native

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"sbx/sandbox"
	"sbx/sandbox/native/cgroup"
	"sbx/sandbox/process"
)

// Engine is a sandbox.Engine.
type Engine struct {
	// InitForks says that init starts other processes before it reports its seal. They would
	// escape the limits, so it then gets its spec only once it is in its cgroup.
	InitForks bool
}

// Start implements sandbox.Engine.
func (e Engine) Start(ctx context.Context, spec *specs.Spec) (sandbox.Init, error) {
	p, err := initFor(spec)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = p.id.Kill() })()
	if err := p.seal(spec, e.InitForks); err != nil {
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
	cgroup.Group
	id process.ID
	Channel
	limits    sandbox.Limits
	lastWords LastWords
	ended     chan struct{}
	why       error
}

// WithholdDescriptors keeps those that the person's shell left open from being inherited.
func WithholdDescriptors() error {
	if err := unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return diagnose(failed("close inherited descriptors", err))
	}
	return nil
}

// Command prepares init for spec. Its ExtraFiles must be the other ends of a Channel.
func Command(spec *specs.Spec) *exec.Cmd {
	return &exec.Cmd{Path: sandbox.ProgramOf(spec), Args: spec.Process.Args, Env: InitEnv(), SysProcAttr: attributes(spec)}
}

// InitEnv is init's own variables. Go would otherwise keep the host's cgroup files open, and a thread for each core.
func InitEnv() []string {
	return []string{"GOMAXPROCS=2", "GODEBUG=containermaxprocs=0,updatemaxprocs=0"}
}

func spawn(spec *specs.Spec) (*initProcess, error) {
	if err := WithholdDescriptors(); err != nil {
		return nil, err
	}
	p, cmd := &initProcess{ended: make(chan struct{})}, Command(spec)
	cmd.Stderr = &p.lastWords
	for _, end := range []**net.UnixConn{&p.Conn, &p.Descriptors} {
		var theirs *os.File
		var err error
		if *end, theirs, err = socketPair(); err != nil {
			return nil, fmt.Errorf("connect to the container: %w", err)
		}
		defer theirs.Close()
		cmd.ExtraFiles = append(cmd.ExtraFiles, theirs)
	}
	started := make(chan error)
	go p.live(cmd, started)
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// live starts init and waits for it on a thread of its own, because the kernel sends
// the parent-death signal when that thread ends.
func (p *initProcess) live(cmd *exec.Cmd, started chan<- error) {
	runtime.LockOSThread()
	defer close(p.ended)
	defer p.Descriptors.Close()
	defer p.Conn.Close()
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

func (p *initProcess) seal(spec *specs.Spec, joinFirst bool) error {
	join := sync.OnceFunc(func() { p.Join(p.id.PID, spec.Linux.Resources) })
	if joinFirst {
		join()
	}
	if err := SendSpec(p.Conn, spec); err != nil {
		return err
	}
	join()
	p.limits = InForce(spec, &p.Group)
	return p.AwaitSeal()
}

// InForce returns those of spec's limits that hold for an init in group.
func InForce(spec *specs.Spec, group *cgroup.Group) sandbox.Limits {
	limits := sandbox.LimitsOf(spec)
	if !group.Enforces(cgroup.Memory) {
		limits.Memory = 0
	}
	if !group.Enforces(cgroup.CPU) {
		limits.CPUs = 0
	}
	if (cgroup.NeededForProcesses() || ownProcessLimit(spec) == 0) && !group.Enforces(cgroup.Processes) {
		limits.Processes = 0
	}
	return limits
}

func (p *initProcess) Handle() process.ID { return p.id }

func (p *initProcess) Limits() (sandbox.Limits, string) { return p.limits, p.Fix() }

func (p *initProcess) Wait() error {
	<-p.ended
	return p.why
}

// LastWords keeps the start of what init prints when it crashes.
type LastWords []byte

func (l *LastWords) Write(data []byte) (int, error) {
	const limit = 600
	*l = append(*l, data[:min(len(data), limit-len(*l))]...)
	return len(data), nil
}
