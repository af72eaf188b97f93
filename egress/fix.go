package egress

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"sbx/internal/program"
	"sbx/internal/record"
	"sbx/internal/render"
)

// maxFixPath keeps a suggested rule short enough to read before it is run.
const maxFixPath = 200

const sshPort = 22

// advise gives no its fix, after trying that on a copy of the policy. Where the grants that
// it wants would only meet another refusal, it says so in place of a command.
func (j *Judge) advise(q question, no *refusal) *refusal {
	if no == nil || no.wants == nil {
		return no
	}
	tried := *j
	tried.allow = slices.Clone(j.allow)
	var commands []string
	for next := no; next != nil; _, next = tried.weigh(q, no.address) {
		// A request wants at most its own rule, that of the write it implies, and its address.
		if next.wants == nil || len(commands) > len(q.accesses) {
			no.reason += ", and a grant would not help: " + next.reason
			return no
		}
		for _, text := range next.wants {
			r, err := parseRule(text)
			if err == nil {
				err = j.checkStreamRule(r)
			}
			if err != nil {
				no.reason += ", and none can: " + err.Error()
				return no
			}
			if r.path != nil && r.path.escaped == "/**" {
				no.reason += ", and no rule for that path would be narrower than the whole host"
				return no
			}
			tried.allow, commands = append(tried.allow, r), append(commands, j.allowCommand(text))
		}
	}
	no.fix = strings.Join(commands, " && ")
	return no
}

// weigh gives the verdict on paper: at addr if that is valid, or else at the addresses that need no look-up.
func (j *Judge) weigh(q question, addr netip.Addr) (permit, *refusal) {
	if a := q.first(); a.method == methodDNS {
		return j.decideName(a.host)
	}
	may, no := j.decide(q)
	if no != nil || may.isBuiltIn() {
		return may, no
	}
	addrs := []netip.Addr{addr}
	if !addr.IsValid() {
		addrs = j.known(q.first().target)
	}
	_, no = j.screen(q, may, addrs, onPaper{})
	return may, no
}

func (j *Judge) allowCommand(rule string) string {
	command := program.Name() + " allow " + render.Shell(rule)
	if j.run != "" {
		command += " --name " + render.Shell(j.run)
	}
	return command
}

// narrowRule is a rule that would allow a, and little more.
func (a access) narrowRule() string {
	where := a.String()
	if a.named() && a.method != methodTCP && (a.method != methodTLS || a.port == httpsPort) {
		where = a.authority(a.port == httpsPort)
	}
	if a.reads() {
		return where
	}
	if isStream(a.method) {
		return a.method + " " + where
	}
	if a.path.escaped == "/" {
		return a.method + " " + where + frontPage
	}
	var path string
	for segment := range strings.SplitSeq(strings.TrimPrefix(a.path.escaped, "/"), "/") {
		// A rule has no way to say a star itself.
		if len(path)+len(segment) > maxFixPath || strings.Contains(segment, "*") || strings.Contains(strings.ToLower(segment), "%2a") {
			path += "/**"
			break
		}
		path += "/" + segment
	}
	return a.method + " " + where + path
}

// hint says why a request that looks like a read is not one.
func (a access) hint() string {
	switch {
	case a.form == record.GraphQLMutation, a.method == http.MethodPost && a.form == "" && isGraphQLEndpoint(a.path):
		return " (GraphQL counts as reading only when it holds nothing but queries, spelt out in full)"
	case a.form == record.WithBody:
		return " (with a body, it does not count as reading)"
	case a.form == record.WebSocket:
		return " (a WebSocket counts as a POST)"
	case a.method == methodTCP && a.port == sshPort:
		return " (for git, use the remote's https:// URL; a [[publish]] table for the repository does that by itself)"
	case a.form == record.GitPush:
		return " (publishing is off, so take another route; a [[publish]] table can grant pushes to some branches)"
	case a.writes() && !isStream(a.method):
		return " (it writes, so take another route)"
	}
	return ""
}
