package egress

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"sbx/internal/record"
	"sbx/limits/publish"
)

// A Verdict is a policy's answer. The zero Verdict refuses.
type Verdict struct {
	Allowed bool
	Rule    string
	Reason  string // of a refusal
	Fix     string // the `sbx allow` line, where one would help

	Charges []publish.Charge // what it takes from the counts and caps of publish limits
}

// beyondPolicy are the rules that can refuse on grounds which the record does not hold,
// such as a call's content, the budget or a failed look-up.
var beyondPolicy = []string{ruleMalformed, ruleTunnel, ruleLookup, ruleModel, ruleStream, ruleBusy, ruleFault, RuleBudget}

// Check judges a recorded request again. dialled is its response's Address, or empty.
// A refusal on grounds outside the policy stands as it was recorded.
func (j *Judge) Check(r record.Request, dialled string) Verdict {
	if r.Verdict == record.Refused && slices.Contains(beyondPolicy, r.Rule) {
		return Verdict{Rule: r.Rule, Reason: r.Reason}
	}
	var err, errAddress error
	a := access{target{r.Host, r.Port}, r.Method, urlPath{escaped: r.Path}, r.Form, r.Publish}
	if r.Path != "" && (j.readsPaths || r.Method == http.MethodPost) {
		a.path, err = parsePath(r.Path)
	}
	var addr netip.Addr
	if r.Resolved != "" {
		addr, errAddress = netip.ParseAddr(r.Resolved)
	}
	if dialled != "" && !r.Proxied {
		var peer netip.AddrPort
		if peer, errAddress = netip.ParseAddrPort(dialled); errAddress == nil && peer.Port() != r.Port {
			return Verdict{Rule: ruleAddress, Reason: fmt.Sprintf("port %d was judged, and %s was dialled", r.Port, peer)}
		}
		addr = peer.Addr().Unmap()
	}
	if err = cmp.Or(err, errAddress); err != nil {
		return Verdict{Rule: ruleMalformed, Reason: err.Error()}
	}
	if r.Method == methodPort && r.Verdict == record.Allowed && r.Host == localhost && (!addr.IsValid() || addr.IsLoopback()) {
		return Verdict{Allowed: true, Rule: r.Rule}
	}
	q := question{a.withImplied(), r.TLS, r.Model}
	may, no := j.weigh(q, addr)
	if no == nil && r.Proxied && !j.mayDelegate(a.target, may) {
		no = refuseDelegation()
	}
	if no != nil {
		j.advise(q, no)
		return Verdict{Rule: no.rule, Reason: no.reason, Fix: no.fix}
	}
	v := Verdict{Allowed: true, Rule: may.rule}
	if may.limited != nil {
		v.Charges = may.limited.Charges
	}
	return v
}

// Ask judges `[METHOD] HOST[:PORT][/PATH]` or a URL, with no look-up, and returns the request that it took that to mean.
func (j *Judge) Ask(text string) (record.Request, Verdict, error) {
	asked, err := parseQuestion(text)
	if err != nil {
		return record.Request{}, Verdict{}, err
	}
	if asked.hosts.wild {
		return record.Request{}, Verdict{}, fmt.Errorf("%q stands for many hosts: ask about one", text)
	}
	if asked.method == anyMethod {
		return record.Request{}, Verdict{}, fmt.Errorf("%q stands for many methods: ask about one", text)
	}
	a := access{target: target{asked.hosts.host, cmp.Or(asked.hosts.port, httpsPort)}, method: asked.method, path: urlPath{escaped: "/"}}
	if asked.path != nil {
		a.path = *asked.path
	} else if a.method == "" && asked.scheme == "" {
		a.method = j.passage(a.target)
	}
	switch a.method = cmp.Or(a.method, http.MethodGet); {
	case a.method == methodDNS:
		a.port, a.path = 0, urlPath{}
	case isStream(a.method):
		a.path = urlPath{}
	default:
		a.form = formOf(&http.Request{Method: a.method, URL: &url.URL{RawQuery: asked.query}}, a.path)
		if a.method == http.MethodPost {
			a.form = formOfPost(a.path)
		}
	}
	q := question{accesses: a.withImplied(), secure: asked.scheme == "https" || asked.scheme == "" && a.port == httpsPort}
	if i := slices.IndexFunc(j.endpoints, func(e *endpoint) bool { return e.to.is(a.target) }); i >= 0 && asked.scheme == "" {
		q.secure = j.endpoints[i].secure
	}
	if e := j.opening(q); e != nil && a.method == http.MethodPost {
		q.model = e.Name
	}
	if h := j.hear(q); h.limits != nil && h.shut == "" {
		q.first().act = h.onPaper()
	}
	r := q.request()
	return r, j.Check(r, ""), nil
}

// A Match picks recorded requests.
type Match struct{ asked pattern }

// ParseMatch reads `[METHOD] HOST[:PORT][/PATH]` or a URL as a deny rule is
// read: what it leaves out means all, and a path covers what is below it.
func ParseMatch(text string) (Match, error) {
	asked, err := parseQuestion(text)
	return Match{asked}, err
}

// NamesPath reports whether a request's path can matter.
func (m Match) NamesPath() bool { return m.asked.path != nil }

// Destination reports whether r matches, but for its path.
func (m Match) Destination(r record.Request) bool {
	return m.asked.hosts.matches(target{r.Host, r.Port}) && (m.asked.method == "" || m.asked.namesMethod(r.Method))
}

// Request reports whether r matches.
func (m Match) Request(r record.Request) bool {
	if to := m.Destination(r); !to || !m.NamesPath() {
		return to
	}
	path, _ := parsePath(r.Path) // a malformed one matches as far as it can be read
	return m.asked.coversPath(path)
}

// A pattern is a rule as a person may type it to ask about requests.
type pattern struct {
	rule
	scheme, query string
}

func parseQuestion(text string) (p pattern, err error) {
	fields := strings.Fields(text)
	if len(fields) == 2 {
		p.method, fields = strings.ToUpper(fields[0]), fields[1:]
	}
	if len(fields) != 1 || !slices.Contains(methods, p.method) && !slices.Contains([]string{"", anyMethod, methodTCP, methodTLS, methodDNS}, p.method) {
		return p, fmt.Errorf("%q is not a destination: write [METHOD] HOST[:PORT][/PATH], or a URL", text)
	}
	if err := p.parseLocation(fields[0]); err != nil {
		return p, fmt.Errorf("%q: %w", text, err)
	}
	return p, nil
}

func (p *pattern) parseLocation(location string) (err error) {
	location, _, _ = strings.Cut(location, "#")
	location, p.query, _ = strings.Cut(location, "?")
	if scheme, rest, ok := strings.Cut(location, "://"); ok {
		if p.scheme, location = strings.ToLower(scheme), rest; p.scheme != "http" && p.scheme != "https" {
			return errors.New("only http and https URLs are carried: for another protocol, write TCP HOST:PORT")
		}
	}
	authority, path, _ := strings.Cut(location, "/")
	if p.hosts, err = parseHostPattern(authority[strings.LastIndexByte(authority, '@')+1:]); err != nil {
		return err
	}
	if p.scheme != "" {
		p.hosts.port = cmp.Or(p.hosts.port, schemePort(p.scheme == "https"))
	}
	if path != "" {
		p.path = new(urlPath)
		*p.path, err = parsePath("/" + path)
	}
	return err
}
