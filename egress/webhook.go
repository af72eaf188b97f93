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
type Webhook struct{ Address *url.URL }

// Check refuses an address that cfg rules out, as far as that needs no look-up.
func (h Webhook) Check(ctx context.Context, cfg Config) error {
	_, err := h.judge(ctx, cfg)
	return err
}

func (h Webhook) judge(ctx context.Context, cfg Config) (*exchange, error) {
	to, err := urlTarget(h.Address)
	if err != nil {
		return nil, err
	}
	path, _ := parsePath(sentPath(h.Address)) // a deny matches as far as it can be read
	x := &exchange{to: to, secure: h.Address.Scheme == "https", accesses: []access{{target: to, method: http.MethodPost, path: path}}}
	if x.policy, err = compile(ctx, Config{Mode: cfg.Mode, CacheDir: cfg.CacheDir, Network: config.Network{
		Allow: []string{"POST " + to.String()}, Deny: cfg.Network.Deny, Hosts: cfg.Network.Hosts,
		Project: cfg.Network.Project, Image: cfg.Network.Image, // for a preset among the denies
	}}); err != nil {
		return nil, err
	}
	var no *refusal
	if x.permit, no = x.policy.decide(x.question()); no != nil {
		return nil, errors.New(no.reason)
	}
	return x, nil
}

// Post records body, which is JSON, and then sends it under cfg. It follows no redirect.
func (h Webhook) Post(ctx context.Context, cfg Config, body []byte) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	x, err := h.judge(ctx, cfg)
	if err != nil {
		return err
	}
	p := &Proxy{judging: judging{lookups: newLookups()}, life: ctx, upstream: newUpstream(ctx)}
	p.policy.Store(x.policy)
	connections, err := p.upstream.newPool(cfg.Network.CA)
	if err != nil {
		return err
	}
	var no *refusal
	if x.route, no = p.route(ctx, x); no != nil {
		if no.wants != nil { // no allow rule is in a webhook's policy
			return fmt.Errorf("the name leads to %s, a local or reserved address: pin it to that in hosts under [network], or put the address in the URL", no.address)
		}
		return errors.New(no.reason)
	}
	notice := record.Notice{To: x.to.String(), Place: x.route.place, Bytes: len(body)}
	if _, err := cfg.Record.Append(record.Entry{Kind: record.KindNotice, Text: string(body), Notice: &notice}); err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(x.route.within(ctx), http.MethodPost, h.Address.String(), bytes.NewReader(body))
	if err != nil {
		return errors.New("its URL is malformed")
	}
	request.Header.Set("Content-Type", "application/json")
	if password, has := h.Address.User.Password(); has {
		request.SetBasicAuth(h.Address.User.Username(), password)
	}
	reply, err := connections.transport().RoundTrip(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode/100 != 2 {
		return fmt.Errorf("%s answered with status %d", x.to, reply.StatusCode)
	}
	return nil
}
