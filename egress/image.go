package egress

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"sbx/internal/config"
	"sbx/internal/lazy"
)

// An imageReader finds a tool's settings in an image, in the form in which the tool prints
// them. Chosen says that the image picks its own registry, and does not just have the tool's default.
type imageReader func(image config.ImageSettings) (settings map[string]string, chosen bool)

// orImage asks t, unless the run's image has chosen a registry, or the person lacks the tool.
// An image that says nothing either is granted nothing.
func (t *tool) orImage(read imageReader, mainKey string) func(context.Context, Config) (registries, error) {
	return func(ctx context.Context, cfg Config) (registries, error) {
		if cfg.Network.Image == nil {
			return t.registries(ctx, cfg)
		}
		settings, chosen := read(cfg.Network.Image)
		if !chosen {
			if found, err := t.registries(ctx, cfg); !errors.Is(err, errNoTool) {
				return found, err
			}
		}
		output, err := json.Marshal(settings)
		if err != nil || settings[mainKey] == "" {
			return registries{}, err
		}
		return t.read(output)
	}
}

// textsIn returns what the image's files that match patterns hold. One that cannot be read says nothing.
func textsIn(image config.ImageSettings, patterns ...string) (texts []string) {
	for _, pattern := range patterns {
		names, _ := image.Glob(pattern)
		for _, name := range names {
			text, _ := image.Text(name)
			texts = append(texts, text)
		}
	}
	return texts
}

// assignments reads lines of NAME=value, of which a later one wins.
func assignments(texts ...string) map[string]string {
	settings := map[string]string{}
	for line := range strings.Lines(strings.Join(texts, "\n")) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		if value = strings.Trim(value, " \t\"'"); value != "" && strings.IndexAny(name, "#;") != 0 {
			settings[strings.TrimSpace(name)] = value
		}
	}
	return settings
}

func goInImage(image config.ImageSettings) (map[string]string, bool) {
	own := assignments(append(textsIn(image, "/root/.config/go/env"), image.Variables()...)...)
	settings := assignments(textsIn(image, "/usr/lib/go*/go.env", "/usr/local/go/go.env", own["GOROOT"]+"/go.env")...)
	maps.Copy(settings, own)
	return settings, own["GOPROXY"] != ""
}

var npmDefault = lazy.Regexp(`\('registry', \{\s*default: '([^']+)'`)

// npmVariablesIn returns the image's by npm's names for them.
func npmVariablesIn(image config.ImageSettings) map[string]string {
	settings := map[string]string{}
	for name, value := range assignments(image.Variables()...) {
		if key, isNpms := strings.CutPrefix(strings.ToLower(name), npmPrefix); isNpms {
			settings[key] = value
		}
	}
	return settings
}

// npmGlobalsIn returns the text of npm's global settings in the image.
func npmGlobalsIn(image config.ImageSettings) []string {
	files := []string{"/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc"}
	if own := npmVariablesIn(image); own["globalconfig"] != "" {
		files = []string{own["globalconfig"]}
	} else if own["prefix"] != "" {
		files = append(files, own["prefix"]+"/etc/npmrc")
	}
	return slices.DeleteFunc(textsIn(image, files...), func(text string) bool { return text == "" })
}

func npmInImage(image config.ImageSettings) (map[string]string, bool) {
	settings := assignments(append(npmGlobalsIn(image), textsIn(image, "/root/.npmrc")...)...)
	maps.Copy(settings, npmVariablesIn(image))
	if settings["registry"] != "" {
		return settings, true
	}
	const definitions = "/@npmcli/config/lib/definitions/definitions.js"
	for _, text := range textsIn(image, "/usr/share/nodejs"+definitions, "/usr/share/nodejs/npm/lib/utils/config/definitions.js",
		"/usr/lib/node_modules/npm/node_modules"+definitions, "/usr/local/lib/node_modules/npm/node_modules"+definitions) {
		if found := npmDefault().FindStringSubmatch(text); found != nil {
			settings["registry"] = found[1]
		}
	}
	return settings, false
}
