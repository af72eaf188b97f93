package egress

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
)

// A preset is a name for the places that one package manager installs from.
type preset struct {
	hosts []string
	tool  *tool // when set, the person's own settings say where
}

func presetName(text string) (string, bool) {
	return strings.CutPrefix(strings.TrimSpace(text), "preset:")
}

func findPreset(name string) (preset, error) {
	switch name {
	case "go":
		return preset{tool: &tool{
			name:      "go",
			args:      []string{"env", "-json", "GOPROXY", "GOSUMDB", "GONOSUMDB", "GONOPROXY", "GOENV", "GOROOT"},
			env:       []string{"GOTOOLCHAIN=local"}, // or asking could download another Go
			envPrefix: "GO",
			read:      readGoSettings,
		}}, nil
	case "npm":
		return preset{tool: &tool{
			name:      "npm",
			args:      []string{"config", "list", "--json", "--no-update-notifier", "--logs-max=0"},
			envPrefix: "NPM_CONFIG_",
			read:      readNpmSettings,
		}}, nil
	case "pip":
		return preset{hosts: []string{"pypi.org", "files.pythonhosted.org"}}, nil
	case "cargo":
		return preset{hosts: []string{"index.crates.io", "static.crates.io"}}, nil
	}
	return preset{}, fmt.Errorf("there is no preset %q: use preset:go, preset:npm, preset:pip or preset:cargo", name)
}

// An expansion is the person's lists with presets and services spelt out, and what makes tools inside follow them.
type expansion struct {
	allow, deny []rule
	remote      []string // the text of rules that count as remote at any address
	env         []string
	files       map[string]string // by path inside
}

func expand(ctx context.Context, cfg Config) (e expansion, err error) {
	if e.allow, e.env, err = expandRules(ctx, cfg.Network.Allow, cfg.CacheDir); err != nil {
		return e, fmt.Errorf("allow under [network]: %w", err)
	}
	if e.deny, _, err = expandRules(ctx, cfg.Network.Deny, cfg.CacheDir); err != nil {
		return e, fmt.Errorf("deny under [network]: %w", err)
	}
	return e, nil
}

// expandRules parses entries, and returns with their rules the variables that point tools at the presets' registries.
func expandRules(ctx context.Context, entries []string, cacheDir string) (rules []rule, env []string, err error) {
	for _, entry := range entries {
		name, isPreset := presetName(entry)
		if !isPreset {
			r, err := parseRule(entry)
			if err != nil {
				return nil, nil, err
			}
			rules = append(rules, r)
			continue
		}
		p, err := findPreset(name)
		if err != nil {
			return nil, nil, err
		}
		found := registries{Rules: p.hosts}
		if p.tool != nil {
			if found, err = p.tool.registries(ctx, cacheDir); err != nil {
				return nil, nil, fmt.Errorf("preset:%s: %w; or list the registry's host in place of the preset", name, err)
			}
		}
		for _, text := range found.Rules {
			r, err := parseRule(text)
			if err != nil {
				return nil, nil, fmt.Errorf("preset:%s: %w", name, err)
			}
			r.text, r.mirror = "preset:"+name, p.tool != nil
			rules = append(rules, r)
		}
		env = append(env, found.Env...)
	}
	return rules, env, nil
}

// registries are what a tool's settings say, with no credentials.
type registries struct {
	Rules []string `json:"rules"`
	Env   []string `json:"env"`
	Files []string `json:"files"` // where the tool reads those settings
}

// grant allows reading under a registry's URL, and returns the URL without credentials.
func (r *registries) grant(rawURL string) (string, error) {
	u, err := url.Parse(rawURL)
	if err != nil {
		return "", errors.New("a registry in its settings is not a URL") // err would quote the password
	}
	to, err := urlTarget(u)
	if err != nil {
		return "", fmt.Errorf("a registry in its settings: %w", err)
	}
	r.Rules = append(r.Rules, to.String()+strings.TrimRight(u.EscapedPath(), "/")+"/**")
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}).String(), nil
}

func readGoSettings(output []byte) (found registries, err error) {
	var settings map[string]string
	if err := json.Unmarshal(output, &settings); err != nil {
		return found, err
	}
	found.Files = []string{settings["GOENV"], filepath.Join(settings["GOROOT"], "go.env")}
	grant := func(location string) (string, error) {
		if location == "" || location == "direct" || location == "off" || strings.HasPrefix(location, "file:") {
			return location, nil
		}
		if !strings.Contains(location, "://") {
			location = "https://" + location
		}
		return found.grant(location)
	}

	// A comma and a bar fall back on different errors, so each is kept.
	var proxies []string
	for group := range strings.SplitSeq(settings["GOPROXY"], ",") {
		choices := strings.Split(group, "|")
		for i, choice := range choices {
			if choices[i], err = grant(strings.TrimSpace(choice)); err != nil {
				return found, err
			}
		}
		proxies = append(proxies, strings.Join(choices, "|"))
	}
	settings["GOPROXY"] = strings.Join(proxies, ",")

	// GOSUMDB is NAME[+KEY] [URL].
	if database, location, hasURL := strings.Cut(settings["GOSUMDB"], " "); hasURL {
		location, err = grant(strings.TrimSpace(location))
		settings["GOSUMDB"] = database + " " + location
	} else {
		name, _, _ := strings.Cut(database, "+")
		_, err = grant(name)
	}
	for _, name := range []string{"GOPROXY", "GOSUMDB", "GONOSUMDB", "GONOPROXY"} {
		if settings[name] != "" {
			found.Env = append(found.Env, name+"="+settings[name])
		}
	}
	return found, err
}

func readNpmSettings(output []byte) (found registries, err error) {
	var settings map[string]any
	if err := json.Unmarshal(output, &settings); err != nil {
		return found, err
	}
	if settings["registry"] == nil {
		return found, errors.New("npm does not show a registry whose URL holds a password or a token: take that out of the URL")
	}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		value, _ := settings[key].(string)
		switch {
		case key == "userconfig" || key == "globalconfig":
			found.Files = append(found.Files, value)
		case key == "registry" || strings.HasPrefix(key, "@") && strings.HasSuffix(key, ":registry"):
			if value, err = found.grant(value); err != nil {
				return found, err
			}
			found.Env = append(found.Env, "npm_config_"+key+"="+value)
		}
	}
	return found, nil
}
