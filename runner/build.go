package runner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"sbx/checkpoint/hostgit"
	"sbx/checkpoint/rules"
	"sbx/images"
	"sbx/images/build"
	"sbx/images/layer"
	"sbx/internal/config"
	"sbx/internal/paths"
	"sbx/internal/record"
	"sbx/internal/render"
	"sbx/runner/recipe"
	"sbx/sandbox"
	"sbx/sandbox/command"
)

const buildStepTimeout = 2 * time.Hour

// A making is the work of turning a recipe into a pin. Nothing of the agent's runs meanwhile.
type making struct {
	*supervisor
	recipe   *recipe.Recipe
	next     *pin
	approved []string                // the bases that the person stands behind
	pulled   map[string]images.Stack // by reference
	trusted  []string                // the digests of the approved bases
	basis    string                  // of the settings that the proxy has
}

func (s *supervisor) makeImage(r *recipe.Recipe, old, next *pin) error {
	release, err := s.Project.Images().Hold(s.ctx)
	if err != nil {
		return err
	}
	defer release()
	defer s.meterTools(string(s.Project.Images())).Close()
	defer s.progress("")
	m := &making{supervisor: s, recipe: r, next: next, pulled: map[string]images.Stack{}}
	next.Files, next.Stamp, next.Content = r.Files, images.Stamp(r.Files...), r.Content
	if err := m.findApproved(old); err != nil {
		return err
	}
	if err := m.make(); err != nil {
		return fmt.Errorf("make the image: %w\nTo work with this machine's own programs instead, pass --image host, or set image = \"host\" in sbx.toml", err)
	}
	if err := m.grant(next.Base); err != nil {
		return err
	}
	if !slices.Contains(m.trusted, next.Base.Digest) {
		next.Base = images.Stack{}
	}
	if old == nil || old.Image.Top() != next.Image.Top() {
		s.SetUp = ""
	}
	s.image.pin = next
	s.say("image %s is %.19s", next.Setting, next.Image.Digest)
	return writeJSON(s.path(pinFile), next)
}

func (m *making) findApproved(old *pin) error {
	saved, err := m.Project.approvedBases()
	if m.approved = saved.Names; !m.recipe.InProject || m.flags.Image != "" {
		m.approved = m.recipe.Bases
	} else if old != nil && old.Setting == m.next.Setting {
		m.approved = append(m.approved, old.Approved...)
	}
	for _, name := range m.recipe.Bases {
		if slices.Contains(m.approved, name) {
			m.next.Approved = append(m.next.Approved, name)
		} else {
			m.next.Unapproved = append(m.next.Unapproved, name)
		}
	}
	if len(m.next.Unapproved) > 0 {
		m.say("not approved: %s. It is fetched only where the network rules allow, with no login, and presets take no host from it. "+
			"To change that, run `sbx approve`.", render.Some(m.next.Unapproved))
	}
	return err
}

// makeFirst makes the image as it is before its packages.
func (m *making) makeFirst(b *build.Builder) (_ build.Built, err error) {
	var base images.Stack
	switch r := m.recipe; {
	case r.Dockerfile != nil:
		files, err := m.buildContext(r)
		if err != nil {
			return build.Built{}, err
		}
		return b.Build(m.ctx, r.Dockerfile, files)
	case r.Archive != "":
		base, err = b.Store.Load(m.ctx, r.Archive, r.Tag, m.bar(r.Archive))
	case r.Engine != "":
		base, err = m.copyFromEngine(r.Engine, r.Reference)
	default:
		base, err = m.pull(m.ctx, r.Reference)
	}
	if len(m.next.Unapproved) == 0 {
		m.trusted = append(m.trusted, base.Digest)
	}
	return build.Built{Image: base, Base: base}, err
}

// buildContext refuses one that holds the person's own folders.
func (s *supervisor) buildContext(r *recipe.Recipe) (layer.View, error) {
	p := s.Project
	for _, own := range []string{p.Home, p.State, p.Cache} {
		if paths.Within(own, r.Context) {
			return layer.View{}, fmt.Errorf("%s holds %s, so it cannot be a build's context: give the Dockerfile a folder of its own", r.Context, own)
		}
	}
	git, err := hostgit.Find(p.Path)
	if err != nil {
		return layer.View{}, err
	}
	repo, err := git.Inspect(s.ctx, p.Path)
	if err != nil {
		return layer.View{}, err
	}
	s.image.inspected = repo
	project := recipe.Project{Path: p.Path, KeptOut: keptOut(s.settings)}
	return project.Context(r, repo, rules.NewPatterns(s.settings.Include...), p.Config+"/config.toml")
}

func (m *making) make() (err error) {
	r, next, b := m.recipe, m.next, m.builder()
	var more []string
	b.Pull, b.Run = m.pull, func(ctx context.Context, step build.Step) error {
		if err := m.grant(step.Base, more...); err != nil {
			return err
		}
		return m.runStep(ctx, step)
	}
	next.Built, err = m.makeFirst(b)
	if err == nil && len(next.Packages) > 0 {
		more = []string{"preset:apt"} // to list packages is to allow their download
		if next.Built, err = b.Install(m.ctx, next.Built, next.Packages); err != nil {
			err = fmt.Errorf("install its packages: %w", err)
		}
	}
	if next.Steps = b.Used; err == nil && r.Devcontainer != nil {
		next.Env, next.Setup = r.Devcontainer.Apply(next.Image.Variables(), next.Image.User)
		if ignored := r.Devcontainer.Ignored; len(ignored) > 0 {
			m.note("%s: these are not obeyed: %s", r.Files[0], strings.Join(ignored, ", "))
		}
	}
	return err
}

// grant gives the proxy the run's own policy and more rules, with presets that follow base if it is approved.
func (m *making) grant(base images.Stack, more ...string) error {
	if !slices.Contains(m.trusted, base.Digest) {
		base = images.Stack{}
	}
	basis := images.Key(base.Digest, more)
	if basis == m.basis {
		return nil
	}
	m.image.settings, m.basis = m.Project.settingsOf(base), basis
	return m.widen(nil, more)
}

// widen gives the proxy the run's own policy, with more services and rules.
func (m *making) widen(services map[string]config.Service, rules []string) error {
	c := m.settings
	c.Network.Allow, c.Services = slices.Concat(c.Network.Allow, rules), map[string]config.Service{}
	maps.Copy(c.Services, m.settings.Services)
	maps.Copy(c.Services, services)
	return m.proxy.Update(m.ctx, m.policyOf(c))
}

func (s *supervisor) builder() *build.Builder {
	return &build.Builder{
		Store: s.Project.Images(), Scope: s.Project.key, Run: s.runStep, Fetch: s.proxy.Transport(),
		Say: func(message string) {
			s.progress("")
			s.tell(record.KindNote, "%s", message)
		},
	}
}

// runStep runs one step of a build in a container of its own, which has none of the workspace.
func (s *supervisor) runStep(ctx context.Context, step build.Step) error {
	view := s.Project.Images().View(step.Image)
	cover := images.NewCover(view, s.proxy.Files(images.OwnCAPath))
	plan := sandbox.Plan{
		Upper: step.Upper, Work: step.Scratch + "/work", KeepTmp: true, Dir: "/", Mounts: step.Mounts, Limits: withDefaults(s.settings.Resources),
		Env: slices.Concat(step.Env, cover.Env, s.proxy.Environment(proxyURL(), images.OwnCAPath)),
	}
	if err := stack(&plan, view, cover, step.Scratch+"/cover"); err != nil {
		return err
	}
	s.sealMu.Lock()
	container, err := s.start(builder, plan, !step.Offline)
	s.sealMu.Unlock()
	if err != nil {
		return err
	}
	output := &stepOutput{show: s.progress}
	step.Command.JoinErr, step.Command.Timeout = true, buildStepTimeout
	exit, err := container.Run(ctx, step.Command, command.Streams{Out: output})
	s.progress("")
	if err := errors.Join(err, s.endContainer(builder)); err != nil {
		return err
	}
	if exit.Status != 0 || exit.Timeout > 0 {
		return fmt.Errorf("%s\n%s", exit, strings.Join(output.lastLines(20), "\n"))
	}
	return nil
}

// stepOutput keeps the end of what a step prints, and shows its last line.
type stepOutput struct {
	tail []byte
	show func(line string)
}

func (o *stepOutput) Write(data []byte) (int, error) {
	const kept = 4096
	o.tail = append(o.tail, data...)
	o.tail = o.tail[max(0, len(o.tail)-kept):]
	o.show(o.lastLines(1)[0])
	return len(data), nil
}

func (o *stepOutput) lastLines(count int) []string {
	lines := strings.Split(strings.TrimSpace(string(o.tail)), "\n")
	return lines[max(0, len(lines)-count):]
}
