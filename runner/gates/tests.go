package gates

import (
	"slices"

	"sbx/checkpoint"
	"sbx/checkpoint/rules"
)

// Tests tells tests, and the files that decide which of them run, from the rest.
type Tests struct{ patterns rules.Patterns }

// NewTests takes the project's own patterns. With none, it has those of the usual languages.
func NewTests(patterns []string) Tests {
	if len(patterns) == 0 {
		patterns = []string{
			"test/", "tests/", "__tests__/", "spec/", "testdata/", "__snapshots__/", "*.Tests/",
			"*_test.*", "test_*.*", "*.test.*", "*.spec.*", "*_spec.rb", "tests.py", "tests.rs", "*.bats",
			"*Test.java", "*Tests.java", "*Test.kt", "*Tests.cs", "*Test.php", "*Tests.swift",
		}
	}
	deciding := []string{
		"conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "tox.ini", "tox.toml",
		"jest.config.*", "vitest.config.*", ".mocharc.*", ".rspec", "phpunit.xml*", "nextest.toml",
	}
	return Tests{rules.NewPatterns(slices.Concat(deciding, patterns)...)}
}

// With returns the tests and also what the patterns select.
func (t Tests) With(patterns ...string) Tests {
	return Tests{slices.Concat(t.patterns, rules.NewPatterns(patterns...))}
}

// Has reports whether path is a test.
func (t Tests) Has(path string) bool { return t.patterns.Covers(path, false) }

// A Split is a change, sorted by what it does to the tests.
type Split struct {
	Code    []string
	Tests   []string
	Altered []string // of Tests, those that were there before
	Written bool     // some test is new or has new content
}

// Split sorts a change.
func (t Tests) Split(edits []checkpoint.Edit) Split {
	isTest := func(e checkpoint.Edit) bool { return covers(t.patterns, e) }
	return Split{
		Code:    Paths(edits, func(e checkpoint.Edit) bool { return !isTest(e) }),
		Tests:   Paths(edits, isTest),
		Altered: Paths(edits, func(e checkpoint.Edit) bool { return isTest(e) && !e.Added }),
		Written: slices.ContainsFunc(edits, func(e checkpoint.Edit) bool { return isTest(e) && !e.Deleted }),
	}
}
