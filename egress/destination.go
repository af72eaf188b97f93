package egress

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"

	"sbx/internal/config"
)

// A Destination is a place that a policy lets data travel to.
type Destination struct {
	Grant string // the model, rule, preset or service that opens it, for the person
	hosts hostPattern
	needs config.Reach // the narrowest class that may go there, named hosts aside
}

// Destinations returns all that cfg grants in its mode. It looks nothing up, so a name that
// could lead anywhere counts as public; and it takes no account of denies.
func Destinations(ctx context.Context, cfg Config) (all []Destination, err error) {
	names, err := newResolver(cfg.Network.Hosts)
	if err != nil {
		return nil, err
	}
	expanded, err := expand(ctx, cfg)
	if err != nil {
		return nil, err
	}
	for _, r := range expanded.allow {
		d := Destination{Grant: r.text, hosts: r.hosts, needs: config.ToPublic}
		if r.localOnly {
			d.needs = config.OnNetwork
		}
		if !r.hosts.wild && !slices.Contains(expanded.remote, r.text) {
			d.needs = names.reachOf(r.hosts.target, d.needs)
		}
		if cfg.Mode == config.Offline && d.needs == config.ToPublic {
			if !r.hosts.wild && (!r.mirror || !r.hosts.looksLocal()) {
				continue
			}
			d.needs = config.OnNetwork
		}
		all = append(all, d)
	}
	for _, m := range cfg.Models {
		_, to, err := parseEndpoint(m.Model)
		if err != nil || Permitted(cfg.Mode, m.Model) != nil {
			continue // the proxy would not take it
		}
		d := Destination{Grant: fmt.Sprintf("model %q", cmp.Or(m.Name, m.Endpoint)), hosts: hostPattern{target: to}, needs: config.ToPublic}
		if IsLocal(m.Model) {
			d.needs = names.reachOf(to, config.OnNetwork)
		}
		all = append(all, d)
	}
	return all, nil
}

// reachOf tells how far away to is, if that takes no look-up.
func (r *resolver) reachOf(to target, otherwise config.Reach) config.Reach {
	switch addrs := r.known(to); {
	case addrs == nil:
		return otherwise
	case slices.ContainsFunc(addrs, netip.Addr.IsLoopback):
		return config.OnMachine
	case scopeOf(addrs[0]) == local:
		return config.OnNetwork
	}
	return config.ToPublic
}

// Admits reports whether paths of the class may travel to d.
func (d Destination) Admits(class config.Class) bool {
	order := []config.Reach{config.OnMachine, config.OnNetwork, config.ToNamed, config.ToPublic}
	if slices.Index(order, class.Reach) >= slices.Index(order, d.needs) {
		return true
	}
	return !d.hosts.wild && slices.ContainsFunc(class.Hosts, func(host string) bool {
		named, err := parseHostPattern(host)
		return err == nil && named.matches(d.hosts.target)
	})
}
