package egress

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"sbx/internal/config"
	"sbx/internal/record"
)

const (
	relayTimeout = 30 * time.Second
	maxModelList = 16 << 20
)

// checkRelay refuses a call to a model that is taken as local, and that its server would pass on to a cloud.
func (p *Proxy) checkRelay(ctx context.Context, x *exchange) *refusal {
	m, name := x.model, x.call.Model
	if m.remote || m.Transport != nil {
		return nil
	}
	relays := config.Model{Name: name}.NamesACloud()
	if !relays && (m.Name != "" && !m.Vouched || m.Name == "" && name != "") {
		var err error
		if relays, err = p.isRelayed(ctx, x); err != nil {
			return refuse(ruleLookup, "the model's server does not say whether it passes calls on to a cloud (%v): check that it is running", err)
		}
	}
	if relays {
		return refuse(ruleModel, "its server passes that model's calls on to a cloud. To send your project there, list it as a [[model]] with remote = true and a price")
	}
	return nil
}

// isRelayed asks the server until it has answered, and asks Ollama again about a name that it did not list.
func (p *Proxy) isRelayed(ctx context.Context, x *exchange) (bool, error) {
	m, name := x.model, OllamaName(x.call.Model)
	m.asking.Lock()
	defer m.asking.Unlock()
	if _, listed := m.relayed[name]; m.relayed == nil || !listed && len(m.relayed) > 0 {
		list, err := p.askOfRelays(ctx, x)
		if err != nil {
			return false, err
		} else if len(list) == 0 && len(m.relayed) > 0 {
			return false, errors.New("it no longer lists its models")
		}
		m.relayed = list
	}
	return m.relayed[name], nil
}

// An OllamaEntry is one model in Ollama's list.
type OllamaEntry struct {
	Name, Digest string
	RemoteHost   string `json:"remote_host"`
	RemoteModel  string `json:"remote_model"`
}

// IsRelayed reports whether Ollama passes the model's calls on to a cloud.
func (e OllamaEntry) IsRelayed() bool { return e.RemoteHost != "" || e.RemoteModel != "" }

// OllamaName is the one form of the names that Ollama takes for the same model.
func OllamaName(name string) string {
	name = strings.ToLower(strings.TrimSpace(name))
	if _, rest, hasScheme := strings.Cut(name, "://"); hasScheme {
		name = rest
	}
	return strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(name, "registry.ollama.ai/"), "library/"), ":latest")
}

// askOfRelays returns whether each model in Ollama's list is relayed. A server that has no such list relays none.
func (p *Proxy) askOfRelays(ctx context.Context, x *exchange) (map[string]bool, error) {
	probe := record.Probe{Method: http.MethodGet, Host: x.to.host, Path: x.permit.endpoint.root + "/api/tags", Address: target{x.route.addrs[0].String(), x.to.port}.String()}
	if _, err := p.journal.append(record.Entry{Kind: record.KindProbe, Probe: &probe}); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(x.route.within(ctx), relayTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, probe.Method, scheme(x.secure)+"://"+x.to.authority(x.secure)+probe.Path, nil)
	if err != nil {
		return nil, err
	}
	if key := x.model.key; key != nil {
		request.Header.Set("Authorization", "Bearer "+key.value)
	}
	reply, err := x.policy.pool.transport().RoundTrip(request)
	if err != nil {
		return nil, errors.New(x.mask(true).text(err.Error()))
	}
	defer reply.Body.Close()
	if status := reply.StatusCode; status == http.StatusRequestTimeout || status == http.StatusTooManyRequests ||
		status >= http.StatusInternalServerError && status != http.StatusNotImplemented {
		return nil, fmt.Errorf("status %d", status)
	}
	body, err := io.ReadAll(io.LimitReader(reply.Body, maxModelList+1))
	if err != nil {
		return nil, err
	} else if len(body) > maxModelList {
		return nil, fmt.Errorf("its list of models is over %d MiB", maxModelList>>20)
	}
	var list struct{ Models []OllamaEntry }
	_ = json.Unmarshal(body, &list) // any other answer is not Ollama's
	relayed := map[string]bool{}
	for _, listed := range list.Models {
		if name, remote := OllamaName(listed.Name), listed.IsRelayed(); remote || listed.Digest != "" {
			relayed[name] = relayed[name] || remote
		}
	}
	return relayed, nil
}
