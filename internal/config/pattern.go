package config

import (
	"fmt"
	"slices"
	"strings"
)

const notFromTheTop = `it is not a path from the top of the project: write one such as "deploy/keys"`

// ParsePattern checks a gitignore pattern, and reads a leading ./ as /. It refuses those that would miss,
// without a word, what they seem to name. With an error, it still returns the pattern.
func ParsePattern(text string) (string, error) {
	name := strings.TrimPrefix(text, "!")
	sign := text[:len(text)-len(name)]
	if strings.HasPrefix(name, "./") {
		name = name[1:]
	}
	var fault string
	switch parts := strings.Split(name, "/"); {
	case strings.Contains(name, "\n"):
		fault = "it has a line break: make each pattern an item of the list"
	case strings.HasPrefix(name, "~/") || slices.Contains(parts, ".."):
		fault = notFromTheTop
	case strings.Trim(name, "/.") == "":
		fault = `name a path, or write "*" for the whole project`
	case text[0] == '#':
		fault = "# begins a comment: write [#] for it"
	case strings.Contains(name, "//") || slices.Contains(parts, "."):
		fault = "it has // or a lone dot: take that out"
	case hasAlternatives(name):
		fault = "gitignore patterns have no {a,b}: give each its own line, or write [{] for a brace in a name"
	case slices.ContainsFunc(parts, hasWindowsSeparator):
		fault = "a backslash does not separate folders here: write /, or put a sign that stands for itself in brackets, as in [*]"
	case hasOpenBracket(name):
		fault = "a [ is not closed: write [[] for a bracket in a name"
	default:
		return sign + name, nil
	}
	return sign + name, fmt.Errorf("%q selects nothing: %s", text, fault)
}

func (v value) pattern() string {
	text := v.text()
	if strings.HasPrefix(strings.TrimPrefix(text, "!"), v.file.sources.Project+"/") {
		v.fail("%q selects nothing: %s", text, notFromTheTop)
	}
	pattern, err := ParsePattern(text)
	v.check(err)
	return pattern
}

func hasAlternatives(pattern string) bool {
	_, rest, _ := strings.Cut(strings.NewReplacer("[{]", "", `\{`, "").Replace(pattern), "{")
	within, _, closed := strings.Cut(rest, "}")
	return closed && strings.Contains(within, ",")
}

// hasWindowsSeparator finds a backslash, in one part of a path, that is not there to escape the character after it.
func hasWindowsSeparator(part string) bool {
	if len(part) > 1 && part[0] == '\\' { // no name comes before it
		part = part[2:]
	}
	return slices.ContainsFunc(strings.Split(part, `\`)[1:], func(rest string) bool { return rest == "" || !strings.ContainsAny(rest[:1], "#![]{}? ") })
}

func hasOpenBracket(pattern string) bool {
	return strings.LastIndexByte(strings.ReplaceAll(pattern, `\[`, "__"), '[') > strings.LastIndexByte(pattern, ']')
}
