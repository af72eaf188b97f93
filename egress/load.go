package egress

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"sbx/internal/config"
	"sbx/internal/record"
	"sbx/limits"
	"sbx/limits/publish"
)

// A Config is one run's policy. Its functions are called from many goroutines, before the
// client is answered. They must return quickly, and must not call Close, which waits for them.
type Config struct {
	RunName  string // for the command that a refusal suggests
	Mode     config.Mode
	Network  config.Network
	Services map[string]config.Service
	Secrets  []config.Secret
	Models   []Model
	Account  *limits.Account
	Record   *record.Writer
	CacheDir string // for the answers of slow tools
	SentDir  string // for copies of what remote models are sent

	OnRefusal func(record.Request)               // Rule is RuleBudget when a cap refused it
	OnFault   func(error)                        // the record or the ledger failed: the run must halt
	TakeBack  func(deny string) (command string) // for a deny that a command lifts, or else ""

	OnCall CallHook // alone of these, it may block

	OnReply ReplyHook

	Publishing Publishing

	bound []record.Secret // set at the start, so that no later grant moves a secret
}

// judging is the part of a Proxy that its Config decides.
type judging struct {
	started   Config // Update changes none of its secrets and models
	policy    currentPolicy
	updating  sync.Mutex
	secrets   []*secret
	models    []*model // in the order of every policy's endpoints
	account   *limits.Account
	lookups   *lookups
	redirects redirects
	counts    publish.Counts
	publishes *semaphore.Weighted // a place for each whose body is held
}

func (p *Proxy) load(ctx context.Context, cfg Config) error {
	cfg.Secrets, cfg.Models = slices.Clone(cfg.Secrets), slices.Clone(cfg.Models)
	p.started, p.account, p.journal.policy = cfg, cfg.Account, &p.policy
	p.lookups = newLookups()
	p.counts.Dir, p.publishes = cfg.Publishing.Dir, semaphore.NewWeighted(maxPublishes)
	p.upstream = newUpstream(p.life)
	first, err := p.prepare(ctx, cfg)
	if err != nil {
		return err
	}
	p.started.bound = first.described.Secrets
	for i, from := range cfg.Secrets {
		from.Hosts = p.started.bound[i].Hosts
		s, err := loadSecret(ctx, from)
		if err != nil {
			return fmt.Errorf("secret %s: %w", from.Name, err)
		}
		p.secrets = append(p.secrets, s)
	}
	for i, from := range cfg.Models {
		m, err := p.newModel(from, first.endpoints[i])
		if err != nil {
			return fmt.Errorf("model %q: %w", from.Name, err)
		}
		p.models = append(p.models, m)
	}
	if p.authority, err = newAuthority(); err != nil {
		return fmt.Errorf("make the proxy's CA: %w", err)
	}
	_, err = p.journal.adopt(first)
	return err
}

// settings returns what presets and services ask to be set inside.
func (p *Proxy) settings() expansion { return p.policy.Load().expanded }
