package agents

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"sbx/egress"
	"sbx/internal/config"
	"sbx/runner/models"
)

// PickRoutes returns the routes to models that w selects and the mode permits, best first, or an error for none.
func (p *Profile) PickRoutes(ctx context.Context, c config.Config, w models.Wish) (permitted []Route, _ error) {
	c.Models = models.MarkRelayed(ctx, w.WithEndpoint(c.Models), func(m config.Model) bool { return w.Selects(m) && egress.IsLocal(m) })
	if w.Model != "" && !slices.ContainsFunc(c.Models, w.Selects) {
		c.Models = slices.DeleteFunc(models.Discover(ctx), func(m config.Model) bool { return !w.Selects(m) })
	}
	routes, refusals := p.Routes(c, w.Model)
	routes = slices.DeleteFunc(routes, func(r Route) bool { return !w.Selects(r.Model) })
	// A name that the person has listed means that model, and no provider's.
	if listed := slices.IndexFunc(routes, func(r Route) bool { return r.Key == nil }); listed >= 0 && w.Model != "" && w.Endpoint == "" {
		routes = routes[listed:]
	}
	for _, route := range routes {
		route.Model = w.Permit(c.Mode, route.Model)
		err := cmp.Or(egress.Permitted(c.Mode, route.Model), models.CheckAnswered(c, route.Model))
		if err == nil {
			permitted = append(permitted, route)
		}
		refusals = errors.Join(refusals, err)
	}
	if permitted == nil {
		return nil, cmp.Or(refusals, p.NoRoute())
	}
	return permitted, nil
}

// Spares returns the routes to which a run that took the first moves when a cap refuses it. A provider
// that the settings do not list is no spare, since the person's yes was for one.
func Spares(c config.Config, w models.Wish, routes []Route) (spares []Route) {
	chosen := routes[0].Model
	if w.NamesModel() || models.IsFree(chosen) {
		return nil
	}
	for _, r := range routes[1:] {
		if r.MayStandIn(c, chosen) {
			spares = append(spares, r)
		}
	}
	return spares
}

// MayStandIn reports whether a run that began with chosen may take r too.
func (r Route) MayStandIn(c config.Config, chosen config.Model) bool {
	return r.Key == nil && r.Model.Name != "" && r.IsUnderstood(c) && models.MayStandIn(c, r.Model, chosen)
}

// IsUnderstood allows for local servers, which speak the other formats beside their own, but never Gemini's.
func (r Route) IsUnderstood(c config.Config) bool {
	return r.Open || r.Backend.API != config.Gemini || slices.ContainsFunc(c.Models, func(m config.Model) bool { return m.Same(r.Model) && m.API == config.Gemini })
}
