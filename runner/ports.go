package runner

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"sbx/sandbox"
)

// Ports are the servers inside that are shown on the host's loopback, as HOST:INSIDE pairs
// between spaces. Being text keeps Flags comparable.
type Ports string

type portPair struct{ host, inside uint16 }

func parsePortPair(text string) (portPair, error) {
	first, second, both := strings.Cut(strings.TrimSpace(text), ":")
	if !both {
		second = first
	}
	host, badHost := strconv.ParseUint(first, 10, 16)
	inside, badInside := strconv.ParseUint(second, 10, 16)
	if badHost != nil || badInside != nil || host == 0 || inside == 0 {
		return portPair{}, errors.New("write a port from 1 to 65535, or two as HOST:INSIDE; the address is always loopback")
	}
	return portPair{uint16(host), uint16(inside)}, nil
}

// With returns p and one more, given as PORT or HOST:INSIDE.
func (p Ports) With(text string) (Ports, error) {
	more, err := parsePortPair(text)
	if err != nil {
		return p, err
	}
	if strings.Contains(" "+string(p), fmt.Sprintf(" %d:", more.host)) {
		return p, fmt.Errorf("port %d of this machine is given twice", more.host)
	}
	return Ports(strings.TrimSpace(fmt.Sprintf("%s %d:%d", p, more.host, more.inside))), nil
}

// showPorts shows the servers that --port names, for as long as container runs.
func (s *supervisor) showPorts(container *sandbox.Container) error {
	for text := range strings.FieldsSeq(string(s.flags.Ports)) {
		pair, err := parsePortPair(text)
		if err == nil {
			err = s.showPort(container, pair)
		}
		if err != nil {
			return fmt.Errorf("--port %s: %w", text, err)
		}
	}
	return nil
}

func (s *supervisor) showPort(container *sandbox.Container, pair portPair) error {
	if slices.Contains(container.Listening(), pair.inside) {
		return fmt.Errorf("port %d inside leads to the proxy or to a granted localhost port: have the server use another", pair.inside)
	}
	for _, addr := range []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()} {
		address := netip.AddrPortFrom(addr, pair.host)
		listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(address))
		switch {
		case addr.Is6() && (errors.Is(err, syscall.EADDRNOTAVAIL) || errors.Is(err, syscall.EAFNOSUPPORT)): // IPv6 is turned off
			continue
		case errors.Is(err, syscall.EADDRINUSE):
			return fmt.Errorf("%s is taken on this machine: end what listens there, or pick another port with --port HOST:%d", address, pair.inside)
		case err != nil:
			return fmt.Errorf("%w: pick another port of this machine with --port HOST:%d", err, pair.inside)
		}
		container.CloseAtEnd(listener)
		s.proxy.ServeVisitors(listener, pair.inside, func() (net.Conn, error) { return container.Dial(s.ctx, pair.inside) })
	}
	s.say("port %d inside is at localhost:%d", pair.inside, pair.host)
	return nil
}
