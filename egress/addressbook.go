package egress

import (
	"net/netip"
	"sync"
)

// maxNames bounds an addressBook, which a wildcard rule lets the agent fill.
const maxNames = 1 << 16

// An addressBook gives each name an address of its own. When it is full it forgets the
// oldest name, whose address is given again only once all others have been.
type addressBook struct {
	pool     netip.Prefix
	reserved netip.Addr // this and those below it are never given

	mu     sync.Mutex
	last   netip.Addr
	order  []netip.Addr
	hosts  map[netip.Addr]string
	byHost map[string]netip.Addr
}

func newAddressBook(pool netip.Prefix, reserved netip.Addr) *addressBook {
	return &addressBook{pool: pool, reserved: reserved, last: reserved, hosts: map[netip.Addr]string{}, byHost: map[string]netip.Addr{}}
}

func (b *addressBook) addressOf(host string) netip.Addr {
	b.mu.Lock()
	defer b.mu.Unlock()
	if addr, ok := b.byHost[host]; ok {
		return addr
	}
	if len(b.order) == maxNames {
		delete(b.byHost, b.hosts[b.order[0]])
		delete(b.hosts, b.order[0])
		b.order = b.order[1:]
	}
	if b.last = b.last.Next(); !b.pool.Contains(b.last.Next()) { // the pool's last is a broadcast address
		b.last = b.reserved.Next()
	}
	b.order, b.hosts[b.last], b.byHost[host] = append(b.order, b.last), host, b.last
	return b.last
}

// hostAt returns the name that addr stands for, or else addr itself.
func (b *addressBook) hostAt(addr netip.Addr) string {
	b.mu.Lock()
	defer b.mu.Unlock()
	if host, ok := b.hosts[addr]; ok {
		return host
	}
	return addr.String()
}
