package egress

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"sbx/internal/record"
	"sbx/limits"
)

const (
	maxCallBody = 16 << 20
	// maxCallBodies bounds the bodies of all open calls together. Further calls wait.
	maxCallBodies = 4 * maxCallBody
)

// readCall parses the body of a request to a model's host, if that is to a route where calls are made.
func (p *Proxy) readCall(w http.ResponseWriter, x *exchange, at *endpoint) *refusal {
	r := x.in
	if r.URL.RawQuery != "" {
		return refuseModelRoute()
	}
	if at == nil || r.Method != http.MethodPost {
		return nil
	}
	x.api = at.inference[x.path.escaped]
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return refuse(ruleModel, "a compressed call cannot be metered: send it without Content-Encoding")
	}
	body, whole, err := p.readBody(w, x, maxCallBody)
	if err != nil || !whole {
		return refuse(ruleMalformed, "a call's body must arrive whole within a minute, and be at most %d MiB", maxCallBody>>20)
	}
	call, err := limits.ParseCall(x.api, body)
	if err != nil {
		return refuse(ruleMalformed, "%v", err)
	}
	x.call = call
	return nil
}

// judgeCall goes on from the policy's permit for a model's endpoint.
func (p *Proxy) judgeCall(ctx context.Context, x *exchange) (no *refusal) {
	m := p.models[slices.Index(x.policy.endpoints, x.permit.endpoint)]
	x.model, x.to, x.accesses[0].target = m, m.to, m.to
	if x.call != nil {
		if err := x.call.Check(m.terms()); err != nil {
			return refuse(ruleModel, "%v", err)
		}
	}
	if x.header, no = m.outboundHeader(x.in.Header); no != nil {
		return no
	}
	if m.key != nil {
		x.secrets = []*secret{m.key}
	}
	if m.Transport != nil {
		x.route.place = record.Local
	} else if x.route, no = p.route(ctx, x); no != nil {
		return no
	}
	if x.call == nil {
		return nil
	}
	if no := p.reserve(x); no != nil || !m.remote || x.policy.keepSent <= 0 || p.started.SentDir == "" {
		return no
	}
	var err error
	if x.copy, err = p.keep(x.call.Body()); err != nil {
		p.journal.fault(fmt.Errorf("keep a copy of a model call: %w", err))
		return refuse(ruleFault, "a copy of the call cannot be kept, so it does not leave")
	}
	return nil
}

// reserve holds the call's worst case, once.
func (p *Proxy) reserve(x *exchange) *refusal {
	m := x.model
	if x.hold != nil {
		return nil
	}
	if x.cost.Estimate = m.remote; m.Price == nil {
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

// outboundHeader is made afresh, since other headers can pick an account, a route or a dearer feature.
func (m *model) outboundHeader(in http.Header) (http.Header, *refusal) {
	out := http.Header{"Content-Type": {"application/json"}, "Accept": in["Accept"], "User-Agent": in["User-Agent"]}
	for _, name := range []string{"Authorization", "X-Api-Key", "Api-Key", "X-Goog-Api-Key"} { // any other is dropped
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
	case x.seq == 0, x.status >= http.StatusMultipleChoices, x.status == 0 && x.peer.Load() == nil && x.model.Transport == nil:
		x.cost = record.Cost{}
	}
	if x.hold != nil {
		if err := x.hold.Settle(x.cost.USD); err != nil {
			x.journal.fault(err)
		}
	}
}
