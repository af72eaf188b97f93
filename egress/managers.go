package egress

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
)

const (
	cratesIndex = "index.crates.io"
	npmPrefix   = "npm_config_"
	npmGlobal   = "/etc/sbx/npmrc"
)

func goTool() *tool {
	return &tool{
		name:      "go",
		args:      []string{"env", "-json", "GOPROXY", "GOSUMDB", "GONOSUMDB", "GONOPROXY", "GOENV", "GOROOT"},
		env:       []string{"GOTOOLCHAIN=local"}, // or asking could download another Go
		envPrefix: "GO",
		read:      readGoSettings,
	}
}

func readGoSettings(output []byte) (found registries, err error) {
	var settings map[string]string
	if err := json.Unmarshal(output, &settings); err != nil {
		return found, err
	}
	found.Read = []string{settings["GOENV"], filepath.Join(settings["GOROOT"], "go.env")}
	grantPlace := func(rules *[]string, location string) (string, error) {
		if location == "" || location == "direct" || location == "off" || strings.HasPrefix(location, "file:") {
			return location, nil
		}
		if !strings.Contains(location, "://") {
			location = "https://" + location
		}
		return grant(rules, location)
	}

	// A comma and a bar fall back on different errors, so each is kept.
	var proxies []string
	for group := range strings.SplitSeq(settings["GOPROXY"], ",") {
		choices := strings.Split(group, "|")
		for i, choice := range choices {
			if choices[i], err = grantPlace(&found.Main, strings.TrimSpace(choice)); err != nil {
				return found, err
			}
		}
		proxies = append(proxies, strings.Join(choices, "|"))
	}
	settings["GOPROXY"] = strings.Join(proxies, ",")

	// GOSUMDB is NAME[+KEY] [URL].
	if database, location, hasURL := strings.Cut(settings["GOSUMDB"], " "); hasURL {
		location, err = grantPlace(&found.Others, strings.TrimSpace(location))
		settings["GOSUMDB"] = database + " " + location
	} else {
		name, _, _ := strings.Cut(database, "+")
		_, err = grantPlace(&found.Others, name)
	}
	for _, name := range []string{"GOPROXY", "GOSUMDB", "GONOSUMDB", "GONOPROXY"} {
		if settings[name] != "" {
			found.set(name, settings[name])
		}
	}
	return found, err
}

func followGo(found *registries, service *url.URL) { found.set("GOPROXY", service.String()) }

func npmTool() *tool {
	return &tool{
		name:      "npm",
		args:      []string{"config", "list", "--json", "--no-update-notifier", "--logs-max=0"},
		envPrefix: strings.ToUpper(npmPrefix),
		read:      readNpmSettings,
	}
}

// askNpm puts the scopes in a file too, since a shell may drop a variable with such a name.
// That is npm's global one, which leaves ~/.npmrc to the agent.
func askNpm(ctx context.Context, cfg Config) (registries, error) {
	found, err := npmTool().orImage(npmInImage, "registry")(ctx, cfg)
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(found.Env)) {
		if key := strings.TrimPrefix(name, npmPrefix); strings.HasPrefix(key, "@") {
			lines = append(lines, fmt.Sprintf("%s=%q", key, found.Env[name]))
		}
	}
	if lines == nil {
		return found, err
	}
	found.set(npmPrefix+"globalconfig", npmGlobal)
	if image := cfg.Network.Image; image != nil {
		lines = append(npmGlobalsIn(image), lines...)
		for name := range assignments(image.Variables()...) {
			if strings.EqualFold(name, npmPrefix+"globalconfig") { // npm takes whichever spelling comes last
				found.set(name, npmGlobal)
			}
		}
	}
	found.files = map[string]string{npmGlobal: strings.Join(lines, "\n") + "\n"}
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
		rules := &found.Others
		switch {
		case key == "userconfig" || key == "globalconfig":
			found.Read = append(found.Read, value)
			continue
		case key == "registry":
			rules = &found.Main
		case !strings.HasPrefix(key, "@") || !strings.HasSuffix(key, ":registry"):
			continue
		}
		if value, err = grant(rules, value); err != nil {
			return found, err
		}
		found.set(npmPrefix+key, value)
	}
	return found, nil
}

func followNpm(found *registries, service *url.URL) {
	found.set(npmPrefix+"registry", service.String())
	found.set("YARN_NPM_REGISTRY_SERVER", service.String())
	// A lock file names the form that it was made with. npm's cure would also
	// misdirect scoped packages, and repeat the path of a registry that has one.
	if len(found.Others) == 0 && strings.Trim(service.Path, "/") == "" {
		found.set(npmPrefix+"replace_registry_host", "always")
	}
}

func followPip(found *registries, service *url.URL) {
	found.set("PIP_INDEX_URL", service.String())
	found.set("UV_DEFAULT_INDEX", service.String())
	if service.Scheme == "http" { // or pip passes over it
		found.set("PIP_TRUSTED_HOST", service.Host)
	}
}

// followCargo uses a file, since no variable replaces a source. Cargo looks in every folder above the project.
func followCargo(found *registries, service *url.URL) {
	if service.Host != cratesIndex {
		found.files = map[string]string{"/.cargo/config.toml": fmt.Sprintf(
			"[source.crates-io]\nreplace-with = \"sbx\"\n\n[source.sbx]\nregistry = %q\n", "sparse+"+strings.TrimRight(service.String(), "/")+"/")}
	}
}

// followMaven replaces the global settings, which leaves ~/.m2 to the agent.
func followMaven(found *registries, service *url.URL) {
	const dir = "/etc/sbx/maven"
	found.set("MAVEN_OPTS", "-Dmaven.conf="+dir)
	found.files = map[string]string{
		dir + "/settings.xml": "<settings><mirrors><mirror><id>central</id><mirrorOf>central</mirrorOf><url>" +
			html.EscapeString(service.String()) + "</url></mirror></mirrors></settings>\n",
		// Maven's launcher needs this folder.
		dir + "/logging/simplelogger.properties": "org.slf4j.simpleLogger.logFile=System.out\norg.slf4j.simpleLogger.levelInBrackets=true\n" +
			"org.slf4j.simpleLogger.showThreadName=false\norg.slf4j.simpleLogger.showLogName=false\n",
	}
}
