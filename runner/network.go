package runner

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"sbx/egress"
	"sbx/runner/models"
	"sbx/sandbox"
)

func proxyURL() string { return "http://127.0.0.1:" + strconv.Itoa(sandbox.ProxyPort) }

// useProxy makes proxy the way out of the containers that are started from now on.
func (s *supervisor) useProxy(proxy *egress.Proxy, usable []egress.Model) {
	s.sealMu.Lock()
	defer s.sealMu.Unlock()
	s.proxy, s.modelPorts = proxy, nil
	// A model on the host's loopback appears inside at the same address, for commands and other agents.
	// The loop has no need of that, and its dev server may want the port.
	for _, model := range usable {
		if port := models.LoopbackPort(model.Model); port != 0 && (!s.looping || s.flags.Agent != "") && !slices.Contains(s.modelPorts, port) {
			s.modelPorts = append(s.modelPorts, port)
		}
	}
}

// connect gives a new container its only way out.
func (s *supervisor) connect(container *sandbox.Container) error {
	listener, err := container.Listen(s.ctx, sandbox.ProxyPort)
	if err != nil {
		return err
	}
	if container.Redirects() != nil {
		s.proxy.Serve(listener)
		return s.mirrorLocalPorts(container)
	}
	queries, err := container.Queries(s.ctx)
	if err != nil {
		return err
	}
	s.proxy.ServeCapture(egress.Capture{
		Conns: listener, Destination: sandbox.Destination,
		Queries: queries, NameServer: sandbox.NameServer, Addresses: sandbox.NamedAddresses,
	})
	return s.mirrorLocalPorts(container)
}

// reconnect brings the running containers' ports into line with the proxy's new policy.
func (s *supervisor) reconnect() (err error) {
	s.sealMu.Lock()
	defer s.sealMu.Unlock()
	for _, container := range s.containers {
		if !container.Ended() {
			err = errors.Join(err, s.mirrorLocalPorts(container))
		}
	}
	return err
}

// mirrorLocalPorts makes the granted ports of the host's loopback, and no others, appear inside.
func (s *supervisor) mirrorLocalPorts(container *sandbox.Container) (err error) {
	wanted := slices.Concat(s.proxy.LocalPorts(), s.modelPorts, []uint16{sandbox.ProxyPort})
	for _, port := range container.Listening() {
		if !slices.Contains(wanted, port) {
			container.Unlisten(port)
		}
	}
	for _, port := range wanted {
		if slices.Contains(container.Listening(), port) {
			continue
		}
		listener, failure := container.Listen(s.ctx, port)
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("localhost:%d is granted, but cannot appear inside while a program there has that port: %w", port, failure))
			continue
		}
		s.proxy.ServeLocal(listener, port)
	}
	return err
}
