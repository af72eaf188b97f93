package models

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	"sbx/internal/config"
)

// A Provider is a maker of hosted models, whose own tools take a key from the environment.
type Provider struct {
	Name      string
	Variables []string // that may hold a key; the first is the usual one
	API       config.API
	Model     string // what the loop uses, unless told otherwise

	families     []string // how its models' names begin
	base         string
	baseVariable string // sends the provider's own tools, and their key, elsewhere
	version      string // is added to either
}

// Providers lists the providers, in order of preference.
func Providers() []Provider {
	return []Provider{
		{
			"anthropic", []string{"ANTHROPIC_API_KEY"}, config.Messages, "claude-sonnet-5-5",
			[]string{"claude"}, "https://api.anthropic.com", "ANTHROPIC_BASE_URL", "/v1",
		},
		{
			"openai", []string{"OPENAI_API_KEY"}, config.Chat, "gpt-6.1-sol",
			[]string{"gpt-", "o1", "o3", "o4"}, "https://api.openai.com/v1", "OPENAI_BASE_URL", "",
		},
		{
			"gemini", []string{"GEMINI_API_KEY", "GOOGLE_API_KEY"}, config.Gemini, "gemini-3.8-flash",
			[]string{"gemini"}, "https://generativelanguage.googleapis.com", "GOOGLE_GEMINI_BASE_URL", "/v1beta",
		},
	}
}

// Makes reports whether a model of that name is the provider's.
func (p Provider) Makes(model string) bool {
	return slices.ContainsFunc(p.families, func(family string) bool { return strings.HasPrefix(model, family) })
}

// Endpoint returns where the person's key is meant to go.
func (p Provider) Endpoint() (string, error) {
	base := cmp.Or(strings.TrimSpace(os.Getenv(p.baseVariable)), p.base)
	endpoint, err := config.ParseEndpoint(strings.TrimSuffix(strings.TrimRight(base, "/"), p.version) + p.version)
	if err != nil {
		return "", fmt.Errorf("%s: %w", p.baseVariable, err)
	}
	return endpoint, nil
}

// KeyVariable returns the variable that holds the person's key, or "".
func (p Provider) KeyVariable() string {
	if i := slices.IndexFunc(p.Variables, func(name string) bool { return strings.TrimSpace(os.Getenv(name)) != "" }); i >= 0 {
		return p.Variables[i]
	}
	return ""
}

// Hosted returns the provider's model, and the secret that takes its key from variable. It reads no key.
func (p Provider) Hosted(variable string) (config.Model, config.Secret, error) {
	endpoint, err := p.Endpoint()
	if err != nil {
		return config.Model{}, config.Secret{}, err
	}
	location, _ := url.Parse(endpoint) // it has been checked
	return config.Model{Name: p.Model, Endpoint: endpoint, API: p.API, Remote: true, Secret: variable},
		config.Secret{Name: variable, From: "env:" + variable, Hosts: []string{location.Host}}, nil
}
