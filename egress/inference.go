package egress

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"sbx/internal/record"
	"sbx/limits"
)

const (
	maxCallBody = 16 << 20
	// maxCallBodies bounds the bodies of all open calls together. Further calls wait.
	maxCallBodies   = 4 * maxCallBody
	callBodyTimeout = time.Minute
)

// judgeModelRequest decides a request to a model's host and port, where allow rules count for nothing.
func (p *Proxy) judgeModelRequest(w http.ResponseWriter, x *exchange, hosted []*model) *refusal {
	r, path := x.in, x.path.escaped
	open := slices.DeleteFunc(hosted, func(m *model) bool {
		_, infers := m.inference[path]
		return m.secure != x.secure ||
			(r.Method != http.MethodPost || !infers) && (r.Method != http.MethodGet || r.ContentLength != 0 || !slices.Contains(m.listings, path))
	})
	if len(open) == 0 || r.URL.RawQuery != "" || isWebSocket(r) {
		return refuse(ruleModel, "a model's host is open only for chat calls and model lists at its endpoint, with no query or WebSocket, and no allow rule changes that")
	}
	x.model = open[0]
	if r.Method == http.MethodPost {
		x.api = x.model.inference[path]
		if no := p.readCall(w, x, open); no != nil {
			return no
		}
	}
	m := x.model
	x.rule, x.to = ruleModel, m.to
	header, no := m.outboundHeader(r.Header)
	if no != nil {
		return no
	}
	x.header = header
	if m.key != nil {
		x.secrets = []*secret{m.key}
	}
	if m.Transport == nil {
		if x.route, no = p.route(r.Context(), x, reach{local: true, public: m.remote}); no != nil {
			return no
		}
	}
	if x.call == nil {
		return nil
	}
	x.cost.Estimate = m.remote
	if m.Price == nil {
		return nil
	}
	var err error
	if x.hold, err = x.call.Reserve(p.account, m.terms()); err == nil {
		x.cost = record.Cost{USD: x.hold.Amount, Estimate: true}
		return nil
	}
	if _, over := errors.AsType[*limits.OverBudgetError](err); over {
		return refuse(RuleBudget, "%v", err)
	}
	p.journal.fault(err)
	return refuse(ruleFault, "the spend ledger cannot be used, so paid calls are blocked")
}

// readCall parses the body, and picks the model that it names.
func (p *Proxy) readCall(w http.ResponseWriter, x *exchange, open []*model) *refusal {
	r := x.in
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return refuse(ruleModel, "a compressed call cannot be metered: send it without Content-Encoding")
	}
	body, err := p.readBody(w, x)
	if err != nil {
		return refuse(ruleMalformed, "a call's body must arrive whole within a minute, and be at most %d MiB", maxCallBody>>20)
	}
	if x.call, err = limits.ParseCall(x.api, body); err != nil {
		return refuse(ruleMalformed, "%v", err)
	}
	i := slices.IndexFunc(open, func(m *model) bool { return m.Name == x.call.Model })
	if i < 0 {
		return refuse(ruleModel, "that model is not listed for this endpoint. To allow it, add a [[model]] with name = %.100q to sbx.toml", x.call.Model)
	}
	x.model = open[i]
	if err := x.call.Check(x.model.terms()); err != nil {
		return refuse(ruleModel, "%v", err)
	}
	return nil
}

func (p *Proxy) readBody(w http.ResponseWriter, x *exchange) ([]byte, error) {
	size := x.in.ContentLength
	if size > maxCallBody {
		return nil, &http.MaxBytesError{Limit: maxCallBody}
	}
	if size < 0 {
		size = maxCallBody
	}
	if err := p.bodies.Acquire(x.in.Context(), size); err != nil {
		return nil, err
	}
	control := http.NewResponseController(w)
	if err := control.SetReadDeadline(time.Now().Add(callBodyTimeout)); err != nil {
		p.bodies.Release(size)
		return nil, err
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, x.in.Body, size))
	x.buffered = int64(len(body))
	p.bodies.Release(size - x.buffered)
	if err != nil {
		return nil, err
	}
	return body, control.SetReadDeadline(time.Time{})
}

// outboundHeader is made afresh, since other headers can pick an account, a route or a dearer feature.
func (m *model) outboundHeader(in http.Header) (http.Header, *refusal) {
	out := http.Header{"Content-Type": {"application/json"}, "Accept": in["Accept"], "User-Agent": in["User-Agent"]}
	for _, name := range credentialHeaders {
		for _, value := range in[name] {
			switch {
			case m.key != nil && strings.TrimPrefix(value, "Bearer ") == m.key.placeholder:
				out.Set(name, value)
			case m.key != nil || m.remote:
				return nil, refuse(ruleModel, "%s holds a key that is not this model's: send only the placeholder of the model's own secret", name)
			}
		}
	}
	return out, nil
}

// settle charges the call once: by its usage, as nothing when the provider cannot have billed it, or else as reserved.
func (x *exchange) settle() {
	if x.call == nil || x.settled {
		return
	}
	x.settled = true
	var usage limits.Usage
	var reported bool
	if x.meter != nil {
		usage, reported = x.meter.Usage()
		if x.meter.RefusedMaxTokens() && x.status == http.StatusBadRequest {
			x.model.refusesMaxTokens.Store(true)
		}
	}
	switch {
	case reported:
		x.cost.InputTokens, x.cost.OutputTokens = usage.Input, usage.Output
		if x.hold != nil {
			x.cost.USD, x.cost.Estimate = usage.Cost(*x.model.Price), false
		}
	case x.status >= http.StatusMultipleChoices, x.status == 0 && x.peer.Load() == nil && x.model.Transport == nil:
		x.cost = record.Cost{}
	}
	if x.hold != nil {
		if err := x.hold.Settle(x.cost.USD); err != nil {
			x.journal.fault(err)
		}
	}
}
