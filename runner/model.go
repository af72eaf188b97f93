package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"sbx/egress"
	"sbx/internal/config"
	"sbx/internal/record"
	"sbx/runner/models"
)

// harnessKey is the variable in which the harness contract passes the model's key.
const harnessKey = "AGENT_API_KEY"

// replayModel stands where no server is: the proxy answers for it from the recording.
var replayModel = config.Model{Name: "recording", Endpoint: "http://127.0.0.1:1/v1", API: config.Chat, Context: 128 << 10}

// chooseModels returns the loop's model and then its spares, complete, and leaves in c only the models and secrets that the run needs.
func chooseModels(ctx context.Context, c *config.Config, f Flags, harness bool) ([]egress.Model, error) {
	// The harness contract allows no request but the steps' own, unless a promise hangs on the answer.
	if f.Replay == "" && (!harness || mustKnowOfRelays(*c)) {
		c.Models = models.MarkRelayed(ctx, f.withEndpoint(c.Models), func(m config.Model) bool { return f.selects(m) && egress.IsLocal(m) })
	}
	model, err := pickModel(ctx, c, f)
	if err != nil {
		return nil, err
	}
	if err := checkAnswered(*c, model); err != nil {
		return nil, fmt.Errorf("%w: start it, or pass --model with another", err)
	}
	if harness && model.Secret == "" && os.Getenv(harnessKey) != "" {
		model.Secret = harnessKey
		c.Secrets = append(c.Secrets, config.Secret{Name: harnessKey, From: "env:" + harnessKey})
	}
	model.Context, model.Reply = cmp.Or(f.ContextTokens, model.Context), cmp.Or(f.ReplyTokens, model.Reply)
	model, err = models.Complete(ctx, model, !harness && f.Replay == "" && egress.IsLocal(model))
	// A cap that the person set needs a price to hold, under the harness contract too.
	chosen := append([]egress.Model{{Model: model, Unpriced: harness && !isCapped(c.Budget)}}, spareModels(ctx, *c, f, model)...)
	keepOnly(c, chosen)
	return chosen, err
}

// mustKnowOfRelays reports whether a promise would be broken by a local server that relays.
func mustKnowOfRelays(c config.Config) bool {
	return c.Mode == config.Offline || len(c.Confidential) > 0
}

func checkAnswered(c config.Config, m config.Model) error {
	if m.Silent && mustKnowOfRelays(c) {
		return fmt.Errorf("the server at %s does not answer, so sbx cannot tell whether it passes calls to %q on to a cloud", m.Endpoint, m.Name)
	}
	return nil
}

// recordProbes writes what sbx asked of model servers before the run had a record.
func (s *supervisor) recordProbes() error {
	for _, probe := range models.TakeProbes() {
		if _, err := s.record.Append(record.Entry{Kind: record.KindProbe, Probe: &probe}); err != nil {
			return err
		}
	}
	return nil
}

func isCapped(b config.Budget) bool { return b.USD != nil || b.DailyUSD != nil }

func isAffordable(m config.Model, b config.Budget) bool { return egress.Affordable(m, b) == nil }

func pickModel(ctx context.Context, c *config.Config, f Flags) (config.Model, error) {
	if f.Replay != "" {
		return replayModel, nil
	}
	candidates := slices.DeleteFunc(f.withEndpoint(c.Models), func(m config.Model) bool { return !f.selects(m) })
	if len(candidates) == 0 {
		return adoptFind(ctx, c, f)
	}
	if c.Mode == config.Online {
		preferred := func(m config.Model) bool { return !egress.IsLocal(m) && isAffordable(m, c.Budget) }
		if i := slices.IndexFunc(candidates, preferred); i >= 0 {
			candidates = candidates[i:]
		}
	}
	var refusals error
	for _, model := range candidates {
		model = f.permit(c.Mode, model)
		err := egress.Permitted(c.Mode, model)
		if err == nil {
			return model, nil
		}
		refusals = errors.Join(refusals, err)
	}
	return config.Model{}, refusals
}

func (f Flags) selects(m config.Model) bool {
	return (f.Endpoint == "" || f.Endpoint == m.Endpoint) && (f.Model == "" || f.Model == m.Name || f.Model+":latest" == m.Name)
}

// withEndpoint returns a copy of configured, with the model that --endpoint names if that is not among them.
func (f Flags) withEndpoint(configured []config.Model) []config.Model {
	all := slices.Clone(configured)
	if f.Endpoint != "" && !slices.ContainsFunc(all, f.selects) {
		all = append(all, config.Model{Name: f.Model, Endpoint: f.Endpoint})
	}
	return all
}

func (f Flags) permit(mode config.Mode, m config.Model) config.Model {
	m.Remote = m.Remote || (f.AllowRemote || mode == config.Online) && !egress.IsLocal(m)
	return m
}

// commandModels returns the configured models that a command may call, and leaves in c
// only the secrets that the run needs. The proxy refuses the others like any unlisted host.
func commandModels(c *config.Config, f Flags) []egress.Model {
	if f.AllowRemote || c.Mode == config.Online { // a relayed model is then used as a remote one
		c.Models = models.MarkRelayed(context.Background(), c.Models, egress.IsLocal)
		return usableModels(c, f)
	}
	usable := usableModels(c, f)
	for i := range usable {
		usable[i].Silent = true
	}
	return usable
}

// keepOnly drops the models that are not in use, and their keys, which would otherwise
// have to be readable, and could be spent unmetered through an allow rule.
func keepOnly(c *config.Config, used []egress.Model) {
	c.Secrets = slices.DeleteFunc(slices.Clone(c.Secrets), func(secret config.Secret) bool {
		return slices.ContainsFunc(c.Models, func(m config.Model) bool { return m.Secret == secret.Name }) &&
			!slices.ContainsFunc(used, func(m egress.Model) bool { return m.Secret == secret.Name })
	})
	c.Models = nil
	for _, m := range used {
		c.Models = append(c.Models, m.Model)
	}
}
