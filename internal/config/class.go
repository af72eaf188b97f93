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
		pattern := value{v.file, entry.key, entry.place, key}.pattern()
		if _, dotted := entry.raw.(map[string]any); dotted {
			entry.fail(`a pattern with a dot needs quotes, as in "users.csv" = "machine"`)
		}
		switch {
		case strings.Trim(pattern, "/.") == "":
			entry.fail(`the pattern selects nothing: name a path, or write "*" for the whole project`)
		case pattern[0] == '!':
			entry.fail("the strictest class wins, so ! cannot take a path out of one: narrow the other pattern")
		case pattern[0] == '#':
			entry.fail(`a pattern that starts with # selects nothing: put \ before it, in 'single quotes'`)
		case strings.Contains(pattern, "//") || strings.Contains("/"+pattern+"/", "/./"):
			entry.fail("a pattern with // or a lone dot in it selects nothing: take that out")
		case hasAlternatives(pattern):
			entry.fail("gitignore patterns have no {a,b}: give each its own line, or write [{] for a brace in a name")
		case hasWindowsSeparator(pattern):
			entry.fail(`a backslash does not separate folders here: write /`)
		}
		classes = append(classes, Class{Pattern: pattern, Reach: oneOf(entry, OnMachine, OnNetwork, ToNamed, ToPublic)})
	}
	return classes
}

func hasAlternatives(pattern string) bool {
	_, rest, _ := strings.Cut(strings.ReplaceAll(pattern, "[{]", ""), "{")
	within, _, closed := strings.Cut(rest, "}")
	return closed && strings.Contains(within, ",")
}

// hasWindowsSeparator finds a backslash that is not there to escape the character after it.
func hasWindowsSeparator(pattern string) bool {
	return slices.ContainsFunc(strings.Split(pattern, `\`)[1:], func(rest string) bool { return rest == "" || !strings.ContainsAny(rest[:1], "#![]? ") })
}
