package agents

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"sbx/internal/config"
	"sbx/runner/models"
)

// A Route is a model that an agent could use, and how.
type Route struct {
	Backend Backend
	Model   config.Model
	// Key is set for a provider that the settings do not list, to which the person has yet to say yes.
	Key *config.Secret
	// Open is set when the endpoint is the provider's, so that the agent may call its other models.
	Open bool
}

// Routes returns the agent's routes, best first: the listed models that are meant for its format, the
// providers whose keys are at hand, and then the listed models whose servers may speak that format too.
// A provider stands for the model that is wanted, if any.
func (p *Profile) Routes(c config.Config, wanted string) ([]Route, error) {
	var meant, found, others []Route
	for _, model := range c.Models {
		if i := slices.IndexFunc(p.Backends, func(b Backend) bool { return b.isMeantFor(model) }); i >= 0 {
			meant = append(meant, p.listed(p.Backends[i], model))
		} else if !isHosted(model) && slices.Contains([]config.API{"", config.Chat, config.Ollama}, model.API) {
			chat := slices.IndexFunc(p.Backends, func(b Backend) bool { return b.API == config.Chat })
			others = append(others, p.listed(p.Backends[max(chat, 0)], model))
		}
	}
	for _, b := range p.Backends {
		provider, _ := b.provider()
		listed := slices.IndexFunc(c.Secrets, func(s config.Secret) bool { return slices.Contains(provider.Variables, s.Name) })
		variable := provider.KeyVariable()
		if listed >= 0 {
			variable = c.Secrets[listed].Name
		}
		if variable == "" || isOthers(wanted, provider.Name) {
			continue
		}
		model, key, err := provider.Hosted(variable)
		if err != nil {
			return nil, err
		}
		if listed >= 0 {
			key = c.Secrets[listed]
		}
		if model.Subscription = b.Subscription != ""; model.Subscription {
			model.Name = "" // no price is needed, so the agent may pick what the plan has
		}
		model.Name = cmp.Or(wanted, model.Name)
		found = append(found, Route{Backend: b, Model: model, Key: &key, Open: true})
	}
	return slices.Concat(meant, found, others), nil
}

// listed has the agent reach a model of the settings through b, or through the backend for its kind of key.
func (p *Profile) listed(b Backend, model config.Model) Route {
	for _, other := range p.Backends {
		if other.API == b.API && (slices.Contains(other.Variables, model.Secret) || model.Subscription && other.Subscription != "") {
			b = other
		}
	}
	model.API, model.Subscription = b.API, model.Subscription || b.Subscription != ""
	return Route{Backend: b, Model: model, Open: b.isAt(model.Endpoint)}
}

func (b Backend) isMeantFor(m config.Model) bool {
	provider, _ := b.provider()
	return m.API == b.API || b.isAt(m.Endpoint) || slices.Contains(provider.Variables, m.Secret)
}

func (b Backend) isAt(endpoint string) bool {
	provider, known := b.provider()
	own, _ := provider.Endpoint()
	return known && own == endpoint
}

// NoRoute says how the person can give the agent a model.
func (p *Profile) NoRoute() error {
	var ways []string
	for _, b := range p.Backends {
		switch provider, known := b.provider(); {
		case b.Subscription != "":
			ways = append(ways, fmt.Sprintf("for a subscription, run `%s` and put its token in %s", b.Subscription, provider.Variables[0]))
		case known:
			ways = append(ways, "put a key in "+strings.Join(provider.Variables, " or "))
		}
	}
	ways = append(ways, fmt.Sprintf("add a [[model]] with api = %q to sbx.toml, or pass --endpoint URL and --model NAME", p.Backends[0].API))
	return fmt.Errorf("%s has no model to call. A login of its own is not supported, and is left untouched: "+
		"its tokens are renewed as it runs, so they could not be kept outside the container. Do one of these:\n- %s", p.Name, strings.Join(ways, "\n- "))
}

// isHosted reports whether m is at a provider, which speaks its own formats alone.
func isHosted(m config.Model) bool {
	return slices.ContainsFunc(models.Providers(), func(p models.Provider) bool {
		return Backend{Provider: p.Name}.isAt(m.Endpoint)
	})
}

// isOthers reports whether a model of that name is made by another provider.
func isOthers(model, provider string) bool {
	return slices.ContainsFunc(models.Providers(), func(p models.Provider) bool { return p.Name != provider && p.Makes(model) })
}
