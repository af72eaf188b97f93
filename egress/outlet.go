package egress

import (
	"fmt"
	"strings"

	"sbx/internal/record"
)

const gitHub = "github.com"

// A limit is a [[publish]] table, and where it applies.
type limit struct {
	record.Limit
	place rule          // its target
	hosts []hostPattern // where it has a say: the target's host, and a forge's API
}

func readLimits(recorded []record.Limit) (all []limit, err error) {
	for _, from := range recorded {
		l := limit{Limit: from}
		if l.place, err = parseRule(from.Target); err != nil {
			return nil, fmt.Errorf("[[publish]]: %w", err)
		}
		if l.hosts = []hostPattern{l.place.hosts}; l.isForge() && l.hasAPIHost() {
			l.hosts = append(l.hosts, l.beside("api."), l.beside("uploads."))
		}
		all = append(all, l)
	}
	return all, nil
}

func (l limit) isForge() bool { return l.Outlet == record.Git || l.Outlet == record.PullRequests }

func (l limit) hasAPIHost() bool {
	return l.place.hosts.host == gitHub || strings.HasSuffix(l.place.hosts.host, ".ghe.com")
}

func (l limit) beside(prefix string) hostPattern {
	return hostPattern{target: target{prefix + l.place.hosts.host, l.place.hosts.port}}
}

// base is the segments of the target's path.
func (l limit) base() []string {
	if l.place.path == nil {
		return nil
	}
	return l.place.path.segments
}

const cargoRoute = "/api/v1/crates/new"

// A forgeAPI is where one kind of forge takes pull requests.
type forgeAPI struct{ prefix, root, action string }

const gitLabAction = "merge_requests"

// spell returns a repository's path as the API wants it.
func (api forgeAPI) spell(repository string) string {
	if api.action == gitLabAction {
		return strings.ReplaceAll(repository, "/", "%2F")
	}
	return repository
}

// forgeAPIs need no setting, since no two forges share a route.
func (l limit) forgeAPIs() []forgeAPI {
	if l.hasAPIHost() {
		return []forgeAPI{{"api.", "/repos/", "pulls"}}
	}
	return []forgeAPI{{"", "/api/v3/repos/", "pulls"}, {"", "/api/v1/repos/", "pulls"}, {"", "/api/v4/projects/", gitLabAction}}
}

func (l limit) graphQL() (hostPrefix, path string) {
	if l.hasAPIHost() {
		return "api.", "/graphql"
	}
	return "", "/api/graphql"
}
