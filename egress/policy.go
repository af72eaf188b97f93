package egress

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// RuleBudget is the Rule of a request that a spend cap refused.
const RuleBudget = "budget"

// The rules that the person does not write. Any other Rule is an entry of theirs.
const (
	ruleDefault   = "default"   // no allow rule matched
	ruleMalformed = "malformed" // the request cannot be judged
	ruleTunnel    = "tunnel"    // CONNECT, SNI and Host must agree, over TLS
	ruleOffline   = "offline"
	ruleLookup    = "lookup"
	ruleAddress   = "address" // the name leads to an address that is not granted
	ruleModel     = "model"
	ruleSecret    = "secret"
	ruleFault     = "fault" // the record or the ledger failed
)

// A refusal is the answer no. Its reason is shown to the agent, so it holds no secret.
type refusal struct {
	status int
	rule   string
	reason string
}

func refuse(rule, format string, args ...any) *refusal {
	status := http.StatusForbidden
	switch rule {
	case ruleMalformed:
		status = http.StatusBadRequest
	case ruleTunnel:
		status = http.StatusMisdirectedRequest
	case ruleLookup:
		status = http.StatusBadGateway // worth another try, unlike the rest
	case RuleBudget:
		status = http.StatusPaymentRequired
	}
	return &refusal{status, rule, fmt.Sprintf(format, args...)}
}

// An access is what a request asks of a destination.
type access struct {
	target
	method string
	path   urlPath
	reads  bool // it changes nothing there
}

// accessesOf returns all that r amounts to. The first is the request as it stands.
func accessesOf(r *http.Request, to target, path urlPath) []access {
	all := []access{{to, r.Method, path, onlyReads(r, path)}}
	if isWebSocket(r) {
		all = append(all, access{to, http.MethodPost, path, false})
	}
	// Git shows why a push is refused only when its first, harmless request is.
	if repository, ok := strings.CutSuffix(path.escaped, "/info/refs"); ok && r.URL.Query().Get("service") == "git-receive-pack" {
		if push, err := parsePath(repository + "/git-receive-pack"); err == nil {
			all = append(all, access{to, http.MethodPost, push, false})
		}
	}
	return all
}

func onlyReads(r *http.Request, path urlPath) bool {
	switch r.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions:
		return r.ContentLength == 0
	case http.MethodPost:
		_, audit, _ := strings.Cut(path.escaped, "/-/npm/v1/security/")
		return slices.Contains([]string{"advisories/bulk", "audits", "audits/quick"}, audit) ||
			strings.HasSuffix(path.escaped, "/git-upload-pack") && r.Header.Get("Content-Type") == "application/x-git-upload-pack-request"
	}
	return false
}

func isWebSocket(r *http.Request) bool {
	return strings.EqualFold(r.Header.Get("Upgrade"), "websocket")
}

// A policy is the allow and deny lists. It does no I/O.
type policy struct{ allow, deny []rule }

func (p policy) denies(accesses []access) *refusal {
	for _, r := range p.deny {
		if slices.ContainsFunc(accesses, r.forbids) {
			return refuse(r.text, "that entry of deny under [network] in sbx.toml forbids it, and a deny always wins")
		}
	}
	return nil
}

// grants returns the rule that allows the last of the accesses, provided that each is allowed.
func (p policy) grants(accesses []access) (granted rule, no *refusal) {
	for _, a := range slices.Backward(accesses) {
		i := slices.IndexFunc(p.allow, func(r rule) bool { return r.grants(a) })
		if i < 0 {
			return rule{}, refuse(ruleDefault, "no rule allows it. To allow it, add %q to allow under [network] in sbx.toml, then run sbx approve", a.narrowRule())
		}
		if granted.text == "" {
			granted = p.allow[i]
		}
	}
	return granted, nil
}

// narrowRule is a rule that would allow a.
func (a access) narrowRule() string {
	where := a.authority(a.port == httpsPort)
	if a.reads {
		return where
	}
	if a.path.escaped != "/" {
		where += a.path.escaped
	}
	return a.method + " " + where
}

// names reports whether an allow rule names this very address and port. A star does not.
func (p policy) names(addr netip.Addr, port uint16) bool {
	return slices.ContainsFunc(p.allow, func(r rule) bool {
		return !r.hosts.wild && r.hosts.matches(target{addr.String(), port}, httpPort, httpsPort)
	})
}

// localPorts returns the ports of the localhost:PORT grants.
func (p policy) localPorts() (ports []uint16) {
	for _, r := range p.allow {
		if isLocalhost(r.hosts.host) && r.hosts.port != 0 {
			ports = append(ports, r.hosts.port)
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}
