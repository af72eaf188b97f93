package config

import (
	"slices"
	"strings"
)

// A Reach is how far a confidential path may travel.
type Reach string

// The reaches. Each includes those before it.
const (
	OnMachine Reach = "machine"
	OnNetwork Reach = "network"
	ToNamed   Reach = "named"
	ToPublic  Reach = "public"
)

// A Class binds the paths that a pattern selects to a reach. Every class that selects a path binds it.
type Class struct {
	Pattern string // as in gitignore, and never negated
	Reach   Reach
	Hosts   []string // for ToNamed, as HOST[:PORT]
}

func (c Class) equal(other Class) bool {
	return c.Pattern == other.Pattern && c.Reach == other.Reach && slices.Equal(c.Hosts, other.Hosts)
}

// classify adds f's classes. They take the hosts that f or a source beneath it
// names, so no file can widen the classes of another. Only a trusted file names hosts.
func (c *Config) classify(f *file, trusted bool) (changed bool) {
	hosts := slices.Clone(c.Network.Named)
	if trusted {
		hosts = union(hosts, f.Network.Named)
	}
	for _, class := range f.Confidential {
		if class.Reach == ToNamed {
			class.Hosts = hosts
		}
		if !slices.ContainsFunc(c.Confidential, class.equal) {
			c.Confidential, changed = append(c.Confidential, class), true
		}
	}
	return changed
}

func (v value) classes() (classes []Class) {
	const example = `{ "data/**" = "machine" }`
	for key, entry := range v.entries(example) {
		if _, dotted := entry.raw.(map[string]any); dotted {
			entry.fail(`a pattern with a dot needs quotes, as in "users.csv" = "machine"`)
		}
		pattern := value{v.file, entry.key, entry.place, key}.pattern()
		if strings.HasPrefix(pattern, "!") {
			entry.fail("the strictest class wins, so ! cannot take a path out of one: narrow the other pattern")
		}
		classes = append(classes, Class{Pattern: pattern, Reach: oneOf(entry, OnMachine, OnNetwork, ToNamed, ToPublic)})
	}
	return classes
}
