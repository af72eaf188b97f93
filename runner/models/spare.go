package models

import (
	"context"
	"net/url"
	"slices"
	"strconv"

	"sbx/egress"
	"sbx/internal/config"
)

// spareModels returns the models to which the run moves, in turn, when a cap refuses the one before.
// A free model has none, so that it can never fall back to one that costs.
func spareModels(ctx context.Context, c config.Config, w Wish, chosen config.Model) (spares []egress.Model) {
	if w.NamesModel() || IsFree(chosen) {
		return nil
	}
	return Others(ctx, c, w, chosen)
}

// Others returns the models beside the chosen one that the mode, the budget and the confidential classes permit.
func Others(ctx context.Context, c config.Config, w Wish, chosen config.Model) (spares []egress.Model) {
	for _, model := range c.Models {
		model = w.Permit(c.Mode, model)
		if !MayStandIn(c, model, chosen) {
			continue
		}
		if model, err := Complete(ctx, model, egress.IsLocal(model)); err == nil {
			spares = append(spares, egress.Model{Model: model})
		}
	}
	return spares
}

// MayStandIn reports whether a run that began with chosen may call model too.
func MayStandIn(c config.Config, model, chosen config.Model) bool {
	// What is inside was settled by how far the chosen model reaches.
	isBeside := model.Endpoint == chosen.Endpoint && (egress.IsLocal(model) || !egress.IsLocal(chosen))
	reachesFurther := len(c.Confidential) > 0 && !isBeside && (LoopbackPort(model) == 0 || !egress.IsLocal(model))
	return !model.Same(chosen) && !reachesFurther && hasKey(c, model) && isAffordable(model, c.Budget) &&
		egress.Permitted(c.Mode, model) == nil && CheckAnswered(c, model) == nil
}

// IsFree reports whether m needs no cap.
func IsFree(m config.Model) bool {
	return egress.Affordable(m, config.Budget{}) == nil
}

// hasKey keeps a model that may never be called from stopping the start when its key is not at hand.
func hasKey(c config.Config, m config.Model) bool {
	i := slices.IndexFunc(c.Secrets, func(s config.Secret) bool { return s.Name == m.Secret })
	return i < 0 || c.Secrets[i].AtHand()
}

// LoopbackPort is 0 for a model that is not on this machine's loopback.
func LoopbackPort(model config.Model) uint16 {
	endpoint, err := url.Parse(model.Endpoint)
	if err != nil || endpoint.Hostname() != "localhost" && endpoint.Hostname() != "127.0.0.1" {
		return 0
	}
	port, _ := strconv.ParseUint(endpoint.Port(), 10, 16)
	return uint16(port)
}
