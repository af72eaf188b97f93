package egress

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"sbx/internal/record"
)

const maxRedirects = 1024

// redirects are the URLs to which a module proxy has sent a download. Each opens one GET,
// with none of the client's headers, so the storage host learns only what that proxy chose.
type redirects struct {
	mu    sync.Mutex
	forms map[storageURL]record.Form
}

type storageURL struct {
	to          target
	secure      bool
	path, query string
}

// note takes the reply to an allowed request.
func (s *redirects) note(x *exchange, reply *http.Response) {
	if !x.permit.redirects || x.in.Method != http.MethodGet || reply.StatusCode/100 != 3 ||
		!strings.HasSuffix(x.path.escaped, ".zip") && !x.accesses[0].isRedirected() {
		return
	}
	location, err := x.url().Parse(reply.Header.Get("Location"))
	if err != nil || reply.Header.Get("Location") == "" {
		return
	}
	to, err := urlTarget(location)
	if err != nil {
		return
	}
	form := record.Redirected
	// What was granted on this machine alone must not lead to the private network.
	if x.route.place == record.Local && (!x.route.addrs[0].IsLoopback() || slices.ContainsFunc(x.policy.known(to), netip.Addr.IsLoopback)) {
		form = record.RedirectedLocally
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.forms == nil || len(s.forms) == maxRedirects {
		s.forms = map[storageURL]record.Form{}
	}
	s.forms[storageURL{to, location.Scheme == "https", sentPath(location), location.RawQuery}] = form
}

// claim marks x as a redirected download, if it is one and no rule grants it as it stands.
func (s *redirects) claim(j *Judge, x *exchange) {
	if !j.followsRedirects || x.in.Method != http.MethodGet || x.accesses[0].form != "" {
		return
	}
	key := storageURL{x.to, x.secure, x.path.escaped, x.in.URL.RawQuery}
	s.mu.Lock()
	form := s.forms[key]
	delete(s.forms, key)
	s.mu.Unlock()
	if form == "" {
		return
	}
	if _, no := j.grants(x.question()); no != nil {
		x.accesses[0].form, x.header = form, http.Header{"User-Agent": {"sbx"}}
	}
}

func (a access) isRedirected() bool {
	return a.form == record.Redirected || a.form == record.RedirectedLocally
}

// grantsRedirected lets only a local proxy send a download to a local address.
func (j *Judge) grantsRedirected(a *access) (permit, bool) {
	if !j.followsRedirects || !a.isRedirected() {
		return permit{}, false
	}
	by := j.allow[slices.IndexFunc(j.allow, func(r rule) bool { return r.redirects })]
	return permit{rule: by.text, local: a.form == record.RedirectedLocally, public: true, redirects: true}, true
}
