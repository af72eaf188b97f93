package egress

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"sbx/internal/config"
	"sbx/internal/render"
)

// A preset is a name for the places that one package manager installs from.
type preset struct {
	hosts []string
	// ask, when set, reads the person's own settings in place of hosts.
	ask func(context.Context, Config) (registries, error)
	// follow, when set, points the tool at a service in place of its main registry.
	follow func(found *registries, service *url.URL)
	// asksForService is set when a service needs the person's settings even without the preset.
	asksForService bool
	// strays is set when a registry's downloads lie outside its URL's path.
	strays bool
	// redirects is set when the main registry may send a download on to a storage host.
	redirects bool
}

func presetName(text string) (string, bool) {
	return strings.CutPrefix(strings.TrimSpace(text), "preset:")
}

func findPreset(name string) (preset, error) {
	switch name {
	case "go":
		return preset{ask: goTool().orImage(goInImage, "GOPROXY"), follow: followGo, asksForService: true, redirects: true}, nil
	case "npm":
		return preset{ask: askNpm, follow: followNpm}, nil
	case "pip":
		return preset{hosts: []string{"pypi.org", "files.pythonhosted.org"}, follow: followPip, strays: true}, nil
	case "cargo":
		return preset{hosts: []string{cratesIndex, "static.crates.io"}, follow: followCargo, strays: true}, nil
	case "maven":
		return preset{hosts: []string{"repo.maven.apache.org", "repo1.maven.org"}, follow: followMaven}, nil
	case "apt":
		return preset{ask: askApt, follow: followApt, asksForService: true, strays: true}, nil
	case "github":
		return preset{hosts: []string{
			gitHub, "api.github.com", "codeload.github.com",
			"raw.githubusercontent.com", "objects.githubusercontent.com", "release-assets.githubusercontent.com",
		}}, nil
	}
	const known = "go, npm, pip, cargo, maven, apt or github"
	return preset{}, fmt.Errorf("there is no preset %q: use preset: with %s%s", name, known,
		render.DidYouMean(name, strings.Fields(strings.NewReplacer(",", "", " or", "").Replace(known))))
}

func (p preset) registries(ctx context.Context, cfg Config) (registries, error) {
	if p.ask == nil {
		return registries{Main: p.hosts}, nil
	}
	return p.ask(ctx, cfg)
}

// An expansion is the person's lists with presets and services spelt out, and what makes tools inside follow them.
type expansion struct {
	allow, deny []rule
	leftOut     []rule   // the remote forms of services that the mode leaves with none
	remote      []string // the text of rules that count as remote at any address
	env         []string
	files       map[string]string // by path inside
}

func expand(ctx context.Context, cfg Config) (e expansion, err error) {
	e.files = map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(cfg.Services)) {
		if err := e.addService(ctx, cfg, name); err != nil {
			return e, fmt.Errorf("[service.%s]: %w", name, err)
		}
	}
	for _, entry := range cfg.Network.Allow {
		if name, isPreset := presetName(entry); isPreset && isServed(cfg, name) {
			continue
		}
		rules, found, err := expandEntry(ctx, cfg, entry)
		if err != nil {
			return e, fmt.Errorf("allow under [network]: %w", err)
		}
		if cfg.Mode != config.Offline && len(rules) > 0 && rules[0].redirects { // even a local proxy may send a download anywhere
			e.remote = append(e.remote, rules[0].text)
		}
		e.allow = append(e.allow, rules...)
		e.show(found)
	}
	e.allow = byReach(e.allow)
	if err := e.addLimits(cfg.Network.Publish); err != nil {
		return e, err
	}
	for _, entry := range cfg.Network.Deny {
		rules, _, err := expandEntry(ctx, cfg, entry)
		if err != nil {
			return e, fmt.Errorf("deny under [network]: %w", err)
		}
		e.deny = append(e.deny, rules...)
	}
	return e, nil
}

// byReach puts first the rules that reach furthest, since a permit has the reach of the first rule that matches.
// A service's local form stays ahead of a rule that would take its own URL, and let that lead to a public address.
func byReach(rules []rule) []rule {
	var held, redirecting, mirrors, plain []rule
	for _, r := range rules {
		takesIt := func(other rule) bool {
			return other.redirects && strings.HasPrefix(r.place, strings.TrimSuffix(other.spelt, "**"))
		}
		switch {
		case r.localOnly && slices.ContainsFunc(rules, takesIt):
			held = append(held, r)
		case r.redirects:
			redirecting = append(redirecting, r)
		case r.mirror:
			mirrors = append(mirrors, r)
		default:
			plain = append(plain, r)
		}
	}
	return slices.Concat(held, redirecting, mirrors, plain)
}

// show passes a tool's settings inside.
func (e *expansion) show(found registries) {
	for _, name := range slices.Sorted(maps.Keys(found.Env)) {
		e.env = append(e.env, name+"="+found.Env[name])
	}
	maps.Copy(e.files, found.files)
	if found.lists == nil {
		maps.Copy(e.files, aptFiles(found.sources))
	}
}

func expandEntry(ctx context.Context, cfg Config, entry string) ([]rule, registries, error) {
	name, isPreset := presetName(entry)
	if !isPreset {
		r, err := parseRule(entry)
		return []rule{r}, registries{}, err
	}
	p, err := findPreset(name)
	if err != nil {
		return nil, registries{}, err
	}
	found, err := p.registries(ctx, cfg)
	if err != nil {
		return nil, found, fmt.Errorf("preset:%s: %w; or list the registry's host in place of the preset", name, err)
	}
	rules, err := rulesOf("preset:"+name, p.ask != nil, slices.Concat(found.Main, found.Others))
	for i := range rules {
		rules[i].redirects = p.redirects && i < len(found.Main)
	}
	return rules, found, err
}

// rulesOf parses the rules that a preset or a service stands for.
func rulesOf(owner string, mirror bool, texts []string) (rules []rule, err error) {
	for _, text := range texts {
		r, err := parseRule(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", owner, err)
		}
		r.text, r.mirror = owner, mirror
		rules = append(rules, r)
	}
	return rules, nil
}

// registries are what a tool's settings say, with each URL as grant returns it.
type registries struct {
	Main   []string          `json:"main"`   // the rules that a service replaces
	Others []string          `json:"others"` // such as a checksum database
	Env    map[string]string `json:"env"`
	Read   []string          `json:"read"` // the files in which the tool finds those settings

	files   map[string]string // by path inside
	sources []aptSource
	lists   []string // an image's own files, which hold those sources already
}

func (r *registries) set(name, value string) {
	if r.Env == nil {
		r.Env = map[string]string{}
	}
	r.Env[name] = value
}

// grant adds a rule for reading under a registry's URL, and returns the URL without its user, password
// and query. A token in its path stays, since nothing tells it from a folder.
func grant(rules *[]string, rawURL string) (string, error) {
	u, err := url.Parse(rawURL)
	if err != nil {
		return "", errors.New("a registry in its settings is not a URL") // err would quote the password
	}
	to, err := urlTarget(u)
	if err != nil {
		return "", fmt.Errorf("a registry in its settings: %w", err)
	}
	if text := ruleUnder(to, u); !slices.Contains(*rules, text) {
		*rules = append(*rules, text)
	}
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}).String(), nil
}

// ruleUnder is the rule for reading all below u, which leads to to.
func ruleUnder(to target, u *url.URL) string {
	return to.String() + strings.TrimRight(u.EscapedPath(), "/") + "/**"
}
