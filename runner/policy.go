package runner

import (
	"path/filepath"
	"slices"
	"sync"

	"sbx/egress"
	"sbx/internal/money"
	"sbx/internal/record"
	"sbx/limits"
)

func (s *supervisor) openProxy(models []egress.Model) error {
	s.account = s.Run.account(limits.Caps{Run: s.settings.Budget.USD, Daily: s.settings.Budget.DailyUSD})
	if err := s.account.ForfeitOpen(); err != nil {
		return err
	}
	proxy, err := egress.New(s.ctx, egress.Config{
		Mode: s.settings.Mode, Network: s.settings.Network, Services: s.settings.Services, Secrets: s.settings.Secrets, Models: models,
		Account: s.account, Record: s.record, CacheDir: filepath.Join(s.Project.Cache, "presets"), SentDir: s.path(sentFolder),
		OnRefusal: s.onRefusal, OnFault: s.halt,
	})
	if err != nil {
		return err
	}
	s.useProxy(proxy, models)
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
