package models

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"sbx/egress"
	"sbx/internal/config"
)

// workstationWindow caps the window asked of Ollama, which sets aside memory for all of it.
const workstationWindow = 32768

// A server is a model server on this machine or the private network.
type server struct {
	endpoint    string
	dialTimeout time.Duration // zero for none but the context's
}

func dialOnlyNearby(_, address string, _ syscall.RawConn) error {
	if target, err := netip.ParseAddrPort(address); err != nil || !egress.IsLocalAddress(target.Addr()) {
		return fmt.Errorf("%s is not on the local network", address)
	}
	return nil
}

type statusError int

func (e statusError) Error() string { return "status " + strconv.Itoa(int(e)) }

func (s server) beside(path string) string { return strings.TrimSuffix(s.endpoint, "/v1") + path }

// fetch sends a GET, or a POST if there is a body. It uses no proxy and follows no redirect.
func (s server) fetch(ctx context.Context, address string, body []byte, answer any) error {
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	req, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	names := &net.Resolver{PreferGo: true, Dial: (&net.Dialer{Control: dialOnlyNearby}).DialContext}
	transport := http.Transport{DialContext: (&net.Dialer{Control: dialOnlyNearby, Resolver: names, Timeout: s.dialTimeout}).DialContext, DisableKeepAlives: true}
	resp, err := send(&transport, req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return statusError(resp.StatusCode)
	}
	return json.NewDecoder(io.LimitReader(resp.Body, 16<<20)).Decode(answer)
}

// chatOffers lists the models of a chat-completions server, with the windows that llama.cpp and vLLM report.
func (s server) chatOffers(ctx context.Context) (offers []offer, needsKey bool) {
	var list struct {
		Data []struct {
			ID            string
			MaxModelLen   int `json:"max_model_len"`
			ContextLength int `json:"context_length"`
			Meta          struct {
				Window int `json:"n_ctx"`
				Size   int64
			}
		}
	}
	if s.fetch(ctx, s.endpoint+"/models", nil, &list) != nil {
		return nil, false
	}
	var props struct {
		Defaults struct {
			Window int `json:"n_ctx"`
		} `json:"default_generation_settings"`
	}
	err := s.fetch(ctx, s.beside("/props"), nil, &props)
	for _, m := range list.Data {
		window := max(cmp.Or(props.Defaults.Window, m.Meta.Window, m.MaxModelLen, m.ContextLength), 0)
		offers = append(offers, offer{
			Model:   config.Model{Name: m.ID, Endpoint: s.endpoint, API: config.Chat, Context: window},
			longest: window, size: m.Meta.Size,
		})
	}
	return offers, errors.Is(err, statusError(http.StatusUnauthorized))
}

// ollamaFacts are what Ollama says of a model, in its list and when asked about one.
type ollamaFacts struct {
	egress.OllamaEntry
	Size         int64
	Capabilities []string
	Parameters   string
	Info         map[string]any `json:"model_info"`
	Details      struct {
		Family string
		Window int `json:"context_length"`
	}
}

func (o *offer) learn(facts ollamaFacts) {
	o.relayed = o.relayed || facts.IsRelayed() || o.NamesACloud()
	o.family = cmp.Or(facts.Details.Family, o.family)
	if len(facts.Capabilities) > 0 {
		o.capabilities = facts.Capabilities
	}
	o.longest = cmp.Or(max(facts.Details.Window, 0), o.longest)
	for key, value := range facts.Info {
		_, name, _ := strings.Cut(key, ".") // after the architecture
		if trained, _ := value.(float64); name == "context_length" && trained > 0 {
			o.longest = int(trained)
		}
	}
	o.Context = min(o.longest, workstationWindow)
	for line := range strings.Lines(facts.Parameters) {
		var chosen int // by whoever made the model, who may know that the machine holds more
		if _, err := fmt.Sscanf(line, "num_ctx %d", &chosen); err == nil && chosen > o.Context {
			o.Context = min(chosen, cmp.Or(o.longest, chosen))
		}
	}
}

// ollamaOffers sends only GETs. Some versions of llama.cpp copy Ollama's list, but add "data" to it.
func (s server) ollamaOffers(ctx context.Context) (offers []offer, isOllama bool, err error) {
	var tags struct {
		Models []ollamaFacts
		Data   any
	}
	if err = s.fetch(ctx, s.beside("/api/tags"), nil, &tags); err != nil || tags.Models == nil || tags.Data != nil {
		return nil, false, err
	}
	if !slices.ContainsFunc(tags.Models, func(m ollamaFacts) bool { return m.Digest != "" }) {
		var about struct{ Version string }
		if err = s.fetch(ctx, s.beside("/api/version"), nil, &about); err != nil || about.Version == "" {
			return nil, false, err
		}
	}
	for _, facts := range tags.Models {
		// A model is listed once for each runner that can serve it.
		if !slices.ContainsFunc(offers, func(o offer) bool { return o.Name == facts.Name }) {
			o := offer{Model: config.Model{Name: facts.Name, Endpoint: s.endpoint, API: config.Ollama}, size: facts.Size}
			o.learn(facts)
			offers = append(offers, o)
		}
	}
	return offers, true, nil
}

// describe sends a POST, so s must be known to be Ollama.
func (s server) describe(ctx context.Context, o *offer) error {
	question, err := json.Marshal(map[string]string{"model": o.Name})
	if err != nil {
		return err
	}
	var facts ollamaFacts
	if err := s.fetch(ctx, s.beside("/api/show"), question, &facts); err != nil {
		return err
	}
	o.learn(facts)
	return nil
}
