package gates

import (
	"path"
	"slices"
	"strings"

	"sbx/internal/lazy"
)

// mostNames bounds the new tests that are looked for in a check's output.
const mostNames = 500

var (
	declaredTest = lazy.Regexp(`\b(?:func|def|function|void|fun) +((?i:test)\w+)|test\]\s*(?:async )?fn +(\w+)|\b(?:it|test)[( ] *["'\x60]([^"'\x60\n]{8,})["'\x60]`)
	support      = lazy.Regexp(`(?i)helper|util|fixture|testdata|support|common|setup|mock|config|conftest|__init__`)
)

// NewNames returns the names that a runner's output gives to the tests that files gain.
func NewNames(files []string, before, after Reader) (names []string) {
	for _, file := range files {
		old := before(file)
		if old == nil && IsCase(file) {
			if names = append(names, file); path.Ext(file) == ".py" { // unittest names a module that it cannot load
				names = append(names, strings.TrimSuffix(path.Base(file), ".py"))
			}
		}
		for _, match := range declaredTest().FindAllStringSubmatch(string(after(file)), mostNames) {
			if name := strings.Join(match[1:], ""); len(names) < mostNames && !hasWord(string(old), name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// NotIn returns the names that none of the other tests has too.
func NotIn(names, others []string, read Reader) []string {
	names = slices.Clone(names)
	for _, file := range others {
		if len(names) > 0 && programName().MatchString(file) {
			text := file + "\n" + string(read(file))
			names = slices.DeleteFunc(names, func(name string) bool { return hasWord(text, name) })
		}
	}
	return names
}

// IsCase reports whether a file among the tests is a program of tests, and no data or helper that others need.
func IsCase(file string) bool { return programName().MatchString(file) && !support().MatchString(file) }

// RunsOnly reports whether command is one program that is given some of the files, and no other test.
func (t Tests) RunsOnly(command string, files []string) bool {
	given := slices.DeleteFunc(shellWords(command), func(word string) bool {
		return !t.Has(path.Clean(word)) && (!strings.Contains(word, "/") || !t.Has(path.Join(word, "any")))
	})
	return len(given) > 0 && !strings.ContainsAny(command, ";&|\n") &&
		!slices.ContainsFunc(given, func(word string) bool { return !slices.Contains(files, path.Clean(word)) })
}
