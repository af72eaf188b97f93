// Package imaging makes a run's image from a recipe, through the run's proxy, and keeps the run pinned to it.
package imaging

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"sbx/images"
	"sbx/images/build"
	"sbx/images/layer"
	"sbx/internal/config"
	"sbx/internal/render"
	"sbx/internal/statusline"
	"sbx/runner/recipe"
)

// A Maker is what the run lends to the making of its image. Nothing of the agent's runs meanwhile.
type Maker struct {
	Builder       *build.Builder // it is given its Pull here
	Settings      config.Config
	Home, Project string // for the person's logins
	Approvals     Approvals
	Approving     string // the arguments that approve its bases
	Named         bool   // by the person, with this command, which approves all its bases

	// Context returns the files that a Dockerfile may copy.
	Context func(*recipe.Recipe) (layer.View, error)
	// Enforce gives the proxy the policy of these settings, whose presets read Network.Image.
	Enforce func(config.Config) error
	// Transport returns a new way through the proxy.
	Transport func() http.RoundTripper

	Say      func(format string, args ...any)
	Note     func(format string, args ...any) // also keeps it in the record
	Progress *statusline.Line
}

// A making is the work of turning one recipe into a pin.
type making struct {
	Maker
	ctx      context.Context
	recipe   *recipe.Recipe
	next     *Pin
	approved []string                // the bases that the person stands behind
	pulled   map[string]images.Stack // by reference
	trusted  []string                // the digests of the approved bases
	basis    string                  // of the settings that the proxy has
}

// Make fills in next, and leaves the proxy with the policy for it. The run's last pin, old, may be nil.
// The caller holds the store until it has saved next.
func (maker Maker) Make(ctx context.Context, r *recipe.Recipe, old, next *Pin) error {
	defer maker.Progress.Show("")
	m := &making{Maker: maker, ctx: ctx, recipe: r, next: next, pulled: map[string]images.Stack{}}
	m.Settings.Network.Image = SettingsOf(m.Builder.Store, images.Stack{})
	next.Files, next.Stamp, next.Content = r.Files, images.Stamp(r.Files...), r.Content
	if err := m.findApproved(old); err != nil {
		return err
	}
	if err := m.makeAll(); err != nil {
		return fmt.Errorf("make the image: %w\nTo work with this machine's own programs instead, pass --image host, or set image = \"host\" in sbx.toml", err)
	}
	if err := m.grant(next.Base); err != nil {
		return err
	}
	if !slices.Contains(m.trusted, next.Base.Digest) {
		next.Base = images.Stack{}
	}
	return nil
}

func (m *making) findApproved(old *Pin) (err error) {
	if m.approved, err = m.Approvals.Names(); !m.recipe.InProject || m.Named {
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
		m.Say("not approved: %s. It is fetched only where the network rules allow, with no login, and presets take no host from it. "+
			"To change that, run `sbx %s`.", render.Some(m.next.Unapproved), m.Approving)
	}
	return err
}

func (m *making) makeAll() (err error) {
	r, next, b := m.recipe, m.next, m.Builder
	var more []string
	run := b.Run
	b.Pull, b.Run = m.pull, func(ctx context.Context, step build.Step) error {
		if err := m.grant(step.Base, more...); err != nil {
			return err
		}
		return run(ctx, step)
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
			m.Note("%s: these are not obeyed: %s", r.Files[0], strings.Join(ignored, ", "))
		}
	}
	return err
}

// makeFirst makes the image as it is before its packages.
func (m *making) makeFirst(b *build.Builder) (_ build.Built, err error) {
	var base images.Stack
	switch r := m.recipe; {
	case r.Dockerfile != nil:
		files, err := m.Context(r)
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

// grant gives the proxy the run's own policy and more rules, with presets that follow base if it is approved.
func (m *making) grant(base images.Stack, more ...string) error {
	if !slices.Contains(m.trusted, base.Digest) {
		base = images.Stack{}
	}
	basis := images.Key(base.Digest, more)
	if basis == m.basis {
		return nil
	}
	m.Settings.Network.Image, m.basis = SettingsOf(m.Builder.Store, base), basis
	return m.widen(nil, more)
}

// widen gives the proxy the run's own policy, with more services and rules.
func (m *making) widen(services map[string]config.Service, rules []string) error {
	c := m.Settings
	c.Network.Allow, c.Services = slices.Concat(c.Network.Allow, rules), map[string]config.Service{}
	maps.Copy(c.Services, m.Settings.Services)
	maps.Copy(c.Services, services)
	return m.Enforce(c)
}
