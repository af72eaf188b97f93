package egress

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"sbx/internal/render"
)

// What can stand where a method does, in a rule or in the record.
const (
	anyMethod  = "*"
	methodTCP  = "TCP"  // a stream of any bytes
	methodTLS  = "TLS"  // a stream of TLS that is not opened
	methodDNS  = "DNS"  // a question to the name service
	methodPort = "PORT" // a connection from this machine to a server that --port shows
)

// frontPage is how a rule says the path / alone.
const frontPage = "/./"

func isStream(method string) bool { return method == methodTCP || method == methodTLS }

// methods are all that the proxy carries.
var methods = []string{
	http.MethodGet, http.MethodHead, http.MethodOptions,
	http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete,
}

// A hostPattern is HOST[:PORT], where HOST may be * or begin with "*.".
type hostPattern struct {
	target // port zero when none is given; with wild, host is the suffix that follows the star
	wild   bool
}

func parseHostPattern(text string) (hostPattern, error) {
	host, port, err := cutPort(text, 0)
	if err != nil {
		return hostPattern{}, err
	}
	if host == "*" {
		return hostPattern{target{port: port}, true}, nil
	}
	host, wild := strings.CutPrefix(host, "*.")
	if strings.Contains(host, "*") {
		return hostPattern{}, errors.New("a star can only stand for the start of a host, as in *.example.test")
	}
	if host, err = normalHost(host); err != nil {
		return hostPattern{}, err
	}
	pattern := hostPattern{target{host, port}, wild}
	if wild {
		if _, literal := pattern.address(); literal {
			return hostPattern{}, errors.New("an address cannot follow a star")
		}
		pattern.host = "." + host
	}
	return pattern, nil
}

// matches takes a pattern with no port to mean the given ports, or every port when none is given.
func (h hostPattern) matches(t target, defaultPorts ...uint16) bool {
	port := h.port == t.port || h.port == 0 && (len(defaultPorts) == 0 || slices.Contains(defaultPorts, t.port))
	return port && h.covers(t.host)
}

func (h hostPattern) covers(host string) bool {
	if h.wild {
		return strings.HasSuffix(host, h.host)
	}
	return sameHost(h.host, host)
}

// A rule is [METHOD] HOST[:PORT][/PATH], TCP HOST:PORT or TLS HOST[:PORT].
type rule struct {
	text   string // as the person wrote it; for a preset's rules, the preset
	spelt  string // the rule itself, from which the record's policy is made
	method string // empty when none is given
	hosts  hostPattern
	path   *urlPath // nil when none is given
	mirror bool     // found in the person's own tool settings, so its name may lead to a private address

	place     string // for a service's rules, the rule for its own URL
	localOnly bool   // a service's local form
	redirects bool   // a module proxy, whose downloads may be sent on to a storage host
}

// CheckRule checks the syntax of an allow or deny entry. It starts no program and looks nothing up.
func CheckRule(text string) error {
	if name, ok := presetName(text); ok {
		_, err := findPreset(name)
		return err
	}
	_, err := parseRule(text)
	return err
}

func parseRule(text string) (rule, error) {
	fields := strings.Fields(text)
	r := rule{text: strings.Join(fields, " ")}
	r.spelt = r.text
	if err := r.parse(fields); err != nil {
		return rule{}, fmt.Errorf("rule %q: %w", text, err)
	}
	return r, nil
}

// hasScheme passes over one in the path, as in an archive's address for another site.
func hasScheme(place string) bool {
	before, _, found := strings.Cut(place, "://")
	return found && !strings.Contains(before, "/")
}

func (r *rule) parse(fields []string) (err error) {
	if len(fields) == 2 {
		r.method, fields = strings.ToUpper(fields[0]), fields[1:]
		if r.method != anyMethod && !isStream(r.method) && !slices.Contains(methods, r.method) {
			return fmt.Errorf("it must begin with a host, or with one of %s, TCP, TLS or *%s", strings.Join(methods, ", "),
				render.DidYouMean(r.method, append([]string{methodTCP, methodTLS}, methods...)))
		}
	}
	switch {
	case len(fields) != 1:
		return errors.New("write one [METHOD] HOST[:PORT][/PATH] in each entry")
	case hasScheme(fields[0]):
		return errors.New("leave out the scheme: write [METHOD] HOST[:PORT][/PATH]")
	case strings.ContainsAny(fields[0], "?#"):
		return errors.New("a rule cannot match a query or a fragment: end it at the path")
	}
	authority, path, hasPath := strings.Cut(fields[0], "/")
	if r.hosts, err = parseHostPattern(authority); err != nil {
		return err
	}
	switch {
	case isStream(r.method) && hasPath:
		return fmt.Errorf("sbx sees no path in a stream that it does not read: write %s HOST:PORT", r.method)
	case r.method == methodTCP && r.hosts.port == 0:
		return errors.New("raw TCP needs a port: write TCP HOST:PORT")
	case r.method == methodTLS && r.hosts.port == 0:
		r.hosts.port = httpsPort
	}
	if !hasPath {
		return nil
	}
	if _, literal := r.hosts.address(); literal && r.hosts.port == 0 && path != "" && strings.Trim(path, "0123456789") == "" {
		return errors.New("it reads as a range of addresses, which a rule cannot name: list each address, or give a port if a path is meant")
	}
	if path == "" {
		return errors.New("a final slash could mean the whole host or its front page: leave it out for the whole host, or write " + frontPage + " for that page")
	}
	pattern, err := parsePath("/" + path)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(pattern.segments, func(s string) bool { return s != "**" && strings.Contains(s, "**") }) {
		return errors.New("** must be a whole segment, as in /docs/**")
	}
	r.path = &pattern
	return nil
}

func (r rule) namesMethod(method string) bool {
	return r.method == anyMethod || r.method == method || r.method == http.MethodGet && method == http.MethodHead
}

// isBare reports whether, as a deny rule, it forbids all that goes to its hosts.
func (r rule) isBare() bool { return (r.method == "" || r.method == anyMethod) && r.path == nil }

// grants reads the rule narrowly, as an allow rule. Only a rule that says so grants a stream.
func (r rule) grants(a access) bool {
	if isStream(a.method) {
		return r.method == a.method && r.hosts.matches(a.target)
	}
	return r.hosts.matches(a.target, httpPort, httpsPort) &&
		(r.namesMethod(a.method) || r.method == "" && a.reads()) &&
		(r.path == nil || matchSegments(r.path.segments, a.path.segments) && matchSegments(r.path.decoded, a.path.decoded))
}

// forbids reads the rule widely, as a deny rule: what it leaves out means all, and either kind of stream means both.
func (r rule) forbids(a access) bool {
	if isStream(a.method) {
		return (r.isBare() || isStream(r.method)) && r.hosts.matches(a.target)
	}
	return r.hosts.matches(a.target) && (r.method == "" || r.namesMethod(a.method)) && (r.path == nil || r.coversPath(a.path))
}

// coversPath reports whether path is the rule's or below it, in any case or spelling.
func (r rule) coversPath(path urlPath) bool {
	return matchSegments(append(slices.Clip(r.path.loose), "**"), path.loose)
}

func (r rule) refusal() *refusal {
	no := refuse(r.text, "that deny forbids it, and a deny always wins")
	no.denied = true
	return no
}
