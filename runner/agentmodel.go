package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"sbx/egress"
	"sbx/internal/config"
	"sbx/internal/durable"
	"sbx/runner/agents"
	"sbx/runner/models"
)

// firstTokenCap is the cap that the first question offers with a subscription.
const firstTokenCap = 20_000_000

func (f Folders) profile(name string) (*agents.Profile, error) {
	return agents.Load(filepath.Join(f.Config, "agents"), name)
}

// profileIfAny is empty for no agent, and for a profile that cannot be read, which only a start need refuse.
func (f Folders) profileIfAny(name string) agents.Profile {
	if name != "" {
		if profile, err := f.profile(name); err == nil {
			return *profile
		}
	}
	return agents.Profile{}
}

// chooseModels returns the model of the first route, and then the others that the agent may call at the same endpoint or move on to.
func (w *agentWorker) chooseModels(ctx context.Context, c *config.Config, f Flags, routes []agents.Route) (chosen []egress.Model, err error) {
	route := routes[0]
	model := route.Model
	if key := route.Key; key != nil {
		if err := w.project.consentTo(route, &c.Budget, f); err != nil {
			return nil, err
		}
		c.Secrets = append(slices.DeleteFunc(slices.Clone(c.Secrets), func(s config.Secret) bool { return s.Name == key.Name }), *key)
	}
	if model.Name == "" && egress.IsLocal(model) {
		served, err := models.Complete(ctx, config.Model{Endpoint: model.Endpoint}, true)
		if err != nil {
			return nil, err
		}
		model.Name, model.Vouched = served.Name, served.Vouched
	}
	model.Reply = cmp.Or(f.ReplyTokens, model.Reply)
	chosen = []egress.Model{{Model: model}}
	for _, other := range c.Models {
		if other.Endpoint == model.Endpoint && other.Name != model.Name && other.Name != "" && other.Secret == model.Secret && other.Price != nil {
			if i := slices.IndexFunc(routes, func(r agents.Route) bool { return r.Model.Same(other) }); i >= 0 {
				other = routes[i].Model // with what its server has said, and the person has permitted
			}
			other.API, other.Remote, other.Subscription = model.API, other.Remote || model.Remote, model.Subscription
			// Beside a local model, one may be relayed to a cloud.
			if egress.IsLocal(other) || !egress.IsLocal(model) || models.MayStandIn(*c, other, model) {
				chosen = append(chosen, egress.Model{Model: other})
			}
		}
	}
	if route.Open && model.Name != "" && !egress.IsLocal(model) {
		model.Name, model.Price = "", nil
		chosen = append(chosen, egress.Model{Model: model})
	}
	w.routesLeft = agents.Spares(*c, f.Wish, routes)
	for _, spare := range w.routesLeft {
		if !slices.ContainsFunc(chosen, func(m egress.Model) bool { return m.Same(spare.Model) }) {
			chosen = append(chosen, egress.Model{Model: spare.Model})
		}
	}
	models.KeepOnly(c, chosen)
	return chosen, nil
}

// A consent is the person's saved yes to sending a project to a provider with one key, under the first cap.
type consent struct{ Endpoint, Key string }

func consentOf(route agents.Route) consent { return consent{route.Model.Endpoint, route.Key.Name} }

func (p *Project) consentsPath() string { return p.stateDir("approvals", "providers.json") }

func (p *Project) consents() ([]consent, error) {
	return durable.ReadKnown[[]consent](p.consentsPath(), 1)
}

// consentTo refuses a provider that lacks the person's yes or a cap. A saved yes brings its cap.
func (p *Project) consentTo(route agents.Route, budget *config.Budget, f Flags) error {
	given, err := p.consents()
	saved := slices.Contains(given, consentOf(route))
	capped, flag := models.IsCapped(*budget), "--budget USD"
	if route.Model.Subscription {
		capped, flag = budget.Tokens > 0, "--max-tokens N"
	}
	switch {
	case err != nil, capped && (saved || f.AllowRemote):
		return err
	case !saved:
		return fmt.Errorf("%s would use %s, which is remote: pass --allow-remote and %s, or --yes to agree to that cap", f.Agent, describeRoute(route, *budget), flag)
	case route.Model.Subscription:
		budget.Tokens = firstTokenCap
	default:
		budget.USD = new(models.FirstCap)
	}
	return nil
}

func describeRoute(route agents.Route, budget config.Budget) string {
	if route.Key != nil && route.Model.Subscription {
		return fmt.Sprintf("your subscription at %s, with the token in %s and a cap of %d tokens for each run",
			route.Key.Hosts[0], route.Key.Name, cmp.Or(budget.Tokens, firstTokenCap))
	}
	return models.Found{Model: route.Model, Key: route.Key}.Describe(budget)
}

// suggestRoute offers the model that the agent would use.
func (o *Offer) suggestRoute(ctx context.Context, c config.Config, f Flags) error {
	profile, err := o.project.profile(f.Agent)
	if err != nil {
		return err
	}
	routes, err := profile.PickRoutes(ctx, c, f.Wish)
	if err != nil {
		return err
	}
	route := routes[0]
	o.Model = describeRoute(route, c.Budget)
	if route.Key != nil && o.project.consentTo(route, &c.Budget, f) != nil {
		o.consent = new(consentOf(route))
	}
	return nil
}

// saveConsent does nothing when there is none to save.
func (o *Offer) saveConsent(c clerk) error {
	if o.consent == nil {
		return nil
	}
	given, err := o.project.consents()
	if err := errors.Join(err, os.MkdirAll(filepath.Dir(o.project.consentsPath()), 0o700)); err != nil {
		return err
	}
	if err := c.keepApproval("an agent's use of "+o.Model, fmt.Append(nil, *o.consent)); err != nil {
		return err
	}
	return durable.WriteJSON(o.project.consentsPath(), append(given, *o.consent))
}
