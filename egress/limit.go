package egress

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"sbx/internal/program"
	"sbx/internal/record"
	"sbx/limits/publish"
)

const otherRoute = ". Trying again will not help: take another route, or go on with other work"

const approveHint = "`sbx approve`, with the run's --config if it has one"

// A hearing is the limits that have a say on one request. With none, the allow rules alone decide.
type hearing struct {
	limits []limit
	act    record.Act // what the method and path say
	shut   string     // why the first limit refuses it, whatever its body
}

// hear costs nothing in a policy with no limits, and a comparison for each on a host with none.
func (j *Judge) hear(q question) (h hearing) {
	if len(j.limits) == 0 {
		return h
	}
	first, a := q.first(), q.accesses[len(q.accesses)-1]
	var here []limit
	for _, l := range j.limits {
		if slices.ContainsFunc(l.hosts, func(hosts hostPattern) bool { return hosts.matches(a.target) }) {
			here = append(here, l)
		}
	}
	if here == nil || isStream(a.method) {
		return h
	}
	for _, l := range here {
		if l.Unapproved && l.governs(q) {
			return hearing{limits: []limit{l}, shut: program.Reword("its [[publish]] table is in a file that awaits " + approveHint)}
		}
	}
	here = slices.DeleteFunc(here, func(l limit) bool { return !l.governs(q) })
	if len(here) == 0 {
		return h
	}
	if first.form == record.WebSocket || first.form == record.GraphQLMutation || first.form == record.WithBody {
		return hearing{limits: here, shut: "a publish must be a plain request, which sbx can read and count"}
	}
	if h = hearByOutlet(here, a); h.limits == nil {
		h = hearAsRequest(here, a)
	}
	h.act.Preparing = h.act.Preparing || first.form == record.GitPush && h.act.Outlet == record.Git
	return h
}

// governs holds for every write to a forge or a registry, whose many routes lead to the same ends.
func (l limit) governs(q question) bool {
	return slices.ContainsFunc(q.accesses, func(a access) bool {
		if l.Outlet == record.AnyRequest {
			return (a.writes() || l.place.namesMethod(a.method)) && l.concerns(a)
		}
		return a.writes()
	})
}

func hearByOutlet(here []limit, a access) (h hearing) {
	for _, l := range here {
		if act, found := l.recognise(a); found && a.writes() && (h.limits == nil || act.Outlet == h.act.Outlet && act.Name == h.act.Name) {
			h.limits, h.act = append(h.limits, l), act
		}
	}
	return h
}

func hearAsRequest(here []limit, a access) hearing {
	h := hearing{act: record.Act{Outlet: record.AnyRequest}}
	for _, l := range here {
		if l.Outlet != record.AnyRequest || !l.place.namesMethod(a.method) {
			continue
		}
		if !l.place.grants(a) {
			return hearing{limits: []limit{l}, shut: "a server could take it for the request that this limit bounds: spell it as the limit does"}
		}
		h.limits = append(h.limits, l)
	}
	if h.limits == nil {
		return hearing{limits: here, shut: "no [[publish]] table grants this write, and where one applies no allow rule can"}
	}
	return h
}

// named returns those of the limits that are for act's repository.
func (h hearing) named(act record.Act) (all []record.Limit) {
	for _, l := range h.limits {
		if l.names(act) {
			all = append(all, l.Limit)
		}
	}
	return all
}

// decide takes what was found out about the request, which is nil if no limit had a say then.
func (h hearing) decide(act *record.Act) publish.Verdict {
	shut := func(why string) publish.Verdict { return publish.Verdict{Rule: h.limits[0].Name(), Reason: why} }
	switch {
	case h.shut != "":
		return shut(h.shut)
	case act == nil || act.Outlet != h.act.Outlet || h.act.Name != "" && act.Name != h.act.Name:
		return shut("it was not read as this limit needs")
	case h.named(*act) == nil:
		return shut(fmt.Sprintf("no [[publish]] table is for the repository %.100q", act.Name))
	}
	return publish.Decide(h.named(*act), *act)
}

// grantsWithinLimits is grants for a request that may be a publish.
func (j *Judge) grantsWithinLimits(q question) (permit, *refusal) {
	h := j.hear(q)
	if h.limits == nil {
		return j.grants(q)
	}
	v := h.decide(q.first().act)
	if !v.Allowed {
		return permit{}, refuseByLimit(v.Rule, v.Reason)
	}
	may, no := j.grants(q)
	if no != nil {
		return permit{}, refuseByLimit(v.Rule, "it is not at the host, port and path that the limit names")
	}
	may.rule, may.limited = v.Rule, &v
	return may, nil
}

func refuseByLimit(rule, why string) *refusal {
	const room = maxRecordedText - len(otherRoute)
	return refuse(rule, "%s%s", strings.ToValidUTF8(why[:min(len(why), room)], ""), otherRoute)
}

// guardLimits keeps streams, and writes under another name, from a server that a limit bounds.
func (j *Judge) guardLimits() {
	for _, l := range j.limits {
		g := guard{rule: ruleStream, what: fmt.Sprintf("the limit %q", l.Name()), limited: true}
		if l.isForge() { // on every port, SSH's included
			g.rule = l.Name()
		}
		for _, g.hosts = range l.hosts {
			j.guards = append(j.guards, g)
		}
	}
}

// gitSettings sends the SSH remotes of each limited forge over HTTPS, with the placeholder of its secret.
func (p *Proxy) gitSettings() (env []string) {
	var seen []string
	set := func(key, value string) {
		env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", len(env)/2, key), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", len(env)/2, value))
	}
	for _, l := range p.policy.Load().limits {
		to := target{l.place.hosts.host, cmp.Or(l.place.hosts.port, httpsPort)}
		site := "https://" + to.authority(true)
		if !l.isForge() || l.Unapproved || slices.Contains(seen, site) {
			continue
		}
		seen = append(seen, site)
		for _, remote := range []string{"git@%s:", "git@%s:/", "ssh://git@%s/", "ssh://git@%s:22/"} {
			set("url."+site+"/.insteadOf", fmt.Sprintf(remote, to.host))
		}
		if secrets := p.secretsFor(to, true); len(secrets) > 0 {
			set("credential."+site+".helper", "!printf 'username=x-access-token\\npassword="+secrets[0].placeholder+"\\n' #")
		}
	}
	if env == nil {
		return nil
	}
	return append(env, fmt.Sprintf("GIT_CONFIG_COUNT=%d", len(env)/2))
}
