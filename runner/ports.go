package runner

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"sbx/internal/frame"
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

const (
	portsService = "ports"

	kindPorts frame.Kind = 1
	kindShown frame.Kind = 2
)

// showPorts shows servers until container ends, or until the listeners are closed. It may return some with an error.
func (s *supervisor) showPorts(container *sandbox.Container, ports Ports, say func(string)) (listeners []net.Listener, err error) {
	for text := range strings.FieldsSeq(string(ports)) {
		pair, err := parsePortPair(text)
		if err == nil {
			var more []net.Listener
			more, err = s.showPort(container, pair)
			listeners = append(listeners, more...)
		}
		if err != nil {
			return listeners, fmt.Errorf("--port %s: %w", text, err)
		}
		say(fmt.Sprintf("port %d inside is at localhost:%d", pair.inside, pair.host))
	}
	return listeners, nil
}

func (s *supervisor) showPort(container *sandbox.Container, pair portPair) (listeners []net.Listener, err error) {
	if slices.Contains(container.Listening(), pair.inside) {
		return listeners, fmt.Errorf("port %d inside leads to the proxy or to a granted localhost port: have the server use another", pair.inside)
	}
	for _, addr := range []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()} {
		address := netip.AddrPortFrom(addr, pair.host)
		listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(address))
		switch {
		case addr.Is6() && (errors.Is(err, syscall.EADDRNOTAVAIL) || errors.Is(err, syscall.EAFNOSUPPORT)): // IPv6 is turned off
			continue
		case errors.Is(err, syscall.EADDRINUSE):
			return listeners, fmt.Errorf("%s is taken on this machine: end what listens there, or pick another port with --port HOST:%d", address, pair.inside)
		case err != nil:
			return listeners, fmt.Errorf("%w: pick another port of this machine with --port HOST:%d", err, pair.inside)
		}
		container.CloseAtEnd(listener)
		listeners = append(listeners, listener)
		s.proxy.ServeVisitors(listener, pair.inside, func() (net.Conn, error) { return container.Dial(s.ctx, pair.inside) })
	}
	return listeners, nil
}

// borrowPorts has the run's supervisor show ports, for as long as the connection is open.
func (r *Run) borrowPorts(ctx context.Context, ports Ports, console Console) (*frame.Conn, error) {
	conn, err := r.ask(ctx, portsService, 10*time.Second)
	if err != nil {
		return nil, fmt.Errorf("ask run %s for --port: %w", r.Name, err)
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	var answer shownPorts
	if err = errors.Join(conn.Send(kindPorts, ports), conn.Receive(kindShown, &answer)); err == nil && answer.Error != "" {
		err = errors.New(answer.Error)
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	for _, line := range answer.Said {
		console.Say(line)
	}
	return conn, nil
}

type shownPorts struct {
	Said  []string
	Error string
}

// servePorts shows a guest's ports, but for those that the run shows already.
func (s *supervisor) servePorts(conn *frame.Conn) {
	var asked Ports
	if conn.Send(kindHeard, nil) != nil || conn.Receive(kindPorts, &asked) != nil {
		return
	}
	wanted := slices.DeleteFunc(strings.Fields(string(asked)), func(pair string) bool {
		return slices.Contains(strings.Fields(string(s.flags.Ports)), pair)
	})
	var answer shownPorts
	var listeners []net.Listener
	container, err := s.container(agent)
	if err == nil {
		listeners, err = s.showPorts(container, Ports(strings.Join(wanted, " ")), func(line string) { answer.Said = append(answer.Said, line) })
	}
	if err != nil {
		answer.Error = err.Error()
	}
	if conn.Send(kindShown, answer) == nil && err == nil {
		_, _ = conn.Read() // until the guest leaves
	}
	for _, listener := range listeners {
		_ = listener.Close() // the container's end may have been first
	}
}
