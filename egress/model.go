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

// A model is a Model that passed the checks at the start.
type model struct {
	Model
	to               target
	secure           bool
	remote           bool
	key              *secret
	inference        map[string]config.API // by path
	listings         []string
	refusesMaxTokens atomic.Bool
}

func (p *Proxy) newModel(from Model) (*model, error) {
	endpoint, to, err := parseEndpoint(from.Model)
	if err != nil {
		return nil, err
	}
	m := &model{Model: from, to: to, secure: endpoint.Scheme == "https"}
	if m.Transport == nil {
		if err := Permitted(p.mode, m.Model.Model); err != nil {
			return nil, err
		}
		m.remote = !IsLocal(m.Model.Model)
		if m.key, err = p.keyOf(m); err != nil {
			return nil, fmt.Errorf("model %q: %w", m.Name, err)
		}
	}
	if err := m.settlePrice(p.account != nil && p.account.Capped()); err != nil {
		return nil, fmt.Errorf("model %q: %w", m.Name, err)
	}
	m.refusesMaxTokens.Store(to.host == "api.openai.com" || strings.HasSuffix(to.host, ".openai.azure.com"))

	base := strings.TrimRight(endpoint.EscapedPath(), "/")
	m.inference = map[string]config.API{base + "/chat/completions": config.Chat}
	m.listings = []string{base + "/models"}
	if m.API == config.Ollama {
		root := strings.TrimSuffix(base, "/v1")
		m.inference[root+"/api/chat"] = config.Ollama
		m.listings = append(m.listings, root+"/api/tags", root+"/api/version")
	}
	return m, nil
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

// keyOf returns the model's secret, or nil when it has none.
func (p *Proxy) keyOf(m *model) (key *secret, err error) {
	if m.Secret == "" {
		return nil, nil
	}
	i := slices.IndexFunc(p.secrets, func(s *secret) bool { return s.name == m.Secret })
	if i < 0 {
		return nil, fmt.Errorf("there is no secret %q: add a [[secret]] with that name", m.Secret)
	}
	key = p.secrets[i]
	if len(key.hosts) > 0 && !slices.ContainsFunc(key.hosts, func(h hostPattern) bool { return h.matches(m.to) }) {
		return nil, fmt.Errorf("secret %s is not for %s: add that host to its hosts", key.name, m.to.host)
	}
	if !m.secure && !slices.ContainsFunc(p.resolver.known(m.to), netip.Addr.IsLoopback) {
		return nil, errors.New("its key would cross the network in the clear: use an https endpoint, or a tunnel to 127.0.0.1")
	}
	return key, nil
}

func (m *model) terms() limits.Terms {
	return limits.Terms{Price: m.Price, Remote: m.remote, Reply: m.Reply, RefusesMaxTokens: m.refusesMaxTokens.Load()}
}
