package egress

import (
	"cmp"
	"context"
	"errors"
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

// lookups asks this machine's name servers about judged names, and remembers for a while.
type lookups struct {
	dns, offlineDNS *net.Resolver

	mu     sync.Mutex
	recent map[string]lookup
}

type lookup struct {
	addrs []netip.Addr
	at    time.Time
}

func newLookups() *lookups {
	return &lookups{dns: net.DefaultResolver, offlineDNS: &net.Resolver{PreferGo: true, Dial: dialNearbyNameServer}, recent: map[string]lookup{}}
}

var errRemoteNameServer = errors.New("the mode is offline, and the name server is not local")

// dialNearbyNameServer keeps even the question for a local name from leaving the network.
func dialNearbyNameServer(ctx context.Context, network, address string) (net.Conn, error) {
	if server, err := netip.ParseAddrPort(address); err != nil || scopeOf(server.Addr()) == public {
		return nil, errRemoteNameServer
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

// addresses returns IPv4 addresses first. The caller must not change them.
func (l *lookups) addresses(ctx context.Context, host string, offline bool) ([]netip.Addr, error) {
	l.mu.Lock()
	last := l.recent[host]
	l.mu.Unlock()
	if time.Since(last.at) < lookupLife {
		return last.addrs, nil
	}

	name := host
	if strings.Contains(name, ".") {
		name += "." // or a search domain could make it another name
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	dns := l.dns
	if offline {
		dns = l.offlineDNS
	}
	addrs, err := dns.LookupNetIP(ctx, "ip", name)
	if err != nil {
		return nil, err
	}
	for i, addr := range addrs {
		addrs[i] = addr.Unmap()
	}
	slices.SortStableFunc(addrs, func(a, b netip.Addr) int { return cmp.Compare(a.BitLen(), b.BitLen()) })

	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.recent) == maxLookups {
		clear(l.recent)
	}
	l.recent[host] = lookup{addrs, time.Now()}
	return addrs, nil
}
