package egress

import (
	"net/http"
	"slices"
	"strings"

	"sbx/internal/record"
)

// recognise returns what a publishes through l's outlet, as far as its method and path say.
func (l limit) recognise(a access) (act record.Act, found bool) {
	act.Outlet = l.Outlet
	at := func(hosts hostPattern) bool { return hosts.matches(a.target, httpPort, httpsPort) }
	switch l.Outlet {
	case record.Git: // in any spelling, so that no other limit takes a push for a plain request
		act.Name = strings.TrimSuffix(strings.TrimSuffix(strings.TrimPrefix(a.path.escaped, "/"), "/git-receive-pack"), ".git")
		return act, l.place.hosts.matches(a.target) && slices.Contains(a.path.loose, "git-receive-pack")
	case record.PullRequests:
		for _, api := range l.forgeAPIs() {
			rest, rooted := strings.CutPrefix(a.path.escaped, api.root)
			if name, opens := strings.CutSuffix(rest, "/"+api.action); rooted && opens && a.method == http.MethodPost && at(l.beside(api.prefix)) {
				act.Name = strings.NewReplacer("%2F", "/", "%2f", "/", "%2E", ".").Replace(name)
				if api.action == gitLabAction && name != "" && strings.Trim(name, "0123456789") == "" {
					act.Name = "" // the forge knows it
				}
				return act, true
			}
		}
		prefix, path := l.graphQL()
		return act, a.method == http.MethodPost && a.path.escaped == path && at(l.beside(prefix))
	}
	base := l.base()
	if !at(l.place.hosts) || len(a.path.segments) < len(base) || !slices.Equal(a.path.segments[:len(base)], base) {
		return act, false
	}
	rest := a.path.segments[len(base):]
	switch l.Outlet {
	case record.Npm:
		if len(rest) == 5 && rest[0] == "-" && rest[1] == "package" && rest[3] == "dist-tags" && rest[4] != "" {
			rest, act.Channels = rest[2:3], rest[4:]
		}
		act.Name = strings.Join(rest, "/")
		return act, a.method == http.MethodPut && isNpmName(act.Name)
	case record.PyPI:
		return act, a.method == http.MethodPost && strings.Join(rest, "/") == ""
	case record.Cargo:
		return act, a.method == http.MethodPut && "/"+strings.Join(rest, "/") == cargoRoute
	case record.OCI:
		return recogniseOCI(a)
	}
	return act, false
}

func isNpmName(name string) bool {
	scope, rest, scoped := strings.Cut(name, "/")
	return name != "" && !strings.Contains(name, "%") && scoped == strings.HasPrefix(scope, "@") && (!scoped || rest != "" && !strings.Contains(rest, "/"))
}

// recogniseOCI counts only a manifest under a tag. Nothing finds a blob or another manifest but by its digest.
func recogniseOCI(a access) (act record.Act, found bool) {
	s := a.path.decoded
	n := len(s)
	if n < 4 || s[0] != "v2" || n != len(a.path.segments) {
		return act, false
	}
	switch act.Outlet = record.OCI; {
	case s[n-2] == "manifests" && a.method == http.MethodPut:
		if act.Name, act.Preparing = strings.Join(s[1:n-2], "/"), strings.Contains(s[n-1], ":"); !act.Preparing {
			act.Channels = s[n-1:]
		}
	case s[n-3] == "blobs" && (s[n-2] == "uploads" || s[n-2] == "upload"):
		act.Name, act.Preparing = strings.Join(s[1:n-3], "/"), true
	}
	return act, act.Name != ""
}

// names reports whether l is for the repository of act, where that is known. A package's name is one of the things that l bounds.
func (l limit) names(act record.Act) bool {
	return !l.isForge() || act.Name == "" || matchSegments(l.base(), strings.Split(act.Name, "/"))
}

// concerns reads a request limit's path as widely as a server might, a format's suffix included.
func (l limit) concerns(a access) bool {
	if !l.place.hosts.matches(a.target) {
		return false
	}
	path := slices.Clone(a.path.loose)
	if l.place.path == nil || matchSegments(l.place.path.loose, path) {
		return true
	}
	if last := len(path) - 1; last >= 0 && strings.Contains(path[last], ".") {
		path[last] = path[last][:strings.LastIndexByte(path[last], '.')]
	}
	return matchSegments(l.place.path.loose, path)
}
