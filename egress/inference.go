package egress

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"sbx/internal/record"
	"sbx/limits"
)

const (
	maxCallBody = 16 << 20
	// maxCallBodies bounds the bodies of all open calls together.
	maxCallBodies = 4 * maxCallBody
)

// A Call is what Config.OnCall is told of a call to a model. All of it comes from the agent.
type Call struct {
	Model string
	Body  []byte // checked JSON, as it came but for compression
	// Failed is set later if the call is refused, cannot be sent, or is answered with an error.
	Failed *atomic.Bool
}

// A CallHook is called once for each call that the policy allows, before that is reserved and recorded.
// It may block until ctx ends, and its error refuses the call.
type CallHook func(ctx context.Context, call Call) error

// A modelCall is the part of an exchange that is set only on a model's host.
type modelCall struct {
	callRoute
	model     *model
	header    http.Header // sent in place of the client's
	call      *limits.Call
	asSent    []byte
	announced bool
	failed    *atomic.Bool
	hold      *limits.Hold
	meter     *limits.Meter
	copy      string
	copied    func() error // returns once the copy is on disk
	settled   bool
}

// readCall parses the body of a request to a model's host, if that is to a route where calls are made.
func (p *Proxy) readCall(w http.ResponseWriter, x *exchange, at *endpoint) *refusal {
	r := x.in
	if at != nil && r.Method == http.MethodPost {
		x.callRoute = at.routeAt(x.path.escaped)
	}
	if !isHarmlessQuery(r.URL.RawQuery) && !isWebSocket(r) {
		return refuseModelRoute()
	}
	if x.api == "" {
		return nil
	}
	if encoding := encodingOf(r.Header); encoding != "" {
		r.Body, r.ContentLength = &decompressed{ReadCloser: r.Body, encoding: encoding}, -1
	}
	body, whole, err := p.readBody(w, x, maxCallBody)
	if errors.Is(err, errNoRoom) {
		return refuseBody()
	}
	if packed, ok := r.Body.(*decompressed); ok && err != nil {
		return refuse(ruleMalformed, "the body cannot be decompressed as %.40q (%v): send it without Content-Encoding", packed.encoding, err)
	}
	if err != nil || !whole {
		return refuse(ruleMalformed, "a call's body must arrive whole within a minute, and be at most %d MiB", maxCallBody>>20)
	}
	call, err := limits.ParseCall(x.api, body)
	if err != nil {
		return refuse(ruleMalformed, "%v", err)
	}
	var agree bool
	if call.Model, agree = at.modelOf(x.callRoute, call.Model); !agree {
		return refuse(ruleMalformed, "the body names another model than the path does")
	}
	x.call, x.asSent = call, body
	return nil
}

// judgeCall goes on from the policy's permit for a model's endpoint.
func (p *Proxy) judgeCall(ctx context.Context, x *exchange) (no *refusal) {
	m := p.models[slices.Index(x.policy.endpoints, x.permit.endpoint)]
	x.model, x.to, x.accesses[0].target = m, m.to, m.to
	var terms limits.Terms
	if x.call != nil && x.hold == nil {
		var err error
		if terms, err = m.terms(x.call.Model); err == nil {
			terms.TakesNoLimit, terms.OnlyCounts, terms.Count = terms.TakesNoLimit || x.compacts, x.counts, p.counter(x)
			err = x.call.Check(terms)
		}
		if err != nil {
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
	if no := p.checkRelay(ctx, x); no != nil {
		return no
	}
	if !x.counts && x.hold == nil {
		if no := p.announce(ctx, x); no != nil {
			return no
		}
		if no := p.reserve(ctx, x, terms); no != nil {
			return no
		}
	}
	if !m.remote || x.policy.keepSent <= 0 || p.started.SentDir == "" {
		return nil
	}
	var err error
	if x.copy, x.copied, err = p.keep(x.call.Body()); err != nil {
		p.journal.fault(fmt.Errorf("keep a copy of a model call: %w", err))
		return refuse(ruleFault, "a copy of the call cannot be kept, so it does not leave")
	}
	return nil
}

func (p *Proxy) announce(ctx context.Context, x *exchange) *refusal {
	if x.announced || p.started.OnCall == nil {
		return nil
	}
	x.failed = new(atomic.Bool)
	if err := p.started.OnCall(ctx, Call{x.call.Model, x.asSent, x.failed}); err != nil {
		no := refuse(ruleModel, "%v", err)
		no.status = http.StatusPaymentRequired // the one status at which every agent gives up
		return no
	}
	x.announced = true
	return nil
}

// reserve holds the worst case of a call that a cap bears on, and slows it near that cap.
func (p *Proxy) reserve(ctx context.Context, x *exchange, terms limits.Terms) *refusal {
	if x.cost.Estimate = terms.Remote; terms.Price == nil && (!terms.Remote && !x.model.Subscription || !p.account.CapsTokens()) {
		return nil
	}
	var err error
	if x.hold, err = x.call.Reserve(ctx, p.account); err == nil {
		x.cost, err = record.Cost{USD: x.hold.Amount(), Estimate: true}, x.hold.Pace(ctx)
	}
	if err == nil {
		return nil
	}
	if _, over := errors.AsType[*limits.OverBudgetError](err); over {
		return refuse(RuleBudget, "%v", err)
	}
	if ctx.Err() != nil {
		return refuse(ruleModel, "the client left, or the run ended, while the call waited near a cap")
	}
	p.journal.fault(err)
	return refuse(ruleFault, "the spend ledger cannot be used, so paid calls are blocked")
}

// outboundHeader is made afresh, since other headers can pick an account, a route or a dearer feature.
func (m *model) outboundHeader(in http.Header) (http.Header, *refusal) {
	out := http.Header{"Content-Type": {"application/json"}}
	for _, name := range []string{
		"Accept", "User-Agent", "Anthropic-Version", "Anthropic-Beta", "X-App", "X-Claude-Code-Session-Id", "X-Goog-Api-Client",
		"Openai-Beta", "Originator", "Version", "Session-Id", "X-Codex-Beta-Features", "X-Openai-Internal-Codex-Responses-Lite",
	} {
		out[name] = in[name]
	}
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
	if x.call == nil || x.counts || x.settled {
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
	unbilled := x.seq == 0 || x.status >= http.StatusMultipleChoices || x.status == 0 && x.peer.Load() == nil && x.model.Transport == nil
	if x.failed != nil {
		x.failed.Store(unbilled)
	}
	if reported {
		x.cost.InputTokens, x.cost.OutputTokens = usage.Input, usage.Output
		x.cost.CacheReadTokens, x.cost.CacheWriteTokens = usage.CacheRead, usage.CacheWrite+usage.CacheWriteHour
	} else if unbilled {
		x.cost = record.Cost{}
	}
	var err error
	switch {
	case x.hold == nil:
	case reported:
		x.cost.Estimate = false
		x.cost.USD, err = x.call.Settle(x.hold, usage)
	case unbilled:
		err = x.hold.Settle(0)
	default:
		err = x.hold.Forfeit()
	}
	if err != nil {
		x.journal.fault(err)
	}
}
