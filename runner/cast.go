package runner

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"sbx/egress"
	"sbx/internal/config"
	"sbx/runner/agents"
	"sbx/runner/gates"
	"sbx/runner/models"
)

// castModels is models.Choose by the models' scores. It also settles who plays the other roles, and leaves those models in c too.
func (t *task) castModels(ctx context.Context, p *Project, c *config.Config, f Flags, harness bool) (err error) {
	w, isAgent := t.worker.(*agentWorker)
	// A model that the person names plays every role.
	if routed := !f.NamesModel(); !harness && t.exam == nil && (routed || t.library != nil) {
		if t.scores, err = presentScores(ctx, p.State, f.WithEndpoint(c.Models), f); err != nil {
			return err
		}
		if !routed {
			t.scores.Scores = slices.DeleteFunc(t.scores.Scores, func(s gates.Score) bool { return s.Role != "" })
		}
	}
	if isAgent {
		return w.castAgent(ctx, c, f)
	}
	all, lead := *c, cmp.Or(f.Role, gates.Builder)
	if c.Models = t.scores.Rank(lead, all.Models); len(c.Models) == 0 && len(all.Models) > 0 {
		return unqualified(lead)
	}
	chosen, err := models.Choose(ctx, c, f.Wish, harness)
	if err != nil {
		return err
	}
	t.model, t.spares = chosen[0], chosen[1:]
	if len(t.scores.Scores) == 0 || f.NamesModel() {
		return nil
	}
	all.Models = models.MarkRelayed(ctx, all.Models, egress.IsLocal)
	// These may see all that the first model may, and so all that is inside.
	for _, other := range models.Others(ctx, all, f.Wish, t.model.Model) {
		if t.hasPartFor(other.Model) {
			t.enlist(c, all, other)
		}
	}
	return nil
}

// hasPartFor reports whether a model has done better than the first in some role, or may be needed for a stage.
func (t *task) hasPartFor(other config.Model) bool {
	outdoes := func(r gates.Role) bool { return t.scores.Best(r, t.model.Model, other) == 1 }
	return slices.ContainsFunc(gates.Roles(), outdoes) || t.library != nil && t.scores.HasPassed(other, "")
}

// castAgent is castModels for another agent, whose profile has a say.
func (w *agentWorker) castAgent(ctx context.Context, c *config.Config, f Flags) error {
	all, lead := *c, cmp.Or(f.Role, gates.Builder)
	routes, err := w.profile.PickRoutes(ctx, all, f.Wish)
	if err != nil {
		return err
	}
	fit := gates.RankBy(w.scores, lead, routes, func(r agents.Route) config.Model { return r.Model })
	if understood := slices.DeleteFunc(slices.Clone(fit), func(r agents.Route) bool { return !r.IsUnderstood(all) }); len(understood) > 0 {
		fit = understood
	} else if len(fit) == 0 {
		return unqualified(lead)
	}
	chosen, err := w.chooseModels(ctx, c, f, fit)
	if err != nil {
		return err
	}
	w.model, w.spares = chosen[0], chosen[1:]
	w.routes = append([]agents.Route{{Backend: fit[0].Backend, Model: w.model.Model}}, routes...)
	for _, r := range routes {
		if !f.NamesModel() && r.MayStandIn(all, w.model.Model) && w.hasPartFor(r.Model) {
			w.enlist(c, all, egress.Model{Model: r.Model})
		}
	}
	return nil
}

// backend returns how the agent reaches the present model. One that has no route of its own shares the first's endpoint.
func (w *agentWorker) backend() agents.Backend {
	return w.routes[max(0, slices.IndexFunc(w.routes, func(r agents.Route) bool { return r.Model.Same(w.model.Model) }))].Backend
}

// presentScores leaves out those of a listed model whose local server now has other weights under its name.
func presentScores(ctx context.Context, dir string, listed []config.Model, f Flags) (gates.Scores, error) {
	scores, err := gates.LoadScores(dir)
	editions := map[[2]string]string{}
	for i, s := range scores.Scores {
		isIts := func(m config.Model) bool { return m.Endpoint == s.Endpoint }
		if key := [2]string{s.Endpoint, s.Model}; s.Edition != "" && (slices.ContainsFunc(listed, isIts) || f.Model != "" && f.Selects(s.Whose())) {
			if _, asked := editions[key]; !asked {
				editions[key] = models.Edition(ctx, s.Whose())
			}
			scores.Scores[i].Lapsed = editions[key] != s.Edition
		}
	}
	return scores, err
}

// askForScore tells a person who scores their models that this one has no score.
func (t *task) askForScore() {
	if role := cmp.Or(t.flags.Role, gates.Builder); t.scores.Lacks(t.model.Model, role) {
		t.say("this model has no score as %s, or has changed since: `%s` gives it one", role, t.qualifyCommand())
	}
}

// enlist adds one of all's models to the cast, and leaves it and its key in c.
func (t *task) enlist(c *config.Config, all config.Config, other egress.Model) {
	if t.cast = append(t.cast, other); slices.ContainsFunc(c.Models, other.Same) {
		return
	}
	c.Models = append(c.Models, other.Model)
	isIts := func(s config.Secret) bool { return s.Name == other.Secret }
	if i := slices.IndexFunc(all.Secrets, isIts); i >= 0 && !slices.ContainsFunc(c.Secrets, isIts) {
		c.Secrets = append(c.Secrets, all.Secrets[i])
	}
}

// allModels returns each model that the run may call, once.
func (t *task) allModels() []egress.Model {
	if t.byHand {
		return t.cast
	}
	all := append([]egress.Model{t.model}, t.spares...)
	for _, m := range t.cast {
		if !slices.ContainsFunc(all, func(had egress.Model) bool { return had.Same(m.Model) }) {
			all = append(all, m)
		}
	}
	return all
}

// modelFor returns the model that has scored best in a role, which is the present one unless another has done better.
// It must have passed the fixtures.
func (t *task) modelFor(r gates.Role, fixtures ...string) (egress.Model, error) {
	candidates := t.passing(fixtures, append([]egress.Model{t.model}, t.cast...))
	listed := make([]config.Model, len(candidates))
	for i, m := range candidates {
		listed[i] = m.Model
	}
	best := t.scores.Best(r, listed...)
	if best < 0 {
		return egress.Model{}, unqualified(r)
	}
	return candidates[best], nil
}

func (t *task) passing(fixtures []string, all []egress.Model) []egress.Model {
	return slices.DeleteFunc(slices.Clone(all), func(m egress.Model) bool { return len(t.scores.Unpassed(m.Model, fixtures)) > 0 })
}

// playAs gives the work to the role's model until the result is called.
func (t *task) playAs(r gates.Role, fixtures ...string) (back func(), err error) {
	model, err := t.modelFor(r, fixtures...)
	same := model.Same(t.model.Model)
	if err != nil || same && len(fixtures) == 0 {
		return func() {}, err
	}
	former, spares := t.model, t.spares
	if t.model, t.spares = model, nil; same {
		t.spares = t.passing(fixtures, spares)
	}
	return func() { t.model, t.spares = former, spares }, nil
}

func unqualified(r gates.Role) error {
	return fmt.Errorf("each model that may see this project has failed its fixture as %s: add a [[model]], or name one with --model", r)
}
