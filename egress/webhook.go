package egress

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"sbx/internal/config"
	"sbx/internal/record"
)

// A Webhook takes the supervisor's notices to the person. It has a policy of its own, so that
// the container gains no access to its host and a notice can follow the proxy's end. The mode,
// the denies and the pins bind it. Its path is often a key, and is in no record or error.
type Webhook struct {
	address *url.URL
	to      target
	cfg     Config
}

// NewWebhook refuses an address that cfg rules out, as far as that needs no look-up.
func NewWebhook(ctx context.Context, cfg Config, address *url.URL) (*Webhook, error) {
	to, err := urlTarget(address)
	if err != nil {
		return nil, err
	}
	h := &Webhook{address, to, Config{Mode: cfg.Mode, Record: cfg.Record, Network: config.Network{
		Allow: []string{"POST " + to.String()}, Deny: cfg.Network.Deny, Hosts: cfg.Network.Hosts, CA: cfg.Network.CA,
	}}}
	compiled, err := compile(ctx, h.cfg)
	if err != nil {
		return nil, err
	}
	if _, no := h.judge(compiled); no != nil {
		return nil, errors.New(no.reason)
	}
	return h, nil
}

func (h *Webhook) judge(by *policy) (x *exchange, no *refusal) {
	path, _ := parsePath(sentPath(h.address)) // a deny matches as far as it can be read
	x = &exchange{to: h.to, secure: h.address.Scheme == "https", policy: by, accesses: []access{{target: h.to, method: http.MethodPost, path: path}}}
	x.permit, no = by.decide(x.question())
	return x, no
}

// Post records body, which is JSON, and then sends it. It follows no redirect.
func (h *Webhook) Post(ctx context.Context, body []byte) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	p := &Proxy{judging: judging{lookups: newLookups()}, life: ctx, upstream: newUpstream(ctx)}
	own, err := p.prepare(ctx, h.cfg)
	if err != nil {
		return err
	}
	p.policy.Store(own)
	x, no := h.judge(own)
	if no == nil {
		x.route, no = p.route(ctx, x)
	}
	if no != nil {
		return errors.New(no.reason)
	}
	notice := record.Notice{To: h.to.String(), Place: x.route.place, Bytes: len(body)}
	if _, err := h.cfg.Record.Append(record.Entry{Kind: record.KindNotice, Text: string(body), Notice: &notice}); err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(x.route.within(ctx), http.MethodPost, h.address.String(), bytes.NewReader(body))
	if err != nil {
		return errors.New("its URL is malformed")
	}
	request.Header.Set("Content-Type", "application/json")
	if password, has := h.address.User.Password(); has {
		request.SetBasicAuth(h.address.User.Username(), password)
	}
	reply, err := own.pool.transport().RoundTrip(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode/100 != 2 {
		return fmt.Errorf("%s answered with status %d", h.to, reply.StatusCode)
	}
	return nil
}
