package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"sbx/egress"
	"sbx/internal/config"
	"sbx/runner/models"
)

// harnessKey is the variable in which the harness contract passes the model's key.
const harnessKey = "AGENT_API_KEY"

// replayModel stands where no server is: the proxy answers for it from the recording.
var replayModel = config.Model{Name: "recording", Endpoint: "http://127.0.0.1:1/v1", API: config.Chat, Context: 128 << 10}

// chooseModel returns the loop's model, complete, and leaves in c only the secrets that the run needs.
func chooseModel(ctx context.Context, c *config.Config, f Flags, harness bool) (egress.Model, error) {
	model, err := pickModel(ctx, *c, f)
	if err != nil {
		return egress.Model{}, err
	}
	if harness && model.Secret == "" && os.Getenv(harnessKey) != "" {
		model.Secret = harnessKey
		c.Secrets = append(c.Secrets, config.Secret{Name: harnessKey, From: "env:" + harnessKey})
	}
	model.Context, model.Reply = cmp.Or(f.ContextTokens, model.Context), cmp.Or(f.ReplyTokens, model.Reply)
	// The harness contract allows no request but the steps' own.
	model, err = models.Complete(ctx, model, !harness && f.Replay == "" && egress.IsLocal(model))
	// A cap that the person set needs a price to hold, under the harness contract too.
	chosen := egress.Model{Model: model, Unpriced: harness && !isCapped(c.Budget)}
	dropUnusedKeys(c, []egress.Model{chosen})
	return chosen, err
}

func isCapped(b config.Budget) bool { return b.USD != nil || b.DailyUSD != nil }

func pickModel(ctx context.Context, c config.Config, f Flags) (config.Model, error) {
	if f.Replay != "" {
		return replayModel, nil
	}
	candidates := slices.DeleteFunc(slices.Clone(c.Models), func(m config.Model) bool { return !f.selects(m) })
	if len(candidates) == 0 && f.Endpoint != "" {
		candidates = []config.Model{{Name: f.Model, Endpoint: f.Endpoint}}
	}
	if len(candidates) == 0 {
		found := models.Discover(ctx)
		if i := slices.IndexFunc(found, f.selects); i >= 0 && f.Model != "" {
			return found[i], nil
		}
		return config.Model{}, noModel(f.Model, slices.Concat(c.Models, found))
	}
	var refusals error
	for _, model := range candidates {
		model = f.permit(model)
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

func (f Flags) permit(m config.Model) config.Model {
	m.Remote = m.Remote || f.AllowRemote && !egress.IsLocal(m)
	return m
}

func noModel(wanted string, known []config.Model) error {
	var names []string
	for _, m := range known {
		names = append(names, m.Name)
	}
	switch {
	case len(known) == 0:
		return errors.New("no model is configured, and no Ollama or llama.cpp offers a chat model without a key: " +
			"start one, pass --endpoint URL, or add a [[model]] to sbx.toml")
	case wanted != "":
		return fmt.Errorf("no model is named %q: pass --model with one of %s, or add --endpoint URL", wanted, strings.Join(names, ", "))
	}
	return fmt.Errorf("no model is configured, and there is no terminal to ask on: pass --yes to use %s at %s, or --model NAME",
		known[0].Name, known[0].Endpoint)
}

// commandModels returns the configured models that a command may call, and leaves in c
// only the secrets that the run needs. The proxy refuses the others like any unlisted host.
func commandModels(c *config.Config, f Flags) (usable []egress.Model) {
	for _, model := range c.Models {
		model = f.permit(model)
		affordable := model.Price == nil && !model.Remote || model.Price != nil && isCapped(c.Budget)
		if affordable && egress.Permitted(c.Mode, model) == nil {
			usable = append(usable, egress.Model{Model: model})
		}
	}
	dropUnusedKeys(c, usable)
	return usable
}

// dropUnusedKeys drops the keys of models that are not in use, which would otherwise
// have to be readable, and could be spent unmetered through an allow rule.
func dropUnusedKeys(c *config.Config, used []egress.Model) {
	c.Secrets = slices.DeleteFunc(slices.Clone(c.Secrets), func(secret config.Secret) bool {
		return slices.ContainsFunc(c.Models, func(m config.Model) bool { return m.Secret == secret.Name }) &&
			!slices.ContainsFunc(used, func(m egress.Model) bool { return m.Secret == secret.Name })
	})
}
