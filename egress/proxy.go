// Package egress is a run's one way out.
package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"

	"sbx/internal/config"
	"sbx/internal/record"
	"sbx/limits"
)

// RuleBudget is the Rule of a request that a cap refused.
const RuleBudget = "budget"

// A Model is a model that the agent may call.
type Model struct {
	config.Model
	Transport http.RoundTripper
	Unpriced  bool
}

// A Config is one run's policy.
type Config struct {
	Mode      config.Mode
	Network   config.Network
	Secrets   []config.Secret
	Models    []Model
	Account   *limits.Account
	Record    *record.Writer
	CacheDir  string
	OnRefusal func(record.Request)
	OnFault   func(error)
}

// A Proxy carries nothing yet: New refuses every start.
type Proxy struct{}

type access struct {
	target
	method string
	path   urlPath
	reads  bool
}

func presetName(text string) (string, bool) {
	return strings.CutPrefix(strings.TrimSpace(text), "preset:")
}
func findPreset(name string) (string, error) {
	if name == "go" || name == "npm" || name == "pip" || name == "cargo" {
		return name, nil
	}
	return "", fmt.Errorf("there is no preset %q", name)
}

var errUnbuilt = errors.New("the proxy is not built yet")

func New(context.Context, Config) (*Proxy, error)             { return nil, errUnbuilt }
func Permitted(config.Mode, config.Model) error               { return errUnbuilt }
func IsLocal(config.Model) bool                               { return false }
func (p *Proxy) Serve(net.Listener)                           {}
func (p *Proxy) ServeLocal(net.Listener, uint16)              {}
func (p *Proxy) LocalPorts() []uint16                         { return nil }
func (p *Proxy) CA() []byte                                   { return nil }
func (p *Proxy) Environment(proxyURL, caPath string) []string { return nil }
func (p *Proxy) Placeholder(secretName string) string         { return "" }
func (p *Proxy) Close() error                                 { return nil }
