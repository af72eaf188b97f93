package egress

import (
	"strings"

	"sbx/internal/record"
)

// grants are the allow rules that l stands for. Each write among them must still pass the limits.
func (l limit) grants() []string {
	host, path, _ := strings.Cut(l.Target, "/")
	switch l.Outlet {
	case record.Git:
		var rules []string
		for _, repository := range []string{l.Target, l.Target + ".git"} {
			rules = append(rules, repository+"/info/refs", repository+"/git-upload-pack", "POST "+repository+"/git-receive-pack")
		}
		return rules
	case record.PullRequests:
		var rules []string
		for _, api := range l.forgeAPIs() {
			at := api.prefix + host + api.root + api.spell(path)
			rules = append(rules, at+"/**", "POST "+at+"/"+api.action)
			if api.action == gitLabAction { // by its number
				rules = append(rules, host+api.root+"*", "POST "+host+api.root+"*/"+api.action)
			}
		}
		prefix, graphQL := l.graphQL()
		return append(rules, "POST "+prefix+host+graphQL)
	case record.Npm:
		return []string{l.Target + "/**", "PUT " + l.Target + "/**"}
	case record.PyPI:
		return []string{"POST " + l.Target + "/**"}
	case record.Cargo:
		return []string{l.Target + "/**", "PUT " + l.Target + cargoRoute}
	case record.OCI:
		return []string{l.Target, "* " + l.Target + "/v2/**"}
	}
	return []string{l.Target}
}

// addLimits grants what the approved limits stand for.
func (e *expansion) addLimits(recorded []record.Limit) error {
	all, err := readLimits(recorded)
	for _, l := range all {
		if l.Unapproved {
			continue
		}
		rules, err := rulesOf(l.Name(), false, l.grants())
		if err != nil {
			return err
		}
		e.allow = append(e.allow, rules...)
	}
	return err
}
