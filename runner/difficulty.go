package runner

import (
	"context"
	"slices"

	"sbx/egress"
	"sbx/internal/config"
	"sbx/runner/gates"
	"sbx/runner/models"
)

// castByDifficulty lets a run on a plan call those of the listed models that are set for a difficulty.
func (t *task) castByDifficulty(ctx context.Context, c *config.Config, listed config.Config, f Flags) {
	listed.Models = slices.DeleteFunc(slices.Clone(listed.Models), func(m config.Model) bool {
		// Another agent is set up for one endpoint.
		return len(m.Difficulty) == 0 || f.Agent != "" && m.Endpoint != t.model.Endpoint
	})
	if !f.Plan || f.NamesModel() || len(listed.Models) == 0 {
		return
	}
	listed.Models = models.MarkRelayed(ctx, listed.Models, egress.IsLocal)
	for _, other := range models.Others(ctx, listed, f.Wish, t.model.Model) {
		t.enlist(c, listed, other)
	}
}

// pickModel gives an attempt to the model for its difficulty until the result is called. Its reviews stay with the run's own.
func (r *planRun) pickModel(a *attempt) (back func()) {
	all := append([]egress.Model{r.model}, r.cast...)
	i := slices.IndexFunc(all, func(m egress.Model) bool { return a.task != nil && slices.Contains(m.Difficulty, a.task.Difficulty) })
	if i < 0 || r.byHand {
		return func() {}
	}
	model, spares, scores := all[i], r.spares, gates.Scores{}
	if models.IsFree(model.Model) { // it never falls back to one that costs
		spares = nil
	}
	swap := func() {
		r.model, r.spares, r.scores, model, spares, scores = model, spares, scores, r.model, r.spares, r.scores
	}
	a.reviews = func(j *hearing, of review) (ruling, error) {
		swap()
		defer swap()
		return r.review(j, of)
	}
	swap()
	r.note("%s is %s, so it goes to %s", a.id, a.task.Difficulty, models.Describe(r.model.Model, r.flags.Wish))
	return swap
}
