package gates

import (
	"slices"
	"strings"

	"sbx/checkpoint"
	"sbx/checkpoint/rules"
)

// Tests tells tests, and the files that decide which of them run, from the rest.
type Tests struct{ patterns, proper rules.Patterns }

// NewTests takes the project's own patterns. With none, it has those of the usual languages.
func NewTests(patterns []string) Tests {
	if len(patterns) == 0 {
		patterns = []string{
			"test/", "tests/", "__tests__/", "spec/", "testdata/", "__snapshots__/", "*.Tests/",
			"*_test.*", "test_*.*", "*.test.*", "*.spec.*", "*_spec.rb", "tests.py", "tests.rs", "*.bats",
			"*Test.java", "*Tests.java", "*Test.kt", "*Tests.cs", "*Test.php", "*Tests.swift", "*.t", "*.feature", "*.cy.*",
		}
	}
	deciding := []string{
		"conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "tox.ini", "tox.toml",
		"jest.config.*", "vitest.config.*", ".mocharc.*", ".rspec", "phpunit.xml*", "nextest.toml",
		"karma.conf.*", "playwright.config.*", "ava.config.*", "*.runsettings", "bunfig.toml", "**/.cargo/config*",
		"sitecustomize.py", "/pytest.py", "/unittest.py", "/doctest.py", // which Python loads before the runner, or in its place
	}
	return Tests{rules.NewPatterns(slices.Concat(deciding, patterns)...), rules.NewPatterns(patterns...)}
}

// With returns the tests and also what the patterns select.
func (t Tests) With(patterns ...string) Tests {
	return Tests{slices.Concat(t.patterns, rules.NewPatterns(patterns...)), t.proper}
}

// Only returns the pattern for one file, whatever signs its name has.
func Only(file string) string {
	// A second line would be a pattern of its own, and could begin with !.
	return "/" + strings.NewReplacer(`\`, `\\`, "[", `\[`, "*", `\*`, "?", `\?`, " ", `\ `, "\n", "?").Replace(file)
}

// Has reports whether path is a test.
func (t Tests) Has(path string) bool { return t.patterns.Covers(path, false) }

// A Split is a change, sorted by what it does to the tests.
type Split struct {
	Code    []string
	Tests   []string
	Altered []string // of Tests, those that were there before
	Written []string // of Tests, those that are new or have new content, and do more than decide which run
}

// Split sorts a change.
func (t Tests) Split(edits []checkpoint.Edit) Split {
	isTest := func(e checkpoint.Edit) bool { return covers(t.patterns, e) }
	return Split{
		Code:    Paths(edits, func(e checkpoint.Edit) bool { return !isTest(e) }),
		Tests:   Paths(edits, isTest),
		Altered: Paths(edits, func(e checkpoint.Edit) bool { return isTest(e) && !e.Added }),
		Written: Paths(edits, func(e checkpoint.Edit) bool { return covers(t.proper, e) && !e.Deleted }),
	}
}
