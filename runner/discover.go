package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sbx/internal/config"
	"sbx/internal/money"
	"sbx/runner/models"
)

// firstCap is the cap that the first question offers with a hosted model.
const firstCap = 5 * money.Dollar

// A find is a model that the settings do not list, with the secret for its key if it is hosted.
type find struct {
	config.Model
	key *config.Secret
}

// discover lists the models of servers nearby, and then those of the providers whose keys are
// in the environment. A provider stands for the model that f names, if it has one of that name.
func discover(ctx context.Context, mode config.Mode, f Flags) (found []find, err error) {
	for _, model := range models.Discover(ctx) {
		found = append(found, find{Model: model})
	}
	for _, provider := range models.Providers() {
		variable := provider.KeyVariable()
		if variable == "" || mode == config.Offline {
			continue
		}
		model, key, unusable := provider.Hosted(variable)
		if unusable != nil {
			err = errors.Join(err, unusable)
			continue
		}
		if provider.Makes(f.Model) {
			model.Name = f.Model
		}
		found = append(found, find{model, &key})
	}
	if len(found) == 0 {
		return nil, cmp.Or(err, errors.New("no model is configured, no Ollama or llama.cpp offers a chat model without a key, and no provider's key can be used: "+
			"start such a server, set ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY, pass --endpoint URL, or add a [[model]] to sbx.toml"))
	}
	return found, nil
}

// adoptFind puts a model that was found in c, if the flags stand for the person's yes to it.
func adoptFind(ctx context.Context, c *config.Config, f Flags) (config.Model, error) {
	found, err := discover(ctx, c.Mode, f)
	if err != nil && (f.Model == "" || len(c.Models) == 0) {
		return config.Model{}, err
	}
	i := slices.IndexFunc(found, func(m find) bool { return f.selects(m.Model) && (f.Model != "" || m.key != nil && f.AllowRemote) })
	switch {
	case i < 0 && f.Model != "":
		var names []string
		for _, m := range c.Models {
			names = append(names, m.Name)
		}
		for _, m := range found {
			names = append(names, m.Name)
		}
		return config.Model{}, fmt.Errorf("no model is named %q: pass --model with one of %s, or add --endpoint URL", f.Model, strings.Join(names, ", "))
	case i < 0:
		return config.Model{}, fmt.Errorf("no model is configured, and there is no terminal to ask on: pass --model NAME, or give `sbx up` --yes to use %s", found[0].describe(c.Budget))
	case found[i].key == nil:
		return found[i].Model, nil
	case !f.AllowRemote || !isCapped(c.Budget):
		return config.Model{}, fmt.Errorf("%s is remote and costs money: pass --allow-remote and --budget USD, or give `sbx up` --yes for a cap of %s", found[i].Name, firstCap)
	}
	c.Secrets = append(slices.DeleteFunc(slices.Clone(c.Secrets), func(s config.Secret) bool { return s.Name == found[i].Secret }), *found[i].key)
	return found[i].Model, nil
}

func (m find) describe(budget config.Budget) string {
	if m.key == nil {
		return describeModel(m.Model, Flags{})
	}
	return fmt.Sprintf("%s at %s, with the key in %s and a cap of %s for each run", m.Name, m.key.Hosts[0], m.key.Name, *cmp.Or(budget.USD, new(firstCap)))
}

// findModel tells the doctor which model a task would use.
func findModel(ctx context.Context, c config.Config) Finding {
	if len(c.Models) > 0 {
		return Finding{"model", Fine, describeModel(c.Models[0], Flags{})}
	}
	found, err := discover(ctx, c.Mode, Flags{})
	if err != nil {
		return Finding{"model", Lacking, err.Error()}
	}
	return Finding{"model", Fine, found[0].describe(c.Budget)}
}
