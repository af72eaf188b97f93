package gates

import (
	"regexp"
	"strings"
	"sync"
)

// A Rust file has its tests among its code.
type Rust struct {
	code  []string // before each test item, and after the last
	tests []string
}

var rustToken = sync.OnceValue(func() *regexp.Regexp {
	const (
		attribute = `#\[[^\]]*\]\s*`
		marks     = `#\[(?:cfg\((?:all\()?test\b|(?:\w+::)*(?:rs)?test\b)[^\]]*\]\s*`
		item      = `(?:` + attribute + `)*` + marks + `(?:` + attribute + `|//.*\s*)*(?:pub(?:\(\w+\))?\s+)?(?:async\s+)?(?:mod|fn)\b`
		text      = `(?s:r###".*?"###|r##".*?"##|r#".*?"#|\br".*?"|"(?:\\.|[^"\\])*"|/\*.*?\*/)|//.*|'(?:\\.|[^'\\])'`
	)
	return regexp.MustCompile(item + `|` + text + `|[{}\[\];]`)
})

// ParseRust finds the modules and functions that are marked as tests, with all their attributes.
func ParseRust(source string) (r Rust) {
	cut, start, depth := 0, -1, 0
	for _, at := range rustToken().FindAllStringIndex(source, -1) {
		switch token := source[at[0]]; {
		case start < 0:
			if token == '#' {
				start = at[0]
			}
		case token == '{' || token == '[':
			depth++
		case token == ']' || token == '}' && depth > 1:
			depth--
		case token == '}' || token == ';' && depth == 0:
			r.code, r.tests = append(r.code, source[cut:start]), append(r.tests, source[start:at[1]])
			cut, start, depth = at[1], -1, 0
		}
	}
	r.code = append(r.code, source[cut:])
	return r
}

// HasTests reports whether there are any.
func (r Rust) HasTests() bool { return len(r.tests) > 0 }

// SameTests reports whether the tests differ at most in layout.
func (r Rust) SameTests(other Rust) bool { return words(r.tests) == words(other.tests) }

// SameCode is SameTests for the rest.
func (r Rust) SameCode(other Rust) bool { return words(r.code) == words(other.code) }

func words(parts []string) string { return strings.Join(strings.Fields(strings.Join(parts, " ")), " ") }

// WithTestsOf returns the source with the other's tests in place of its own.
func (r Rust) WithTestsOf(other Rust) string {
	var source strings.Builder
	for i, code := range r.code {
		source.WriteString(code)
		if i == len(r.code)-1 && i < len(other.tests) {
			source.WriteString("\n" + strings.Join(other.tests[i:], "\n") + "\n")
		} else if i < len(other.tests) {
			source.WriteString(other.tests[i])
		}
	}
	return source.String()
}
