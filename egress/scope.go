package egress

import (
	"net/netip"
	"slices"
	"sync"
)

// A scope is how far away an address is.
type scope int

const (
	special scope = iota // link-local, multicast, reserved or translated: only ever reached when named
	local                // this machine or a private network
	public
)

var specialRanges = sync.OnceValue(func() (ranges []netip.Prefix) {
	for _, text := range []string{
		"0.0.0.0/8", "192.0.0.0/24", "240.0.0.0/4",
		"100.100.100.200/32", "168.63.129.16/32", "fd00:ec2::/32", // clouds' services to their own machines
		"::/96", "::ffff:0:0:0/96", "64:ff9b:1::/48", "2001::/32", "2002::/16", "fec0::/10",
	} {
		ranges = append(ranges, netip.MustParsePrefix(text))
	}
	return ranges
})

// IsLocalAddress reports whether addr is on this machine or a private network.
func IsLocalAddress(addr netip.Addr) bool { return scopeOf(addr) == local }

func scopeOf(addr netip.Addr) scope {
	addr = addr.Unmap().WithZone("")
	within := func(prefix netip.Prefix) bool { return prefix.Contains(addr) }
	switch {
	case addr.IsLoopback():
		return local
	case !addr.IsGlobalUnicast() || slices.ContainsFunc(specialRanges(), within):
		return special
	case addr.IsPrivate() || within(netip.PrefixFrom(netip.AddrFrom4([4]byte{100, 64}), 10)): // the latter holds VPNs' own networks
		return local
	case within(netip.PrefixFrom(netip.AddrFrom16([16]byte{0, 0x64, 0xff, 0x9b}), 96)) && scopeOf(netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))) != public:
		return special // NAT64 would carry it to that IPv4 address
	}
	return public
}
