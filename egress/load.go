package egress

import (
	"context"
	"fmt"

	"sbx/internal/config"
	"sbx/internal/record"
	"sbx/limits"
)

// A Config is one run's policy. Its functions are called from many goroutines, before the
// client is answered. They must return quickly, and must not call Close, which waits for them.
type Config struct {
	Mode     config.Mode
	Network  config.Network
	Services map[string]config.Service
	Secrets  []config.Secret
	Models   []Model
	Account  *limits.Account
	Record   *record.Writer
	CacheDir string // for the answers of slow tools
	SentDir  string // for copies of what remote models are sent

	OnRefusal func(record.Request) // Rule is RuleBudget when a cap refused it
	OnFault   func(error)          // the record or the ledger failed: the run must halt
}

// judging is the part of a Proxy that its Config decides.
type judging struct {
	mode     config.Mode
	policy   policy
	expanded expansion
	secrets  []*secret
	models   []*model
	account  *limits.Account
	resolver *resolver
}

func (p *Proxy) load(ctx context.Context, cfg Config) (err error) {
	p.mode, p.account = cfg.Mode, cfg.Account
	if p.resolver, err = newResolver(cfg.Network.Hosts); err != nil {
		return err
	}
	if p.upstream, err = newUpstream(p.life, cfg.Network.CA); err != nil {
		return err
	}
	if p.expanded, err = expand(ctx, cfg); err != nil {
		return err
	}
	p.policy = policy{p.expanded.allow, p.expanded.deny}
	for _, from := range cfg.Secrets {
		s, err := loadSecret(ctx, from)
		if err != nil {
			return fmt.Errorf("secret %s: %w", from.Name, err)
		}
		p.secrets = append(p.secrets, s)
	}
	for _, from := range cfg.Models {
		m, err := p.newModel(from)
		if err != nil {
			return err
		}
		p.models = append(p.models, m)
	}
	if p.authority, err = newAuthority(); err != nil {
		return fmt.Errorf("make the proxy's CA: %w", err)
	}
	return nil
}

// settings returns what presets and services ask to be set inside.
func (p *Proxy) settings() expansion { return p.expanded }
