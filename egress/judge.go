package egress

import (
	"context"
	"errors"
	"net/http"
	"slices"
)

func (p *Proxy) serveHTTP(w http.ResponseWriter, r *http.Request) {
	if !p.enter() {
		panic(http.ErrAbortHandler)
	}
	defer p.open.Done()
	client := clientOf(r)
	client.unjudged.Store(false)
	if client.idleSince.Load() == evicted {
		panic(http.ErrAbortHandler)
	}
	if r.Method == http.MethodConnect && client.tunnel == nil {
		p.front.ServeHTTP(keepEarlyBytes{w}, r)
		return
	}
	client.used.Store(true)

	ctx, cancel := context.WithCancelCause(r.Context())
	x := &exchange{in: r, journal: p.journal, client: client, cancel: cancel}
	defer p.release(x)
	unreadable := p.read(w, x)
	var b *publication // once a publish limit has had a say
	defer func() { b.close() }()
	if no := p.admit(x, func() *refusal {
		if unreadable != nil {
			return unreadable
		}
		if b == nil && x.call == nil && x.policy.hear(x.question()).limits != nil {
			b = &publication{Proxy: p, w: w, x: x}
		}
		if b != nil {
			return b.judge(ctx)
		}
		return p.judge(ctx, x)
	}); no != nil {
		if b == nil || !b.refuse() {
			x.writeRefusal(w, no)
		}
		return
	}
	b.commit()
	p.forward(ctx, w, x)
}

func (p *Proxy) release(x *exchange) {
	x.cancel(nil)
	if x.copy != "" {
		p.shrinkLater(x.copy)
	}
	if x.buffered > 0 {
		p.bodies.Release(x.buffered)
	}
}

// read takes in as much of the request as a verdict can depend on. That is the same under every policy of a run.
func (p *Proxy) read(w http.ResponseWriter, x *exchange) *refusal {
	if no := x.locate(); no != nil {
		return no
	}
	if clientOf(x.in).surplus {
		w.Header().Set("Connection", "close")
		return refuseSurplus()
	}
	if j := p.policy.Load(); j.hostsModel(x.to) {
		return p.readCall(w, x, j.opening(x.question()))
	}
	p.redirects.claim(p.policy.Load().Judge, x)
	return p.readForm(w, x)
}

// admit records x's verdict, and returns nil only when it may leave. judge gives that verdict
// under x.policy, and is called again if another policy reached the record meanwhile.
func (p *Proxy) admit(x *exchange, judge func() *refusal) *refusal {
	for {
		x.policy, x.copy = p.policy.Load(), ""
		no := judge()
		if no == nil {
			err := p.journal.allowed(x)
			if err == nil {
				return nil
			}
			if errors.Is(err, errSuperseded) {
				continue
			}
			no = refuse(ruleFault, "the record cannot be written, so nothing leaves")
		}
		var stands bool
		if x.shown, stands = p.journal.refusedUnder(x.policy, x.request(), x.policy.advise(x.question(), no)); stands {
			x.settle()
			return no
		}
	}
}

func (p *Proxy) judge(ctx context.Context, x *exchange) (no *refusal) {
	if x.permit, no = x.policy.decide(x.question()); no != nil {
		return no
	}
	if x.permit.endpoint != nil {
		return p.judgeCall(ctx, x)
	}
	if no := p.checkReview(x); no != nil {
		return no
	}
	if x.secrets = p.secretsFor(x.to, x.secure); x.permit.priced != nil {
		if no = p.keyUnmetered(x); no != nil {
			return no
		}
	}
	x.route, no = p.route(ctx, x)
	return no
}

// checkReview lets only reads leave while a context that may change nothing is at work. No stream is known to be one.
func (p *Proxy) checkReview(x *exchange) *refusal {
	if p.started.Publishing.inReview() && slices.ContainsFunc(x.accesses, access.writes) {
		return refuse(ruleReview, reviewObstacle)
	}
	return nil
}

// judgeName says whether any grant, model or pin could cover a name. It looks nothing up, and records a refusal.
func (p *Proxy) judgeName(name string) (host string, no *refusal) {
	host, err := normalHost(name)
	for {
		j, q := p.policy.Load(), question{accesses: []access{{target: target{host: host}, method: methodDNS}}}
		if err != nil {
			q.first().host, no = name, refuse(ruleMalformed, "%v", err)
		} else if _, no = j.decideName(host); no == nil {
			return host, nil
		}
		if _, stands := p.journal.refusedUnder(j, q.request(), j.advise(q, no)); stands {
			return host, no
		}
	}
}

// secretsFor returns the secrets that an unmetered request may carry. A model's key is never one on that model's host.
func (p *Proxy) secretsFor(to target, secure bool) (bound []*secret) {
	for _, s := range p.secrets {
		if mayCarrySecret(to, secure) && s.boundTo(to) &&
			!slices.ContainsFunc(p.models, func(m *model) bool { return m.key == s && sameHost(m.to.host, to.host) }) {
			bound = append(bound, s)
		}
	}
	return bound
}

// mayCarrySecret holds over TLS, which the transport verifies, and within this machine.
func mayCarrySecret(to target, secure bool) bool { return secure || isLocalhost(to.host) }
