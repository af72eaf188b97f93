package gates

import (
	"path"
	"slices"
	"strings"

	"sbx/internal/lazy"
)

var (
	prompted    = lazy.Regexp(`(?m)^.*?(?:>>>|iex(?:\(\d+\))?>) .*(?:\n[ \t]*[^\s"'].*|\n[ \t]*["'][^"'\n].*)*`)
	promptedIn  = lazy.Regexp(`\.(?:py|pyx|md|rst|txt|exs?|hs)$`)
	rustExample = lazy.Regexp("(?ms)^[ \t]*//[/!] *```.*?^[ \t]*//[/!] *```|^[ \t]*#!?\\[doc *= *include_str!.*?$")
	fencedRust  = lazy.Regexp("(?ms)^```rust.*?^```")
	rustModule  = lazy.Regexp(`(?m)^[ \t]*(?:#\[[^\]]*\]\s*)*(?:pub(?:\(\w+\))?\s+)?mod\s+(\w+)\s*;`)
	// A test among the code, to the end of what is indented under it, or a line that brings tests in.
	testBlock = lazy.Regexp(`(?m)^(?:@.*\n)*(?:(?:async )?def test|class \w*Test|test "|unittest\b|if \(import\.meta\.vitest|TEST(?:_F|_CASE)?\().*(?:\n(?:[ \t].*)?$)*`)
	testHook  = lazy.Regexp(`(?m)^.*(?:\b(?:import|require|require_relative|include)\b.*(?:_test\b|\btest_|\.test\b|\.spec\b|_spec\b|\btests?\b)|doctest\.test|unittest\.main).*`)
)

// Weakens reports whether the change to a file that is no test takes away or alters something of the tests that it has
// among the rest: an example in its documentation, a test, a line that brings tests in, or their settings.
func Weakens(file string, before, after Reader) bool {
	if settingsChanged(file, before, after) {
		return true
	}
	old := embedded(file, before)
	if len(old) == 0 {
		return false
	}
	kept := map[string]bool{}
	for _, part := range embedded(file, after) {
		kept[part] = true
	}
	return slices.ContainsFunc(old, func(part string) bool { return !kept[part] })
}

// GainsEmbedded reports whether a change brings tests that go when the code round them does: any in a new file, or examples in documentation.
func GainsEmbedded(file string, before, after Reader) bool {
	examples := func(read Reader) int {
		text := string(read(file))
		return len(prompted().FindAllString(text, -1)) + len(rustExample().FindAllString(text, -1))
	}
	if !programName().MatchString(file) {
		return false
	}
	return examples(after) > examples(before) || before(file) == nil && (ReadRust(after, file).HasTests() || testBlock().Match(after(file)))
}

// HasEmbedded reports whether a file that is no test has something of the tests.
func HasEmbedded(file string, read Reader) bool {
	return len(embedded(file, read)) > 0 || ReadRust(read, file).HasTests()
}

// embedded returns those parts, without their layout. Rust's own tests are left to ParseRust, which can put them back.
func embedded(file string, read Reader) (parts []string) {
	if !promptedIn().MatchString(file) && !programName().MatchString(file) {
		return nil
	}
	text := strings.ReplaceAll(string(read(file)), "\r\n", "\n")
	if promptedIn().MatchString(file) {
		parts = slices.Concat(prompted().FindAllString(text, -1), fencedRust().FindAllString(text, -1))
	}
	if path.Ext(file) == ".rs" {
		parts = rustExample().FindAllString(text, -1)
		for _, module := range rustModule().FindAllStringSubmatch(text, -1) {
			if leadsToTests(file, module[1], read) {
				parts = append(parts, strings.Replace(module[0], "pub ", "", 1))
			}
		}
	} else if programName().MatchString(file) {
		parts = slices.Concat(parts, testBlock().FindAllString(text, -1), testHook().FindAllString(text, -1))
	}
	for i := range parts {
		parts[i] = words(parts[i : i+1])
	}
	return parts
}

// leadsToTests reports whether a module that a Rust file declares has tests, or further modules that may.
func leadsToTests(file, module string, read Reader) bool {
	for _, dir := range []string{path.Dir(file), strings.TrimSuffix(file, ".rs")} {
		for _, name := range []string{module + ".rs", module + "/mod.rs"} {
			if text := string(read(path.Join(dir, name))); ParseRust(text).HasTests() || rustExample().MatchString(text) || rustModule().MatchString(text) {
				return true
			}
		}
	}
	return strings.Contains(module, "test")
}
