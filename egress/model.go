package egress

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"sbx/internal/config"
	"sbx/internal/record"
	"sbx/limits"
)

// A Model is a model that the agent may call.
type Model struct {
	config.Model
	// Transport, when set, serves the model in place of the network. It is judged,
	// metered and recorded as a local model, and gets no key.
	Transport http.RoundTripper
	// Unpriced lets a remote model do without a price or a cap, because a step limit
	// bounds the run. With both, its calls are still charged.
	Unpriced bool
}

// IsLocal reports whether m stays on this machine or the private network, as far as
// its settings show. The proxy holds such a model to local addresses.
func IsLocal(m config.Model) bool {
	_, to, err := parseEndpoint(m)
	return err == nil && !m.Remote && !m.NamesACloud() && to.looksLocal()
}

// Permitted says why the mode or m's own remote setting rules m out. It looks nothing up.
func Permitted(mode config.Mode, m config.Model) error {
	_, to, err := parseEndpoint(m)
	switch {
	case err != nil || IsLocal(m):
		return err
	case mode == config.Offline:
		return fmt.Errorf("model %q is remote, and the mode is offline: use a local model, or set mode to mixed", cmp.Or(m.Name, m.Endpoint))
	case m.Remote || mode == config.Online:
		return nil
	}
	why := to.host + " is not a local address"
	if to.looksLocal() {
		why = "its tag makes Ollama relay it to a cloud"
	}
	return fmt.Errorf("model %q is remote (%s): to send your project there, pass --allow-remote or set remote = true for it", cmp.Or(m.Name, m.Endpoint), why)
}

func parseEndpoint(m config.Model) (*url.URL, target, error) {
	endpoint, err := url.Parse(m.Endpoint)
	if err != nil {
		return nil, target{}, fmt.Errorf("the endpoint of model %q is not a URL", m.Name)
	}
	to, err := urlTarget(endpoint)
	if err != nil {
		return nil, target{}, fmt.Errorf("the endpoint of model %q: %w", m.Name, err)
	}
	return endpoint, to, nil
}

// describe refuses a model that the mode rules out.
func (m Model) describe(mode config.Mode) (record.Model, error) {
	location, to, err := parseEndpoint(m.Model)
	if err == nil && m.Transport == nil {
		err = Permitted(mode, m.Model)
	}
	if err != nil {
		return record.Model{}, err
	}
	return record.Model{
		Name: m.Name, Endpoint: location.Scheme + "://" + to.authority(location.Scheme == "https") + location.EscapedPath(),
		API: string(m.API), Remote: m.Transport == nil && !IsLocal(m.Model), BuiltIn: m.Transport != nil,
	}, nil
}

// A model is a Model that passed the checks at the start.
type model struct {
	Model
	to               target
	remote           bool
	key              *secret
	refusesMaxTokens atomic.Bool
}

func (p *Proxy) newModel(from Model, at *endpoint) (*model, error) {
	m := &model{Model: from, to: at.to, remote: at.Remote}
	if i := slices.IndexFunc(p.secrets, func(s *secret) bool { return s.name == m.Secret }); i >= 0 && !at.BuiltIn {
		m.key = p.secrets[i]
	}
	m.refusesMaxTokens.Store(m.to.host == "api.openai.com" || strings.HasSuffix(m.to.host, ".openai.azure.com"))
	return m, m.settlePrice(p.account != nil && p.account.Capped())
}

// settlePrice leaves Price set only when calls are to be charged.
func (m *model) settlePrice(capped bool) error {
	free := m.Price != nil && *m.Price == config.Price{}
	switch {
	case m.Unpriced && (m.Price == nil || !capped), !m.remote && (m.Price == nil || free):
		m.Price = nil
	case m.Price == nil:
		return errors.New("a remote model needs a price: set price = { input = …, output = … } in its [[model]], in USD for a million tokens")
	case !capped:
		return errors.New("a remote or priced model needs a cap: pass --budget, or set usd under [budget]")
	}
	return nil
}

// checkKey refuses a model whose key would go where it must not.
func (j *Judge) checkKey(m Model, at *endpoint, secrets []config.Secret) error {
	if m.Secret == "" || at.BuiltIn {
		return nil
	}
	i := slices.IndexFunc(secrets, func(s config.Secret) bool { return s.Name == m.Secret })
	if i < 0 {
		return fmt.Errorf("there is no secret %q: add a [[secret]] with that name", m.Secret)
	}
	hosts, err := parseSecretHosts(secrets[i].Hosts)
	switch {
	case len(hosts) > 0 && !slices.ContainsFunc(hosts, func(h hostPattern) bool { return h.matches(at.to) }):
		return fmt.Errorf("secret %s is not for %s: add that host to its hosts", m.Secret, at.to.host)
	case !at.secure && !slices.ContainsFunc(j.known(at.to), netip.Addr.IsLoopback):
		return errors.New("its key would cross the network in the clear: use an https endpoint, or a tunnel to 127.0.0.1")
	}
	return err
}

func (m *model) terms() limits.Terms {
	return limits.Terms{Price: m.Price, Remote: m.remote, Reply: m.Reply, RefusesMaxTokens: m.refusesMaxTokens.Load()}
}
