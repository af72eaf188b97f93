package models

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"sbx/egress"
	"sbx/internal/config"
)

// harnessKey is the variable in which the harness contract passes the model's key.
const harnessKey = "AGENT_API_KEY"

// replayModel stands where no server is: the proxy answers for it from the recording.
var replayModel = config.Model{Name: "recording", Endpoint: "http://127.0.0.1:1/v1", API: config.Chat, Context: 128 << 10}

// Choose returns the loop's model and then its spares, complete, and leaves in c only the models and secrets that the run needs.
func Choose(ctx context.Context, c *config.Config, w Wish, harness bool) ([]egress.Model, error) {
	// The harness contract allows no request but the steps' own, unless a promise hangs on the answer.
	mayAsk := w.Replay == "" && (!harness || mustKnowOfRelays(*c))
	if mayAsk {
		c.Models = MarkRelayed(ctx, w.WithEndpoint(c.Models), func(m config.Model) bool { return w.Selects(m) && egress.IsLocal(m) })
	}
	model, err := Pick(ctx, c, w)
	if err != nil {
		return nil, err
	}
	if err := CheckAnswered(*c, model); err != nil {
		return nil, fmt.Errorf("%w: start it, or pass --model with another", err)
	}
	model.Vouched = model.Vouched || !mayAsk
	if harness && model.Secret == "" && os.Getenv(harnessKey) != "" {
		model.Secret = harnessKey
		c.Secrets = append(c.Secrets, config.Secret{Name: harnessKey, From: "env:" + harnessKey})
	}
	model.Context, model.Reply = cmp.Or(w.ContextTokens, model.Context), cmp.Or(w.ReplyTokens, model.Reply)
	if model, err = Complete(ctx, model, !harness && w.Replay == "" && egress.IsLocal(model)); err != nil {
		return nil, err
	}
	// A cap that the person set needs a price to hold, under the harness contract too.
	chosen := append([]egress.Model{{Model: model, Unpriced: harness && !IsCapped(c.Budget)}}, spareModels(ctx, *c, w, model)...)
	KeepOnly(c, chosen)
	return chosen, nil
}

// mustKnowOfRelays reports whether a promise would be broken by a local server that relays.
func mustKnowOfRelays(c config.Config) bool {
	return c.Mode == config.Offline || len(c.Confidential) > 0
}

// CheckAnswered refuses a model whose server cannot be asked whether it relays, where a promise hangs on that.
func CheckAnswered(c config.Config, m config.Model) error {
	if m.Down && mustKnowOfRelays(c) {
		return fmt.Errorf("the server at %s does not answer, so sbx cannot tell whether it passes calls to %q on to a cloud", m.Endpoint, m.Name)
	}
	return nil
}

// IsCapped reports whether b limits spending.
func IsCapped(b config.Budget) bool { return b.USD != nil || b.DailyUSD != nil }

func isAffordable(m config.Model, b config.Budget) bool { return egress.Affordable(m, b) == nil }

// Pick returns the first model that w selects and the mode permits, or else one that is found.
func Pick(ctx context.Context, c *config.Config, w Wish) (config.Model, error) {
	if w.Replay != "" {
		return replayModel, nil
	}
	candidates := slices.DeleteFunc(w.WithEndpoint(c.Models), func(m config.Model) bool { return !w.Selects(m) })
	if len(candidates) == 0 {
		return adoptFind(ctx, c, w)
	}
	if c.Mode == config.Online {
		preferred := func(m config.Model) bool { return !egress.IsLocal(m) && isAffordable(m, c.Budget) }
		if i := slices.IndexFunc(candidates, preferred); i >= 0 {
			candidates = candidates[i:]
		}
	}
	var refusals error
	for _, model := range candidates {
		model = w.Permit(c.Mode, model)
		err := egress.Permitted(c.Mode, model)
		if err == nil {
			return model, nil
		}
		refusals = errors.Join(refusals, err)
	}
	return config.Model{}, refusals
}

// ForCommand returns the configured models that a command may call, and leaves in c
// only the secrets that the run needs. The proxy refuses the others like any unlisted host.
func ForCommand(c *config.Config, w Wish) []egress.Model {
	if w.AllowRemote || c.Mode == config.Online { // a relayed model is then used as a remote one
		c.Models = MarkRelayed(context.Background(), c.Models, egress.IsLocal)
	}
	return Usable(c, w)
}

// Usable returns the models that the mode and the budget permit, and leaves in c only what those need.
func Usable(c *config.Config, w Wish) (usable []egress.Model) {
	for _, model := range c.Models {
		if model = w.Permit(c.Mode, model); isAffordable(model, c.Budget) && hasKey(*c, model) && egress.Permitted(c.Mode, model) == nil {
			usable = append(usable, egress.Model{Model: model})
		}
	}
	KeepOnly(c, usable)
	return usable
}

// KeepOnly drops the models that are not in use, and their keys, which would otherwise
// have to be readable, and could be spent unmetered through an allow rule.
func KeepOnly(c *config.Config, used []egress.Model) {
	c.Secrets = slices.DeleteFunc(slices.Clone(c.Secrets), func(secret config.Secret) bool {
		return slices.ContainsFunc(c.Models, func(m config.Model) bool { return m.Secret == secret.Name }) &&
			!slices.ContainsFunc(used, func(m egress.Model) bool { return m.Secret == secret.Name })
	})
	c.Models = nil
	for _, m := range used {
		c.Models = append(c.Models, m.Model)
	}
}
