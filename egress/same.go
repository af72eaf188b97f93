package egress

import "strings"

// SameRule reports whether two entries of a list are one rule or preset, however each is spelt.
func SameRule(one, other string) bool {
	a, errA := parseRule(one)
	b, errB := parseRule(other)
	if errA != nil || errB != nil {
		return strings.TrimSpace(one) == strings.TrimSpace(other)
	}
	return a.method == b.method && a.hosts.wild == b.hosts.wild && a.hosts.is(b.hosts.target) &&
		(a.path == nil) == (b.path == nil) && (a.path == nil || a.path.escaped == b.path.escaped)
}
