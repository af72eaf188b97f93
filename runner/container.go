package runner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"sbx/checkpoint"
	"sbx/images"
	"sbx/runner/machine"
	"sbx/runner/window"
	"sbx/sandbox"
)

// A role is what a container is for. Each has its own root, home and caches.
type role string

const (
	agent   role = "agent"
	gate    role = "gate"
	builder role = "build" // one step of an image's
)

// container returns the role's container, and starts one if none is running.
func (s *supervisor) container(r role) (*sandbox.Container, error) {
	if running := s.running(r); running != nil {
		return running, s.interrupted()
	}
	image, err := s.imageFor(r) // which may run a container of its own
	if err != nil {
		return nil, err
	}
	s.sealMu.Lock()
	defer s.sealMu.Unlock()
	if err := s.interrupted(); err != nil {
		return nil, err
	}
	if running := s.containers[r]; running != nil {
		if s.isUsable(r) {
			return running, nil
		}
		if err := running.Kill(); err != nil {
			return nil, err
		}
	}
	if r == agent && s.inPlace() {
		return s.startMasked(image)
	}
	return s.startPlanned(r, image)
}

func (s *supervisor) startPlanned(r role, image images.Stack) (*sandbox.Container, error) {
	plan, err := s.plan(r, image)
	if err != nil {
		return nil, fmt.Errorf("prepare the container: %w", err)
	}
	return s.start(r, plan, true)
}

// isUsable reports whether the role has a container that is running and still sealed. The caller holds sealMu.
func (s *supervisor) isUsable(r role) bool {
	container := s.containers[r]
	if container == nil || r != agent {
		return container != nil && !container.Ended()
	}
	if unmasked := s.unmasked != nil && s.unmasked(); unmasked || container.Ended() {
		s.lost = loss{container, unmasked}
	}
	return s.lost.container != container
}

// A loss is a container of the agent's that ended though nobody asked for that.
type loss struct {
	container *sandbox.Container
	unmasked  bool // guardMasks ended it
}

func (s *supervisor) lastLoss() loss {
	s.sealMu.Lock()
	defer s.sealMu.Unlock()
	s.isUsable(agent)
	return s.lost
}

// running returns the role's container, or nil if none is running.
func (s *supervisor) running(r role) *sandbox.Container {
	s.sealMu.Lock()
	defer s.sealMu.Unlock()
	if s.isUsable(r) {
		return s.containers[r]
	}
	return nil
}

// start starts the role's container, with the proxy as its way out or with none. The caller holds sealMu.
func (s *supervisor) start(r role, plan sandbox.Plan, connected bool) (*sandbox.Container, error) {
	container, err := machine.Start(s.ctx, s.settings.Engine, plan)
	if err != nil {
		return nil, err
	}
	inForce, fix := container.Limits()
	// `sbx stop` can find the container before anything runs in it.
	s.processes.Containers[string(r)], s.processes.Limits = container.Handle(), &inForce
	err = s.presence().Announce(s.processes)
	if err == nil && !s.flags.WaiveLimits {
		err = machine.CheckLimits(s.settings.Resources, inForce, fix)
	}
	if err == nil && connected {
		err = s.connect(container)
	}
	if err == nil && r == agent {
		if flaw := container.Flaw(); flaw != "" {
			s.say("%s", flaw)
		}
		s.watchWrites(container)
		_, err = s.showPorts(container, s.flags.Ports, func(line string) { s.say("%s", line) })
	}
	if err != nil {
		return nil, errors.Join(err, container.Kill())
	}
	if r == agent && s.onInside != nil {
		container.OnCall(s.onInside)
	}
	if r == gate {
		s.meterGate(container)
	}
	s.containers[r] = container
	return container, nil
}

// endContainer returns once nothing runs in the role's container.
func (s *supervisor) endContainer(r role) error {
	s.sealMu.Lock()
	defer s.sealMu.Unlock()
	container := s.containers[r]
	if container == nil {
		return nil
	}
	delete(s.containers, r)
	return container.Kill()
}

// unseal ends all traffic and every process, once the run's context has ended. It is safe to repeat.
func (s *supervisor) unseal() (err error) {
	s.sealMu.Lock()
	proxy := s.proxy
	s.sealMu.Unlock()
	if proxy != nil { // first, so that an agent that is slow to die can send nothing new
		err = proxy.Close()
	}
	return errors.Join(err, s.endContainer(agent), s.endContainer(gate), s.endContainer(builder), s.endContainer(installer))
}

func (s *supervisor) plan(r role, image images.Stack) (sandbox.Plan, error) {
	if r == installer {
		return s.installerPlan()
	}
	project := s.Project.Path
	work, home := checkpoint.WorkPath(s.checkpoints()), s.workspace.Home()
	if r == gate {
		work, home = s.gateFolder, "" // so that nothing an earlier check left there bears on this one
	}
	cache := s.cacheDir(r)
	if r == gate && s.reviewing.Load() { // what a fresh context leaves there must not bear on a gate
		cache = s.cacheDir("review")
	}
	plan := sandbox.Plan{Dir: project, Limits: machine.Limits(s.settings.Resources), Mounts: []sandbox.Mount{
		{Source: home, Target: sandbox.AgentHome, Writable: true},
		{Source: cache + "/cache", Target: sandbox.AgentHome + "/.cache", Writable: true},
		{Source: cache + "/npm", Target: sandbox.AgentHome + "/.npm", Writable: true},
	}}
	if err := errors.Join(os.MkdirAll(cache+"/cache", 0o700), os.MkdirAll(cache+"/npm", 0o700)); err != nil {
		return plan, err
	}
	plan.Mounts = append(plan.Mounts, sandbox.Mount{Source: work, Target: project, Writable: true})
	plan.Mounts = append(plan.Mounts, s.other.mounts...)
	if r == agent {
		if err := s.coverPersonsFiles(&plan); err != nil {
			return plan, err
		}
	}
	var err error
	caPath := images.CAPath
	if s.image.pin == nil {
		err = s.Project.machine().AddImage(&plan, project, s.path("root", string(r)), s.proxy.Files(caPath))
	} else {
		caPath, err = images.OwnCAPath, s.addLayers(&plan, r, image)
	}
	plan.Env = append(plan.Env, s.proxy.Environment(proxyURL(), caPath)...)
	for _, name := range slices.Sorted(maps.Keys(s.settings.Env)) {
		plan.Env = append(plan.Env, name+"="+s.settings.Env[name])
	}
	return plan, err
}

// coverPersonsFiles keeps the agent from writing what only the person and the supervisor may.
func (s *supervisor) coverPersonsFiles(plan *sandbox.Plan) error {
	inside := func(name string) string { return filepath.Join(s.Project.Path, name) }
	shown, err := window.Shown(s.Project.Path)
	if err != nil {
		return err
	}
	if shown == "" || len(s.Withheld) > 0 { // other runs' outputs may quote what is withheld
		shown = s.path("empty")
		if err := os.MkdirAll(shown, 0o700); err != nil {
			return err
		}
	}
	plan.Mounts = append(plan.Mounts, sandbox.Mount{Source: shown, Target: inside(window.Folder)})
	if len(s.Withheld) > 0 && s.window != nil {
		if err := errors.Join(s.window.Ensure(), os.MkdirAll(filepath.Join(shown, s.Name), 0o700)); err != nil {
			return err
		}
		plan.Mounts = append(plan.Mounts, sandbox.Mount{Source: inside(s.window.Path), Target: inside(s.window.Path)})
	}
	for _, mask := range s.workspace.Masks() {
		if mask.Source == "" {
			plan.Masked = append(plan.Masked, inside(mask.Path))
		} else {
			plan.Mounts = append(plan.Mounts, sandbox.Mount{Source: mask.Source, Target: inside(mask.Path), Writable: !mask.ReadOnly})
		}
	}
	if !s.hasRootPages() {
		return nil
	}
	for _, name := range rootPages {
		page, err := window.RootPage(s.Project.Path, name)() // makes it, and refuses a link
		if err != nil {
			return err
		}
		if err := page.Close(); err != nil {
			return err
		}
		plan.Mounts = append(plan.Mounts, sandbox.Mount{Source: inside(name), Target: inside(name)})
	}
	return nil
}

// sweep ends what the agent's finished commands left running.
func (s *supervisor) sweep(ctx context.Context) error {
	container, err := s.container(agent)
	if err != nil {
		return err
	}
	return container.Sweep(ctx)
}
