package egress

import (
	"fmt"
	"net/netip"
)

// A resolver answers for the hosts that need no look-up.
type resolver struct{ pins map[string]netip.Addr }

func newResolver(hosts map[string]netip.Addr) (*resolver, error) {
	pins := map[string]netip.Addr{}
	for name, addr := range hosts {
		host, err := normalHost(name)
		if err != nil || !(target{host: host}).named() || !addr.IsValid() {
			return nil, fmt.Errorf("hosts under [network] pins %q: pin one whole name, other than localhost, to an address", name)
		}
		if earlier, ok := pins[host]; ok && earlier != addr.Unmap() {
			return nil, fmt.Errorf("hosts under [network] pins %s to two addresses: keep one", host)
		}
		pins[host] = addr.Unmap()
	}
	return &resolver{pins}, nil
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
