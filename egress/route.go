package egress

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"slices"

	"sbx/internal/config"
)

// A route is the only way in which a judged request may be dialled. The zero route leads nowhere.
type route struct {
	addrs []netip.AddrPort
	proxy *url.URL // the person's own proxy, which then looks the name up
}

// A reach is what a destination's name may lead to, beyond addresses that the person named.
type reach struct{ local, public bool }

// route finds and checks the addresses of a request that the rules allow.
func (p *Proxy) route(ctx context.Context, x *exchange, may reach) (route, *refusal) {
	offline := p.mode == config.Offline
	if p.resolver.known(x.to) == nil && (!may.local || !x.to.looksLocal()) && offline {
		return route{}, refuse(ruleOffline, "the mode is offline, so the name is not looked up. If it is on your network, pin it in hosts under [network] in sbx.toml")
	}
	_, pinned := p.resolver.pins[x.to.host]
	addr, literal := x.to.address()
	if may.public && !offline && !pinned && !x.to.looksLocal() && (!literal || scopeOf(addr) == public) {
		via, err := p.upstream.proxyFor(x.to, x.secure)
		if err != nil {
			return route{}, refuse(ruleLookup, "%v", err)
		}
		if via != nil {
			return route{proxy: via}, nil
		}
	}

	addrs, err := p.resolver.addresses(ctx, x.to)
	if err != nil {
		why := "no answer"
		if failure, ok := errors.AsType[*net.DNSError](err); ok && failure.IsNotFound {
			why = "no such host"
		}
		return route{}, refuse(ruleLookup, "the name could not be looked up (%s): check the name and this machine's network", why)
	}
	var checked route
	var no *refusal
	for _, addr := range addrs {
		if denied := p.policy.denies(x.accessesAt(addr)); denied != nil {
			return route{}, denied
		}
		if x.model == nil && p.servesModel(ctx, x.to, addr) {
			return route{}, refuse(ruleModel, "it leads to a model's server, which is open only at the model's own endpoint")
		}
		if no = p.checkAddress(x, addr, may, pinned); no == nil {
			checked.addrs = append(checked.addrs, netip.AddrPortFrom(addr, x.to.port))
		}
	}
	if len(checked.addrs) == 0 {
		return route{}, no
	}
	return checked, nil
}

func (p *Proxy) checkAddress(x *exchange, addr netip.Addr, may reach, pinned bool) *refusal {
	scope := scopeOf(addr)
	switch {
	case scope != local && p.mode == config.Offline:
		return refuse(ruleOffline, "the mode is offline, and %s is not a local address. To reach it, set mode to mixed", addr)
	case scope != local && !may.public:
		return refuse(ruleAddress, "the model's name leads to %s, which is not a local address. To allow that, set remote = true for the model", addr)
	case scope == public, scope == local && may.local, pinned, p.policy.names(addr, x.to.port):
		return nil
	case !x.to.named():
		return refuse(ruleAddress, "a star does not cover a local or reserved address. To allow it, add %q to allow under [network] in sbx.toml", x.to)
	}
	return refuse(ruleAddress, "the name leads to %s, a local or reserved address. To allow that, add %q = %q to hosts under [network] in sbx.toml", addr, x.to.host, addr)
}

// servesModel reports whether addr is a model's server under another name, where nothing would be metered.
func (p *Proxy) servesModel(ctx context.Context, to target, addr netip.Addr) bool {
	return slices.ContainsFunc(p.models, func(m *model) bool {
		// Two names on a hosted provider's address are two virtual hosts.
		if m.to.port != to.port || m.Transport != nil || m.remote && m.to.named() && to.named() && !m.to.looksLocal() {
			return false
		}
		theirs := p.resolver.known(m.to)
		if theirs == nil && m.to.looksLocal() {
			var err error
			if theirs, err = p.resolver.addresses(ctx, m.to); err != nil {
				return scopeOf(addr) != public
			}
		}
		return slices.ContainsFunc(theirs, func(their netip.Addr) bool {
			return their == addr || their.IsLoopback() && onThisMachine(addr)
		})
	})
}

// onThisMachine reports whether addr reaches a server here that listens on every interface.
func onThisMachine(addr netip.Addr) bool {
	if addr.IsLoopback() || addr.IsUnspecified() {
		return true
	}
	own, err := net.InterfaceAddrs()
	return err != nil || slices.ContainsFunc(own, func(a net.Addr) bool {
		network, ok := a.(*net.IPNet)
		return ok && network.IP.Equal(addr.AsSlice())
	})
}
