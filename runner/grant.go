package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sbx/egress"
	"sbx/internal/config"
	"sbx/internal/durable"
	"sbx/internal/program"
	"sbx/internal/record"
	"sbx/internal/render"
	"sbx/runner/models"
	"sbx/runner/step"
)

const maxRule = 1000

// A Grant is one rule that the person allows or denies.
type Grant struct {
	List config.RuleList
	Rule string
}

// NewGrant checks a rule, given whole or in words.
func NewGrant(list config.RuleList, words []string) (Grant, error) {
	g := Grant{list, strings.Join(strings.Fields(strings.Join(words, " ")), " ")}
	if len(g.Rule) > maxRule {
		return g, fmt.Errorf("the rule is longer than the limit of %d bytes: end its path with /** in place of the rest", maxRule)
	}
	return g, egress.CheckRule(g.Rule)
}

// Done words the grant as something that has happened.
func (g Grant) Done() string {
	if g.List == config.DenyList {
		return "denied " + g.Rule
	}
	return "allowed " + g.Rule
}

func (g Grant) alone() (n config.Network) {
	*n.Rules(g.List) = []string{g.Rule}
	return n
}

func sameAs(rule string) func(entry string) bool {
	return func(entry string) bool { return egress.SameRule(entry, rule) }
}

// takeBack returns the command that lifts rule if that is a deny of the run's own, or else "".
func (r *Run) takeBack(rule string) string {
	if !slices.Contains(r.Denied, rule) {
		return ""
	}
	return program.Name() + " allow " + render.Shell(rule) + " --name " + r.Name
}

// grantsAfter returns the run's own lists once g has replaced whatever they said of its rule.
// A saved grant is in the file, and must go when it is taken out of that.
func (r *Run) grantsAfter(g Grant, saved bool) config.Network {
	same := sameAs(g.Rule)
	own := config.Network{Allow: slices.DeleteFunc(slices.Clone(r.Allowed), same), Deny: slices.DeleteFunc(slices.Clone(r.Denied), same)}
	if list := own.Rules(g.List); !saved {
		*list = append(*list, g.Rule)
	}
	return own
}

func (r *Run) grants() config.Network { return config.Network{Allow: r.Allowed, Deny: r.Denied} }

func withGrants(c config.Config, own config.Network) config.Config {
	c.Network.Allow, c.Network.Deny = slices.Concat(c.Network.Allow, own.Allow), slices.Concat(c.Network.Deny, own.Deny)
	return c
}

// Grant gives g to the run of that name, or to the latest, for as long as that run exists.
func (p *Project) Grant(ctx context.Context, name string, g Grant, console Console) (Steered, error) {
	if err := p.checkSealable(); err != nil {
		return Steered{}, err
	}
	r, err := p.Run(name)
	// A deny for a misspelt name must not look as if it had bound anything.
	if errors.Is(err, ErrNoRun) || isMissing(err) && g.List == config.AllowList {
		r, err = p.named(cmp.Or(name, commandRunName))
	}
	if err != nil {
		return Steered{}, err
	}
	return r.steer(ctx, order{Grant: &g}, console)
}

// Saved is what SaveGrant did.
type Saved struct {
	Path    string
	Already bool     // the file had the rule
	Caveats []string // what still refuses it
}

// SaveGrant adds g to the project's file. The run of that name, or the latest if there is one, gives up
// whatever grant of its own has the same rule, unless it follows another file.
// Reload brings the rule into the runs that are running.
func (p *Project) SaveGrant(ctx context.Context, name string, g Grant, console Console) (saved Saved, err error) {
	r, err := p.Run(name)
	if err != nil && !errors.Is(err, ErrNoRun) {
		return saved, err
	}
	loaded, err := p.settings(Flags{})
	if err != nil {
		return saved, err
	}
	// A preset that cannot be spelt out would stop every later start.
	if saved.Caveats, err = caveatsOf(ctx, g, (&Run{Project: p}).likelyPolicy(withGrants(loaded.Config, g.alone()))); err != nil {
		return saved, err
	}
	err = p.withClerk(ctx, func(c clerk) error {
		edit, err := config.AddRule(c.sources, g.List, g.Rule)
		if saved.Path, saved.Already = p.settingsFile(""), edit == nil; edit == nil {
			return err
		}
		if err := keep(c.record, record.KindGrant, g.Done()+", saved in "+edit.Path); err != nil {
			return err
		}
		return c.approve(edit)
	})
	if err != nil || r == nil || !slices.ContainsFunc(slices.Concat(r.Allowed, r.Denied), sameAs(g.Rule)) || !r.follows(r.Flags, "") {
		return saved, err
	}
	if _, err := r.steer(ctx, order{Grant: &g, Saved: true}, console); err != nil {
		return saved, fmt.Errorf("the rule is saved in %s, but: %w", saved.Path, err)
	}
	return saved, nil
}

// caveatsOf says what under policy still refuses that which g allows.
func caveatsOf(ctx context.Context, g Grant, policy egress.Config) (caveats []string, err error) {
	described, err := egress.Describe(ctx, policy)
	if err != nil || g.List == config.DenyList {
		return nil, err
	}
	judge, err := egress.NewJudge(described)
	if err != nil {
		return nil, err
	}
	for _, rule := range described.Allow {
		if cmp.Or(rule.From, rule.Rule) != g.Rule {
			continue
		}
		if caveat := judge.Caveat(rule.Rule); caveat != "" {
			caveats = append(caveats, caveat)
		}
	}
	return slices.Compact(caveats), nil
}

// take carries out a grant. The caller holds the steering's lock, or has no proxy.
func (s *supervisor) take(g Grant, saved bool) (done Steered, err error) {
	own, base := s.grantsAfter(g, saved), s.steering.approved
	if saved { // the file has yet to be read again
		base = withGrants(base, g.alone())
	}
	next := withGrants(base, own)
	if g.List == config.AllowList {
		if err := s.checkConfidential(next); err != nil {
			return done, err
		}
	}
	policy := s.policyOf(next)
	if !s.steering.open {
		policy = s.likelyPolicy(next)
	}
	if done.Caveats, err = caveatsOf(s.ctx, g, policy); err != nil {
		return done, err
	}
	if err := s.enforce(next, &done); err != nil {
		return done, err
	}
	s.steering.approved = base
	text := g.Done() + " for this run"
	if saved {
		text = g.Done() + " in the project's file, in place of this run's own rule"
	}
	if err := errors.Join(keep(s.record, record.KindGrant, text), s.saveGrants(own)); err != nil {
		s.halt(err) // the proxy has a policy that the run would not resume with
		return done, err
	}
	return done, nil
}

// takeWhileStopped is take for a supervisor that is there for nothing else. It makes the run if that is new.
func (s *supervisor) takeWhileStopped(g Grant, saved bool) (done Steered, err error) {
	loaded, err := s.Project.settings(s.Flags)
	if err != nil {
		return done, err
	}
	made := s.fresh
	if made { // what its workspace may hold depends on the grant
		s.begin()
		own := s.grantsAfter(g, saved)
		s.Allowed, s.Denied = own.Allow, own.Deny
		s.previous = Ending{State: Idle, Reason: "made to hold a rule; nothing has run in it"}
	}
	s.configure(loaded, s.Flags)
	if models.Usable(&s.settings, s.flags.Wish); !made {
		s.settings.Models = nil // which of them the run gets is settled, and checked, when it starts
	}
	// Leaving then saves what a crash left, which the ending that it writes would otherwise hide.
	if made || s.unhanded {
		if err := s.openWorkspace(); err != nil {
			return done, err
		}
	}
	if done, err = s.take(g, saved); err != nil {
		return done, err
	}
	s.fresh, done.Made = false, made
	if s.Task == "" {
		return done, nil
	}
	p, err := s.loadProgress()
	if err != nil {
		return done, err
	}
	p.remember(g.notice())
	return done, durable.WriteJSON(s.path(progressFile), p)
}

func (g Grant) notice() step.Past {
	return step.Past{Result: "The person changed the network policy: they " + render.Text(g.Done()) + "."}
}

// save is Run.save, kept apart from a grant that arrives meanwhile.
func (s *supervisor) save() error {
	s.steering.saving.Lock()
	defer s.steering.saving.Unlock()
	return s.Run.save()
}

// saveGrants starts from the manifest on disk, since another goroutine may be changing the rest of this one.
func (s *supervisor) saveGrants(own config.Network) error {
	s.steering.saving.Lock()
	defer s.steering.saving.Unlock()
	stored, err := s.Project.Run(s.Name)
	if err != nil {
		return err
	}
	stored.Allowed, stored.Denied = own.Allow, own.Deny
	s.Allowed, s.Denied = own.Allow, own.Deny
	return stored.save()
}

// hearGrants has the next prompt say what the person has allowed or denied since the last one.
func (t *task) hearGrants() {
	t.steering.mu.Lock()
	defer t.steering.mu.Unlock()
	for _, g := range t.steering.news {
		t.progress.remember(g.notice())
	}
	t.steering.news = nil
}
