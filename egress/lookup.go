package egress

import (
	"cmp"
	"context"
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
	dns *net.Resolver

	mu     sync.Mutex
	recent map[string]lookup
}

type lookup struct {
	addrs []netip.Addr
	at    time.Time
}

// addresses returns IPv4 addresses first. The caller must not change them.
func (l *lookups) addresses(ctx context.Context, host string) ([]netip.Addr, error) {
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
	addrs, err := l.dns.LookupNetIP(ctx, "ip", name)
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
