package egress

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"sbx/internal/config"
)

// isServed reports whether a service stands in for the main registry of the preset of that name.
func isServed(cfg Config, name string) bool {
	_, listed := cfg.Services[name]
	p, _ := findPreset(name) // an unknown one follows nothing
	return listed && p.follow != nil
}

// addService grants the form that the mode picks, and points the tools inside at it.
func (e *expansion) addService(ctx context.Context, cfg Config, name string) error {
	service, owner := cfg.Services[name], "service:"+name
	manager, _ := findPreset(name) // most services are no package source
	form, chosen := service.In(cfg.Mode)
	leftOut := chosen == ""
	if leftOut { // its package manager still asks there, and is told why it cannot
		chosen = service.Remote
	}
	address, err := url.Parse(chosen)
	if err != nil {
		return err
	}
	to, err := urlTarget(address)
	if err != nil {
		return err
	}
	if manager.follow != nil {
		if err := e.addManager(ctx, cfg, name, manager, address); err != nil {
			return err
		}
	}
	if leftOut {
		rules, err := rulesOf(owner, false, []string{to.String()})
		e.leftOut = append(e.leftOut, rules...)
		return err
	}
	if form == config.Remote {
		e.remote = append(e.remote, owner)
	} else if err := checkLocal(cfg, to); err != nil {
		return err
	}

	place := ruleUnder(to, address)
	texts := []string{place}
	if manager.strays {
		texts[0] = to.String()
	}
	if manager.follow != nil && slices.Contains(manager.hosts, to.host) { // a public registry is several hosts
		texts = append(texts, manager.hosts...)
	}
	for _, method := range service.Methods {
		texts = append(texts, method+" "+place)
	}
	rules, err := rulesOf(owner, true, texts)
	for i := range rules {
		rules[i].place = place
		rules[i].localOnly, rules[i].redirects = form == config.Local, form == config.Remote && manager.redirects
	}
	e.allow, e.env = append(e.allow, rules...), append(e.env, service.VariableFor(name)+"="+chosen)
	return err
}

// addManager sets up a package manager for its service. A preset that is listed too keeps its other registries.
func (e *expansion) addManager(ctx context.Context, cfg Config, name string, manager preset, address *url.URL) (err error) {
	listed := slices.ContainsFunc(cfg.Network.Allow, func(entry string) bool {
		its, isPreset := presetName(entry)
		return isPreset && its == name
	})
	var found registries
	if listed || manager.asksForService {
		if found, err = manager.registries(ctx, cfg); err != nil && (listed || !errors.Is(err, errNoTool)) {
			return err
		}
	}
	if !listed {
		found.Others = nil
		found.sources = slices.DeleteFunc(found.sources, func(s aptSource) bool { return !s.main })
	}
	manager.follow(&found, address)
	e.show(found)
	rules, err := rulesOf("preset:"+name, true, found.Others)
	e.allow = append(e.allow, rules...)
	return err
}

// refuseLeftOut explains a refusal of to, which has no port in a look-up, when a service would have granted it.
func (j *Judge) refuseLeftOut(to target) *refusal {
	for _, r := range j.leftOut {
		if r.hosts.matches(to) || to.port == 0 && r.hosts.covers(to.host) {
			return refuse(ruleOffline, "the mode is offline, and %s has no local form, so it is left out. To use it, give it one in sbx.toml, or set mode to mixed", r.text)
		}
	}
	return nil
}

// checkLocal looks nothing up. The proxy holds a name to local addresses when it dials.
func checkLocal(cfg Config, to target) error {
	names, err := newResolver(cfg.Network.Hosts)
	if err != nil {
		return err
	}
	switch addrs := names.known(to); {
	case addrs == nil && !to.looksLocal():
		return fmt.Errorf("the local form names %s, which could lead anywhere: pin it to its address in hosts under [network], or make it the remote form", to.host)
	case addrs != nil && scopeOf(addrs[0]) != local:
		return fmt.Errorf("the local form leads to %s, which is not on this machine or a private network: make it the remote form", addrs[0])
	}
	return nil
}
