package egress

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"sbx/internal/config"
	"sbx/internal/record"
)

func (p *Proxy) serveHTTP(w http.ResponseWriter, r *http.Request) {
	if !p.enter() {
		panic(http.ErrAbortHandler)
	}
	defer p.open.Done()
	client := clientOf(r)
	client.unjudged.Store(false)
	if r.Method == http.MethodConnect && client.tunnel == nil && client.localPort == 0 {
		p.front.ServeHTTP(keepEarlyBytes{w}, r)
		return
	}

	x := &exchange{in: r, journal: p.journal}
	defer func() { p.bodies.Release(x.buffered) }()
	no := p.judge(w, x)
	if no == nil {
		no = x.announce()
	}
	if no != nil {
		x.writeRefusal(w, no)
		return
	}
	p.forward(w, x)
}

// judge fills in x, and returns nil only when it may leave.
func (p *Proxy) judge(w http.ResponseWriter, x *exchange) *refusal {
	if no := x.locate(); no != nil {
		return no
	}
	if no := p.policy.denies(x.accesses); no != nil {
		return no
	}
	if hosted := slices.DeleteFunc(slices.Clone(p.models), func(m *model) bool { return !m.to.is(x.to) }); len(hosted) > 0 {
		return p.judgeModelRequest(w, x, hosted)
	}
	granted, no := p.policy.grants(x.accesses)
	if no != nil {
		return no
	}
	x.rule, x.secrets = granted.text, p.secretsFor(x.to, x.secure)
	if len(x.secrets) > 0 && isWebSocket(x.in) {
		return refuse(ruleSecret, "a WebSocket to a host of secret %s could bring the secret back unmasked", x.secrets[0].name)
	}
	x.route, no = p.route(x.in.Context(), x, reach{local: granted.mirror, public: true})
	return no
}

// secretsFor returns the secrets that an unmetered request may carry: over TLS, which the
// transport verifies, or within this machine. A model's key is never one on that model's host.
func (p *Proxy) secretsFor(to target, secure bool) []*secret {
	if !secure && !isLocalhost(to.host) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(p.secrets), func(s *secret) bool {
		return !s.boundTo(to) || slices.ContainsFunc(p.models, func(m *model) bool { return m.key == s && sameHost(m.to.host, to.host) })
	})
}

func explain(r record.Request) string {
	what := r.Method + " " + r.Host
	if r.Port != 0 {
		what = r.Method + " " + target{r.Host, r.Port}.authority(r.Port == httpsPort)
	}
	return fmt.Sprintf("sbx refused %s%s (rule: %s): %s", what, r.Path, r.Rule, r.Reason)
}

// writeRefusal answers in the form that the client is likely to show.
func (x *exchange) writeRefusal(w http.ResponseWriter, no *refusal) {
	text := explain(x.journal.refused(x.request(), no))
	if no.rule != ruleLookup {
		w.Header().Set("X-Should-Retry", "false")
	}
	var body any
	switch {
	case x.api == config.Chat:
		body = map[string]any{"message": text, "type": "sbx_refused", "param": nil, "code": no.rule}
	case x.api == config.Ollama, strings.Contains(x.in.Header.Get("Accept"), "json"), strings.HasPrefix(x.in.UserAgent(), "npm/"):
		body = text
	default:
		http.Error(w, text, no.status)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(no.status)
	_ = json.NewEncoder(w).Encode(map[string]any{"error": body}) // the client may have left
}
