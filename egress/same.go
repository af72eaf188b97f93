package egress

// SameRule reports whether two entries of a list are one rule or preset, however each is spelt.
func SameRule(one, other string) bool {
	a, errA := parseRule(one)
	b, errB := parseRule(other)
	if errA != nil || errB != nil {
		return one == other
	}
	return a.method == b.method && a.hosts == b.hosts && (a.path == nil) == (b.path == nil) && (a.path == nil || a.path.escaped == b.path.escaped)
}
