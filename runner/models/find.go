package models

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sbx/internal/config"
	"sbx/internal/money"
)

// FirstCap is the cap that the first question offers with a hosted model.
const FirstCap = 5 * money.Dollar

// A Found is a model that the settings do not list, with the secret for its key if it is hosted.
type Found struct {
	config.Model
	Key *config.Secret
}

// Find lists the models of servers nearby, and then those of the providers whose keys are
// in the environment. A provider stands for the model that w names, if it has one of that name.
func Find(ctx context.Context, mode config.Mode, w Wish) (found []Found, err error) {
	for _, model := range Discover(ctx) {
		found = append(found, Found{Model: model})
	}
	for _, provider := range Providers() {
		variable := provider.KeyVariable()
		if variable == "" || mode == config.Offline {
			continue
		}
		model, key, unusable := provider.Hosted(variable)
		if unusable != nil {
			err = errors.Join(err, unusable)
			continue
		}
		if provider.Makes(w.Model) {
			model.Name = w.Model
		}
		found = append(found, Found{model, &key})
	}
	if len(found) == 0 {
		return nil, cmp.Or(err, errors.New("no model is configured, no Ollama or llama.cpp offers a chat model without a key, and no provider's key can be used: "+
			"start such a server, set ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY, pass --endpoint URL, or add a [[model]] to sbx.toml"))
	}
	return found, nil
}

// adoptFind puts a model that was found in c, if the flags stand for the person's yes to it.
func adoptFind(ctx context.Context, c *config.Config, w Wish) (config.Model, error) {
	found, err := Find(ctx, c.Mode, w)
	if err != nil && (w.Model == "" || len(c.Models) == 0) {
		return config.Model{}, err
	}
	i := slices.IndexFunc(found, func(m Found) bool { return w.Selects(m.Model) && (w.Model != "" || m.Key != nil && w.AllowRemote) })
	switch {
	case i < 0 && w.Model != "":
		var names []string
		for _, m := range c.Models {
			names = append(names, m.Name)
		}
		for _, m := range found {
			names = append(names, m.Name)
		}
		return config.Model{}, fmt.Errorf("no model is named %q: pass --model with one of %s, or add --endpoint URL", w.Model, strings.Join(names, ", "))
	case i < 0:
		return config.Model{}, fmt.Errorf("no model is configured, and there is no terminal to ask on: pass --model NAME, or give `sbx up` --yes to use %s", found[0].Describe(c.Budget))
	case found[i].Key == nil:
		return found[i].Model, nil
	case !w.AllowRemote || !IsCapped(c.Budget):
		return config.Model{}, fmt.Errorf("%s is remote and costs money: pass --allow-remote and --budget USD, or give `sbx up` --yes for a cap of %s", found[i].Name, FirstCap)
	}
	c.Secrets = append(slices.DeleteFunc(slices.Clone(c.Secrets), func(s config.Secret) bool { return s.Name == found[i].Secret }), *found[i].Key)
	return found[i].Model, nil
}

// Describe names the model to the person, with what a yes to it would grant.
func (m Found) Describe(budget config.Budget) string {
	if m.Key == nil {
		return Describe(m.Model, Wish{})
	}
	return fmt.Sprintf("%s at %s, with the key in %s and a cap of %s for each run", m.Name, m.Key.Hosts[0], m.Key.Name, *cmp.Or(budget.USD, new(FirstCap)))
}
