package config

import (
	"fmt"
	"slices"
	"strings"

	"sbx/internal/lazy"
)

const notFromTheTop = `it is not a path from the top of the project: write one such as "deploy/keys"`

const setMember = `\[:\w+:\]|\\.|[^\]\\]`

var (
	// oneCharacter is a set in brackets, or an escaped sign. The others below read a pattern that has ? for each.
	oneCharacter     = lazy.Regexp(`\[[!^]?(?:\]|` + setMember + `)(?:` + setMember + `)*\]|\\[^\pL\pN_*./\\]`)
	alternatives     = lazy.Regexp(`\{[^}]*,[^}]*\}`)
	windowsSeparator = lazy.Regexp(`[^/]\\[\pL\pN_*]|\\/?$`)
	// After a name with no star in it, or after **, \. may begin a dot file in that folder.
	ambiguousDot = lazy.Regexp(`(?:(?:^|/)[^/*]+|\*\*)\\\.`)
)

// ParsePattern checks a gitignore pattern, and reads a leading ./ as /. It refuses those that would miss,
// without a word, what they seem to name. With an error, it still returns the pattern.
func ParsePattern(text string) (string, error) {
	name := strings.TrimPrefix(text, "!")
	sign := text[:len(text)-len(name)]
	if strings.HasPrefix(name, "./") {
		name = name[1:]
	}
	var fault string
	bare := oneCharacter().ReplaceAllString(name, "?")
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
	case alternatives().MatchString(bare):
		fault = "gitignore patterns have no {a,b}: give each its own line, or write [{] for a brace in a name"
	case windowsSeparator().MatchString(bare):
		fault = "a backslash does not separate folders here: write /, or put a sign that stands for itself in brackets, as in [*]"
	case strings.Contains(bare, "["):
		fault = "a [ is not closed: write [[] for a bracket in a name"
	case ambiguousDot().MatchString(bare):
		return sign + name, fmt.Errorf(`%q is ambiguous: write / for the backslash if it ends a folder, or take it out, since a dot needs no escape`, text)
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

// ServesFor reports whether a run that is held to the list stored can go on under the list now. They may differ
// in the patterns that ParsePattern refuses: each may be spelt anew, or dropped if that hides nothing more.
func ServesFor(stored, now []string) bool {
	respell := strings.NewReplacer(`\.`, ".", "[.]", ".", `\*`, "[*]").Replace
	refused := func(pattern string) bool {
		_, err := ParsePattern(pattern)
		return err != nil
	}
	for _, old := range stored {
		if len(now) > 0 && (old == now[0] || refused(old) && respell(old) == respell(now[0])) {
			now = now[1:]
		} else if !refused(old) || isException(old) && !refused(respell(old)) {
			return false
		}
	}
	return len(now) == 0
}
