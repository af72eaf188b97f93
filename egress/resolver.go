package egress

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	lookupTimeout = 15 * time.Second
	lookupLife    = 30 * time.Second
	maxLookups    = 1024
)

// A resolver turns judged names into addresses.
type resolver struct {
	pins map[string]netip.Addr
	dns  *net.Resolver

	mu     sync.Mutex
	recent map[string]lookup
}

type lookup struct {
	addrs []netip.Addr
	at    time.Time
}

func newResolver(hosts map[string]netip.Addr) (*resolver, error) {
	r := &resolver{pins: map[string]netip.Addr{}, dns: net.DefaultResolver, recent: map[string]lookup{}}
	for name, addr := range hosts {
		host, err := normalHost(name)
		if err != nil || !(target{host: host}).named() || !addr.IsValid() {
			return nil, fmt.Errorf("hosts under [network] pins %q: pin one whole name, other than localhost, to an address", name)
		}
		if earlier, ok := r.pins[host]; ok && earlier != addr.Unmap() {
			return nil, fmt.Errorf("hosts under [network] pins %s to two addresses: keep one", host)
		}
		r.pins[host] = addr.Unmap()
	}
	return r, nil
}

// known returns the addresses that need no look-up, or nil.
func (r *resolver) known(to target) []netip.Addr {
	if addr, ok := r.pins[to.host]; ok {
		return []netip.Addr{addr}
	}
	if addr, ok := to.address(); ok {
		return []netip.Addr{addr}
	}
	if to.host == localhost {
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
	}
	return nil
}

// addresses returns IPv4 addresses first. The caller must not change them.
func (r *resolver) addresses(ctx context.Context, to target) ([]netip.Addr, error) {
	if addrs := r.known(to); addrs != nil {
		return addrs, nil
	}
	r.mu.Lock()
	last := r.recent[to.host]
	r.mu.Unlock()
	if time.Since(last.at) < lookupLife {
		return last.addrs, nil
	}

	name := to.host
	if strings.Contains(name, ".") {
		name += "." // or a search domain could make it another name
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	addrs, err := r.dns.LookupNetIP(ctx, "ip", name)
	if err != nil {
		return nil, err
	}
	for i, addr := range addrs {
		addrs[i] = addr.Unmap()
	}
	slices.SortStableFunc(addrs, func(a, b netip.Addr) int { return cmp.Compare(a.BitLen(), b.BitLen()) })

	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.recent) == maxLookups {
		clear(r.recent)
	}
	r.recent[to.host] = lookup{addrs, time.Now()}
	return addrs, nil
}
