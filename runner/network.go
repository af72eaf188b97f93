package runner

import (
	"net/netip"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"sbx/egress"
	"sbx/internal/config"
	"sbx/internal/money"
	"sbx/internal/record"
	"sbx/limits"
	"sbx/sandbox"
)

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// proxyAddress is where the proxy listens inside, on a port that no dev server wants.
var proxyAddress = netip.AddrPortFrom(loopback, 983)

func proxyURL() string { return "http://" + proxyAddress.String() }

func (s *supervisor) openProxy(models []egress.Model) error {
	s.account = s.Run.account(limits.Caps{Run: s.settings.Budget.USD, Daily: s.settings.Budget.DailyUSD})
	if err := s.account.ForfeitOpen(); err != nil {
		return err
	}
	proxy, err := egress.New(s.ctx, egress.Config{
		Mode: s.settings.Mode, Network: s.settings.Network, Secrets: s.settings.Secrets, Models: models,
		Account: s.account, Record: s.record, CacheDir: filepath.Join(s.Project.Cache, "presets"),
		OnRefusal: s.onRefusal, OnFault: s.halt,
	})
	if err != nil {
		return err
	}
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
	return nil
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

// refusals keeps the person from being told of one host twice, or of hosts without end.
type refusals struct {
	mu    sync.Mutex
	hosts []string
}

func (s *supervisor) onRefusal(request record.Request) {
	if request.Rule == egress.RuleBudget {
		s.overBudget.Store(&request.Reason)
		if s.looping { // the run pauses, and says so then
			return
		}
	}
	const mostHosts = 20
	s.refusals.mu.Lock()
	defer s.refusals.mu.Unlock()
	if len(s.refusals.hosts) < mostHosts && !slices.Contains(s.refusals.hosts, request.Host) {
		s.refusals.hosts = append(s.refusals.hosts, request.Host)
		s.say("refused %s %s: %s", request.Method, request.Host, request.Reason)
	}
}

// spent is for showing. A ledger that cannot be read stops paid calls by itself.
func (s *supervisor) spent() money.Micros {
	if s.account == nil {
		return 0
	}
	totals, _ := s.account.Totals()
	return totals.Spent
}
