package egress

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"slices"

	"sbx/internal/record"
)

// A route is the only way in which a judged request may be dialled. The zero route leads nowhere.
type route struct {
	addrs []netip.Addr
	port  uint16
	proxy *url.URL // the person's own proxy, which then looks the name up
	place string
}

// mayDelegate reports whether the person's own proxy may carry a request, and so pick its address.
func (j *Judge) mayDelegate(to target, may permit) bool {
	addr, literal := to.address()
	return may.public && !j.offline && !j.pins[to.host].IsValid() && !to.looksLocal() && (!literal || scopeOf(addr) == public)
}

func refuseDelegation() *refusal {
	return refuse(ruleAddress, "a company proxy carries only what may be remote, and no pinned name")
}

// route finds and checks the addresses of a request that the rules allow.
func (p *Proxy) route(ctx context.Context, x *exchange) (route, *refusal) {
	q := x.question()
	if p.upstream.hasProxy() && x.policy.mayDelegate(x.to, x.permit) {
		via, err := p.upstream.proxyFor(x.to, x.secure || isStream(q.first().method))
		if err != nil {
			return route{}, refuse(ruleLookup, "%v", err)
		}
		if via != nil {
			_, no := x.policy.weigh(q, netip.Addr{})
			return route{proxy: via, place: record.Remote}, no
		}
	}

	addrs := x.policy.known(x.to)
	if addrs == nil {
		var err error
		if addrs, err = p.lookups.addresses(ctx, x.to.host, x.policy.offline); err != nil {
			why := "no answer"
			if failure, ok := errors.AsType[*net.DNSError](err); ok && failure.IsNotFound {
				why = "no such host"
			} else if x.policy.offline {
				why += "; offline, only a local name server is asked"
			}
			return route{}, refuse(ruleLookup, "the name could not be looked up (%s): check the name and this machine's network", why)
		}
	}
	checked, no := x.policy.screen(q, x.permit, addrs, (*thisMachine)(p))
	if no != nil {
		return route{}, no
	}
	return route{addrs: checked, port: x.to.port, place: x.permit.place(checked[0])}, nil
}

// connected notes where x goes. A kept connection may lead to an address that its name no
// longer has: that is judged afresh, and closed before the request is written if it fails.
func (x *exchange) connected(conn net.Conn) {
	peer, _ := conn.RemoteAddr().(*net.TCPAddr)
	if addr := peer.AddrPort().Addr().Unmap(); x.route.proxy == nil && !slices.Contains(x.route.addrs, addr) {
		if _, no := x.journal.policy.Load().weigh(x.question(), addr); no != nil || x.permit.place(addr) != x.route.place {
			_ = conn.Close()
			return
		}
	}
	x.peer.Store(peer)
}

// thisMachine is the surroundings of a proxy at work.
type thisMachine Proxy

func (m *thisMachine) mayBeAt(host string, addr netip.Addr) bool {
	theirs, err := m.lookups.addresses(m.life, host, m.policy.Load().offline)
	if err != nil {
		return scopeOf(addr) != public
	}
	return sameServer(theirs, addr, m.isHere)
}

func (*thisMachine) isHere(addr netip.Addr) bool {
	if isLoopback(addr) {
		return true
	}
	own, err := net.InterfaceAddrs()
	return err != nil || slices.ContainsFunc(own, func(a net.Addr) bool {
		network, ok := a.(*net.IPNet)
		return ok && network.IP.Equal(addr.AsSlice())
	})
}
