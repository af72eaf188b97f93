package runner

import (
	"net/netip"
	"net/url"
	"slices"
	"strconv"

	"sbx/egress"
	"sbx/internal/config"
	"sbx/sandbox"
)

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// proxyAddress is where the proxy listens inside, on a port that no dev server wants.
var proxyAddress = netip.AddrPortFrom(loopback, 983)

func proxyURL() string { return "http://" + proxyAddress.String() }

// useProxy makes proxy the way out of the containers that are started from now on.
func (s *supervisor) useProxy(proxy *egress.Proxy, models []egress.Model) {
	s.sealMu.Lock()
	defer s.sealMu.Unlock()
	s.proxy, s.localPorts = proxy, proxy.LocalPorts()
	// A model on the host's loopback appears inside at the same address, for commands.
	// The loop has no need of that, and its dev server may want the port.
	for _, model := range models {
		if port := loopbackPort(model.Model); port != 0 && !s.looping && !slices.Contains(s.localPorts, port) {
			s.localPorts = append(s.localPorts, port)
		}
	}
}

func loopbackPort(model config.Model) uint16 {
	endpoint, err := url.Parse(model.Endpoint)
	if err != nil || endpoint.Scheme != "http" || endpoint.Hostname() != "localhost" && endpoint.Hostname() != loopback.String() {
		return 0
	}
	port, _ := strconv.ParseUint(endpoint.Port(), 10, 16)
	return uint16(port)
}

// connect gives a new container its only way out.
func (s *supervisor) connect(container *sandbox.Container) error {
	listener, err := container.Listen(s.ctx, proxyAddress)
	if err != nil {
		return err
	}
	s.proxy.Serve(listener)
	for _, port := range s.localPorts {
		listener, err := container.Listen(s.ctx, netip.AddrPortFrom(loopback, port))
		if err != nil {
			return err
		}
		s.proxy.ServeLocal(listener, port)
	}
	return nil
}
