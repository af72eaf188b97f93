package egress

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"sbx/internal/record"
)

// An access is what a request asks of a destination.
type access struct {
	target
	method string
	path   urlPath
	form   record.Form
	act    *record.Act // of a request on which publish limits have a say
}

// A question is all of a request that a policy looks at, and so all that its line in the record must hold.
type question struct {
	accesses []access // the first is the request as it stands
	secure   bool
	model    string // the one that a call names
}

// accessesOf returns all that r amounts to, as far as its head shows.
func accessesOf(r *http.Request, to target, path urlPath) []access {
	return access{target: to, method: r.Method, path: path, form: formOf(r, path)}.withImplied()
}

func formOf(r *http.Request, path urlPath) record.Form {
	switch {
	case isWebSocket(r):
		return record.WebSocket
	case r.Method == http.MethodPost:
		if r.URL.RawQuery != "" { // some servers take a write's parameters from there
			break
		}
		if form := formOfPost(path); form != record.GitFetch || r.Header.Get("Content-Type") == "application/x-git-upload-pack-request" {
			return form
		}
	case !isSafe(r.Method):
	case r.ContentLength != 0:
		return record.WithBody
	case r.URL.RawQuery == "":
	case urlMayMutate(path, r.URL.RawQuery):
		return record.GraphQLMutation
	case strings.HasSuffix(path.escaped, "/info/refs") && r.URL.Query().Get("service") == "git-receive-pack":
		return record.GitPush
	}
	return ""
}

// formOfPost recognises the reads that their path gives away.
func formOfPost(path urlPath) record.Form {
	_, audit, _ := strings.Cut(path.escaped, "/-/npm/v1/security/")
	switch {
	case slices.Contains(path.loose, "api") && (slices.Contains(path.loose, "contents") || slices.Contains(path.loose, "files")):
		return "" // a forge would make a file of whatever name follows
	case slices.Contains([]string{"advisories/bulk", "audits", "audits/quick"}, audit):
		return record.PackageAudit
	case strings.HasSuffix(path.escaped, "/git-upload-pack"):
		return record.GitFetch
	}
	return ""
}

func isSafe(method string) bool {
	return method == http.MethodGet || method == http.MethodHead || method == http.MethodOptions
}

func isWebSocket(r *http.Request) bool {
	return r.Method == http.MethodGet && strings.EqualFold(r.Header.Get("Upgrade"), "websocket")
}

// withImplied returns a, and the write that it stands for or leads to.
func (a access) withImplied() []access {
	switch a.form {
	case record.WebSocket, record.GraphQLMutation:
		return []access{a, {target: a.target, method: http.MethodPost, path: a.path}}
	case record.GitPush:
		// Git shows why a push is refused only when its first, harmless request is.
		push, _ := parsePath(strings.TrimSuffix(a.path.escaped, "/info/refs") + "/git-receive-pack") // one too long matches no path
		return []access{a, {target: a.target, method: http.MethodPost, path: push}}
	}
	return []access{a}
}

// reads reports whether a rule with no method covers a. What a implies needs a rule of its own.
func (a access) reads() bool {
	switch a.form {
	case record.GitFetch, record.PackageAudit, record.GraphQLQuery, record.LFSDownload:
		return a.method == http.MethodPost
	}
	return isSafe(a.method) && a.form != record.WithBody
}

func (a access) writes() bool {
	return !a.reads() || a.form == record.WebSocket || a.form == record.GraphQLMutation
}

func (q question) first() *access { return &q.accesses[0] }

// at is the request as a rule on that address would see it.
func (q question) at(addr netip.Addr) []access {
	all := slices.Clone(q.accesses)
	for i := range all {
		all[i].host = addr.String()
	}
	return all
}

func (q question) request() record.Request {
	a := q.first()
	return record.Request{
		Host: a.host, Port: a.port, Method: a.method, Path: a.path.escaped, TLS: q.secure, Form: a.form,
		Model: q.model, Writes: q.model == "" && a.method != methodDNS && (a.writes() || a.act != nil && !a.act.Preparing), Publish: a.act,
	}
}
