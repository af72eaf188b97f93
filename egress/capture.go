package egress

import (
	"context"
	"net"
	"net/netip"
)

// A Capture is the proxy port of a container whose kernel redirects all else to it, so that
// tools need not know of the proxy.
type Capture struct {
	Conns       net.Listener
	Destination func(net.Conn) (to netip.AddrPort, redirected bool)
	Queries     net.PacketConn
	NameServer  netip.Addr   // the first of Addresses that is used
	Addresses   netip.Prefix // IPv4, to give to names
}

// ServeCapture is Serve for a Capture.
func (p *Proxy) ServeCapture(c Capture) {
	const dnsPort = 53
	names := &nameService{judge: p.judgeName, book: newAddressBook(c.Addresses, c.NameServer)}
	p.spawn(c.Queries, func() {
		defer context.AfterFunc(p.life, func() { _ = c.Queries.Close() })()
		names.serveDatagrams(c.Queries)
	})
	p.serve(c.Conns, func(client *clientConn) bool {
		to, redirected := c.Destination(client.accepted)
		switch {
		case redirected && to == netip.AddrPortFrom(c.NameServer, dnsPort):
			p.spawn(client, func() { names.serveStream(client) })
		case redirected:
			p.spawn(client, func() { p.openTunnel(client, target{names.book.hostAt(to.Addr()), to.Port()}) })
		}
		return redirected
	})
}
