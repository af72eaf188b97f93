package gates

import (
	"bytes"
	"encoding/json"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"github.com/pelletier/go-toml/v2"
)

// A Reader returns a file of the project, or nil.
type Reader func(path string) []byte

func shellWords(command string) []string {
	return strings.FieldsFunc(command, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`;&|()"'@`, r) })
}

// Launchers is LaunchersIn for a project that has yet to be written.
func Launchers(commands ...string) []string {
	return LaunchersIn(func(string) []byte { return []byte{} }, commands...)
}

// LaunchersIn returns patterns for the files that say what commands run: a Makefile for make, a script
// that is named for checking, and those that they call in turn. Any other file that they name may be the product.
func LaunchersIn(read Reader, commands ...string) (patterns []string) {
	seen := map[string]bool{}
	var scan func(text string, direct bool)
	add := func(more ...string) {
		for _, pattern := range more {
			if !seen[pattern] {
				seen[pattern], patterns = true, append(patterns, pattern)
				scan(string(read(strings.TrimPrefix(pattern, "/"))), false)
			}
		}
	}
	scan = func(text string, direct bool) {
		for _, word := range shellWords(text) {
			switch file := path.Clean(word); {
			case word == "make" || word == "gmake":
				add("Makefile", "makefile", "GNUmakefile", "*.mk")
			case word == "just":
				add("justfile", "Justfile")
			case word == "nox":
				add("noxfile.py")
			case slices.Contains([]string{"npm", "pnpm", "yarn", "bun"}, word) && !seen["npm"]:
				seen["npm"] = true
				scan(strings.Join(slices.Sorted(maps.Values(readManifest(read("package.json")).Scripts)), "\n"), false)
			case !strings.ContainsAny(word, "./"):
			case direct && isCheckWord(strings.TrimSuffix(path.Base(file), path.Ext(file))), isCheckScript(file, read):
				add("/" + file)
			}
		}
	}
	scan(strings.Join(commands, " "), true)
	return patterns
}

func isCheckWord(word string) bool {
	return slices.Contains(strings.Fields("check checks test tests runtests run-tests run_tests verify ci"), strings.ToLower(word))
}

func isCheckScript(file string, read Reader) bool {
	if !slices.ContainsFunc(strings.FieldsFunc(file, func(r rune) bool { return !unicode.IsLetter(r) }), isCheckWord) {
		return false
	}
	text, extension := read(file), path.Ext(file)
	return text != nil && (extension == ".sh" || extension == ".bash" || extension == "" && bytes.HasPrefix(text, []byte("#!")))
}

// Programs returns the project's files that a command runs, and not those that it only reads.
func Programs(command string) (files []string) {
	for part := range strings.FieldsFuncSeq(command, func(r rune) bool { return strings.ContainsRune(";&|()\n", r) }) {
		for _, word := range shellWords(part) {
			runsNext := slices.Contains(strings.Fields("sh bash env time python node ruby perl php deno bun tsx npx uv go run"), strings.TrimRight(path.Base(word), "0123456789."))
			if !runsNext && !strings.HasPrefix(word, "-") && !strings.Contains(word, "=") {
				files = append(files, path.Clean(word))
				break
			}
		}
	}
	return files
}

// HoldsSettings reports whether a file has settings for tests among others, such as dependencies.
func HoldsSettings(file string) bool {
	return slices.Contains([]string{"package.json", "pyproject.toml", "setup.cfg", "Cargo.toml"}, path.Base(file))
}

// SettingsChanged reports whether two versions of such a file may run different tests. One that cannot be read has no settings.
func SettingsChanged(file string, before, after []byte) bool {
	settings := cargoSettings
	switch path.Base(file) {
	case "package.json":
		return before != nil && manifestChanged(readManifest(before), readManifest(after))
	case "pyproject.toml":
		settings = pythonSettings
	case "setup.cfg":
		settings = testSections
	}
	return !reflect.DeepEqual(settings(before), settings(after))
}

type manifest struct {
	Scripts          map[string]string
	Jest, Mocha, Ava any
}

func readManifest(data []byte) (m manifest) {
	_ = json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &m)
	return m
}

// manifestChanged lets a new script pass, unless it runs beside the old ones.
func manifestChanged(old, now manifest) bool {
	maps.DeleteFunc(now.Scripts, func(name, _ string) bool {
		_, had := old.Scripts[name]
		return !had && !strings.HasPrefix(name, "pre") && !strings.HasPrefix(name, "post")
	})
	return !maps.Equal(old.Scripts, now.Scripts) || !reflect.DeepEqual([]any{old.Jest, old.Mocha, old.Ava}, []any{now.Jest, now.Mocha, now.Ava})
}

func pythonSettings(data []byte) any {
	var file struct {
		Tool struct{ Pytest, Tox, Coverage any }
	}
	_ = toml.Unmarshal(data, &file)
	return file
}

func cargoSettings(data []byte) any {
	type target struct{ Test, Doctest, Harness any }
	var file struct {
		Package   struct{ Autotests any }
		Workspace struct {
			Exclude any
			Default any `toml:"default-members"`
		}
		Lib  target
		Bin  []target
		Test []target
	}
	_ = toml.Unmarshal(data, &file)
	var set []target
	for _, t := range slices.Concat(file.Bin, file.Test) {
		if !reflect.ValueOf(t).IsZero() {
			set = append(set, t)
		}
	}
	return []any{file.Package, file.Workspace, file.Lib, set}
}

func testSections(data []byte) any {
	var kept []string
	inside := false
	for line := range strings.Lines(string(data)) {
		if strings.HasPrefix(line, "[") {
			inside = strings.Contains(line, "test") || strings.Contains(line, "tox") || strings.Contains(line, "coverage")
		}
		if line = strings.TrimSpace(line); inside && line != "" {
			kept = append(kept, line)
		}
	}
	return kept
}
