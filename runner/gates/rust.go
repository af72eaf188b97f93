package gates

import (
	"strings"

	"sbx/internal/lazy"
)

// A Rust file has its tests among its code.
type Rust struct {
	code  []string // before each test item, and after the last
	tests []string
}

// What is never closed runs to the end. Else each opening would search the rest of the file again.
const (
	rustText       = `(?s:r###".*?(?:"###|\z)|r##".*?(?:"##|\z)|r#".*?(?:"#|\z)|\br".*?(?:"|\z)|"(?:\\.|[^"\\])*"?|/\*.*?(?:\*/|\z))|//.*|'(?:\\.|[^'\\])'`
	rustAttributes = `(?:#\[[^\]]*(?:\]|\z)\s*|//.*\n\s*)*`
	rustTestMark   = `#\[(?:cfg\((?:all\()?test\b|(?:\w+::)*(?:rs)?test\b)[^\]]*\]\s*`
)

var (
	rustToken = lazy.Regexp(`#\[|` + rustText + `|[{}\[\];]`)
	// rustItem always matches at an attribute: up to its group for a test, and else all the attributes in a row.
	rustItem = lazy.Regexp(`\A(?:` + rustAttributes + rustTestMark + rustAttributes + `(?:pub(?:\(\w+\))?\s+)?(?:async\s+)?(mod|fn)\b|` + rustAttributes + `)`)
)

// ParseRust finds the modules and functions that are marked as tests, with all their attributes.
func ParseRust(source string) (r Rust) {
	cut, start, depth, end, searched := 0, -1, 0, 0, 0
	for at := rustToken().FindStringIndex(source); at != nil; at = rustToken().FindStringIndex(source[end:]) {
		begin := end + at[0]
		end += at[1]
		switch token := source[begin]; {
		case start < 0:
			if token == '#' && begin >= searched {
				item := rustItem().FindStringSubmatchIndex(source[begin:])
				if searched = begin + item[1]; item[2] >= 0 {
					start, end = begin, searched
				}
			}
		case token == '{' || token == '[' || token == '#':
			depth++
		case token == ']' || token == '}' && depth > 1:
			depth--
		case token == '}' || token == ';' && depth == 0:
			r.code, r.tests = append(r.code, source[cut:start]), append(r.tests, source[start:end])
			cut, start, depth = end, -1, 0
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

// ReadRust is ParseRust for a file of any language.
func ReadRust(read Reader, file string) Rust {
	if !strings.HasSuffix(file, ".rs") {
		return Rust{}
	}
	return ParseRust(string(read(file)))
}
