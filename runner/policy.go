package runner

import (
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"sbx/egress"
	"sbx/internal/config"
	"sbx/internal/money"
	"sbx/internal/record"
	"sbx/limits"
	"sbx/runner/models"
)

func (s *supervisor) openProxy(usable []egress.Model) error {
	s.account = s.Run.account(limits.Caps{Run: s.settings.Budget.USD, Daily: s.settings.Budget.DailyUSD, Tokens: int64(s.settings.Budget.Tokens)})
	if err := s.account.ForfeitOpen(); err != nil {
		return err
	}
	if err := s.checkCurrent(); err != nil {
		return err
	}
	s.steering.models = usable
	proxy, err := egress.New(s.ctx, s.policyOf(s.settings))
	if err != nil {
		return err
	}
	s.useProxy(proxy, usable)
	return nil
}

// policyOf returns what egress needs to describe c.
func (p *Project) policyOf(c config.Config, usable []egress.Model) egress.Config {
	return egress.Config{
		Mode: c.Mode, Network: c.Network, Services: c.Services, Secrets: c.Secrets, Models: usable,
		CacheDir: filepath.Join(p.Cache, "presets"),
	}
}

// likelyPolicy returns the policy that the run would start with under c, as far as that can be told without asking a server.
func (r *Run) likelyPolicy(c config.Config) egress.Config {
	c.Models = r.Flags.WithEndpoint(c.Models)
	usable := models.Usable(&c, r.Flags.Wish)
	policy := r.Project.policyOf(c, usable)
	policy.RunName, policy.Network.Image = r.Name, r.pinnedSettings()
	return policy
}

// policyOf returns the proxy's settings under c's mode, network and services. The rest is as the run started.
func (s *supervisor) policyOf(c config.Config) egress.Config {
	policy := s.Project.policyOf(c, s.steering.models)
	policy.RunName, policy.Secrets, policy.SentDir = s.Name, s.settings.Secrets, s.path(sentFolder)
	policy.Account, policy.Record, policy.OnRefusal, policy.OnFault = s.account, s.record, s.onRefusal, s.halt
	policy.Publishing = s.publishing()
	policy.Publishing.Reviewing = s.reviewing.Load
	policy.OnCall, policy.OnReply = s.onCall, s.onReply
	policy.Network.Image = s.image.settings
	policy.TakeBack = func(deny string) string {
		s.steering.saving.Lock()
		defer s.steering.saving.Unlock()
		return s.takeBack(deny)
	}
	return policy
}

// refusals keeps the person from being told of one thing twice, or of things without end.
type refusals struct {
	mu   sync.Mutex
	told []string
}

// forget is for when the policy changes, after which the same refusal is news again.
func (r *refusals) forget() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.told = nil
}

func (s *supervisor) onRefusal(request record.Request) {
	if request.Rule == egress.RuleBudget {
		s.overBudget.Store(&request.Reason)
		s.other.turn.Load().onCap(request.Reason)
		if s.looping { // the run pauses, and says so then
			return
		}
		s.warnOnce("a cap is reached, so paid calls are refused")
	}
	if s.other.isNoNews(request) {
		return
	}
	const most = 20
	s.refusals.mu.Lock()
	defer s.refusals.mu.Unlock()
	what := request.Method + " " + request.Host
	if request.Port != 0 && request.Port != 443 {
		what += fmt.Sprint(":", request.Port)
	}
	if len(s.refusals.told) < most && !slices.Contains(s.refusals.told, what) {
		s.say("refused %s (rule: %s): %s", what, request.Rule, request.Reason)
		if s.refusals.told = append(s.refusals.told, what); len(s.refusals.told) == most {
			s.say("further refusals are only recorded: `sbx log --name %s` lists them", s.Name)
		}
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

// recordProbes writes what sbx asked of model servers before the run had a record.
func (s *supervisor) recordProbes() error {
	for _, probe := range models.TakeProbes() {
		if _, err := s.record.Append(record.Entry{Kind: record.KindProbe, Probe: &probe}); err != nil {
			return err
		}
	}
	return nil
}
