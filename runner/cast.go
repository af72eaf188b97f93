package runner

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"sbx/egress"
	"sbx/internal/config"
	"sbx/runner/gates"
	"sbx/runner/models"
)

// castModels is chooseModels by the models' scores. It also settles who plays the other roles, and leaves those models in c too.
func (t *task) castModels(ctx context.Context, p *Project, c *config.Config, f Flags, harness bool) (err error) {
	if w, isAgent := t.worker.(*agentWorker); isAgent { // its profile has a say, and it plays every role
		chosen, err := w.chooseModels(ctx, c, f, harness)
		if err == nil {
			t.model, t.spares = chosen[0], chosen[1:]
		}
		return err
	}
	// A model that the person names plays every role.
	if !harness && f.ModelFlags == (ModelFlags{}) {
		if t.scores, err = gates.LoadScores(p.State); err != nil {
			return err
		}
	}
	all, lead := *c, cmp.Or(f.Role, gates.Builder)
	if c.Models = t.scores.Rank(lead, all.Models); len(c.Models) == 0 && len(all.Models) > 0 {
		return unqualified(lead)
	}
	chosen, err := chooseModels(ctx, c, f, harness)
	if err != nil {
		return err
	}
	t.model, t.spares = chosen[0], chosen[1:]
	if len(t.scores.Scores) == 0 {
		return nil
	}
	all.Models = models.MarkRelayed(ctx, all.Models, egress.IsLocal)
	// These may see all that the first model may, and so all that is inside.
	for _, other := range otherModels(ctx, all, f, t.model.Model) {
		outdoes := func(r gates.Role) bool { return t.scores.Best(r, t.model.Model, other.Model) == 1 }
		if slices.ContainsFunc(gates.Roles(), outdoes) {
			t.enlist(c, all, other)
		}
	}
	return nil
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
func (t *task) modelFor(r gates.Role) (egress.Model, error) {
	candidates := append([]egress.Model{t.model}, t.cast...)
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

// playAs gives the work to the role's model until the result is called.
func (t *task) playAs(r gates.Role) (back func(), err error) {
	model, err := t.modelFor(r)
	if err != nil || model.Same(t.model.Model) {
		return func() {}, err
	}
	former, spares := t.model, t.spares
	t.model, t.spares = model, nil
	return func() { t.model, t.spares = former, spares }, nil
}

func unqualified(r gates.Role) error {
	return fmt.Errorf("each model that may see this project has failed its fixture as %s: add a [[model]], or name one with --model", r)
}
