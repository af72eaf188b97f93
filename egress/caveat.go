package egress

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"sbx/internal/program"
	"sbx/internal/record"
)

// Caveat says how an allow rule of the policy does less than it seems to, or more, or returns "".
func (j *Judge) Caveat(rule string) string {
	examples := []string{rule}
	if rest, anyMethod := strings.CutPrefix(rule, anyMethod+" "); anyMethod {
		examples = []string{rest, http.MethodPost + " " + rest}
	}
	for _, example := range examples {
		_, verdict, unclear := j.Ask(withoutStars(example))
		switch {
		case unclear != nil:
		case slices.ContainsFunc(j.limits, func(l limit) bool { return l.Name() == verdict.Rule }):
			return program.Sprintf("%s is under a [[publish]] table (rule: %s), which no allow rule widens: change that table or add another, and run "+approveHint, example, verdict.Rule)
		case !verdict.Allowed:
			return fmt.Sprintf("%s is still refused (rule: %s): %s", rule, verdict.Rule, verdict.Reason)
		}
	}
	if j.opensPushes(rule) {
		return fmt.Sprintf("%s lets the agent rewrite or delete any branch there: a [[publish]] table with %s and branches bounds that", rule, record.Git)
	}
	return ""
}

func withoutStars(text string) string {
	return strings.NewReplacer("**", "any", "*", "any").Replace(text)
}

// opensPushes reports whether the rule grants a push that no limit bounds, where sbx can tell that git is served.
func (j *Judge) opensPushes(text string) bool {
	const push = "/git-receive-pack"
	r, err := parseRule(text)
	if err != nil {
		return false
	}
	to, written := target{withoutStars("*" + r.hosts.host), cmp.Or(r.hosts.port, httpsPort)}, "/**"
	if r.path != nil {
		written = r.path.escaped
	}
	folder := written[:strings.LastIndexByte(written, '/')]
	switch {
	case r.hosts.covers(gitHub) && strings.Count(folder, "/") <= 2: // no deeper than OWNER/NAME
		to.host = gitHub
	case !strings.HasSuffix(written, push) && !strings.HasSuffix(folder, ".git"):
		return false
	case !r.hosts.wild:
		to.host = r.hosts.host
	}
	path, err := parsePath(withoutStars(folder) + push)
	a := access{target: to, method: http.MethodPost, path: path}
	_, no := j.decide(question{accesses: []access{a}})
	return err == nil && r.grants(a) && no == nil
}
