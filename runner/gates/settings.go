package gates

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"sbx/internal/lazy"
	"sbx/internal/tomltext"
)

var (
	buildFile = lazy.Regexp(`(?:^|/)(?:CMakeLists\.txt|pom\.xml|meson\.build|BUILD(?:\.bazel)?|\.bazelrc|Makefile\.am|Rakefile|mix\.exs|setup\.py|build\.(?:zig|sbt|xml)|dune|` +
		`Package\.swift|(?:composer|deno)\.jsonc?|gradle\.properties|vite\.config\.\w+|[^/]*\.(?:cmake|gradle|gradle\.kts|cabal|csproj|fsproj|sln))$`)
	aboutTests = lazy.Regexp(`(?i)test|\bspecs?\b|skip|exclude|ignore|enabled|onlyif|filter|<module>`)
)

// settingsChanged reports whether two versions of a file that has settings for tests among others, such
// as dependencies, may run different tests. One that cannot be read has no settings.
func settingsChanged(file string, before, after Reader) bool {
	var settings func([]byte) any
	switch name := path.Base(file); {
	case name == "package.json":
		return before(file) != nil && manifestChanged(readManifest(before(file)), readManifest(after(file)))
	case name == "pyproject.toml":
		return tomlChanged(before(file), after(file), pyproject.settings)
	case name == "setup.cfg":
		settings = testSections
	case name == "Cargo.toml":
		return tomlChanged(before(file), after(file), cargoManifest.settings)
	case name == "go.mod": // a module of its own is left out of ./...
		return file != name && before(file) == nil
	case name == "__init__.py": // unittest looks only in packages
		return after(file) == nil
	case buildFile().MatchString(file):
		settings = linesAboutTests
	default:
		return false
	}
	return !reflect.DeepEqual(settings(before(file)), settings(after(file)))
}

func linesAboutTests(data []byte) any {
	var kept []string
	for line := range strings.Lines(string(data)) {
		if aboutTests().MatchString(line) {
			kept = append(kept, strings.TrimSpace(line))
		}
	}
	return kept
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

// tomlChanged takes a file that is too large to read as changed.
func tomlChanged[File any](before, after []byte, settings func(File) any) bool {
	var old, now File
	err := errors.Join(tomltext.Unmarshal(before, &old), tomltext.Unmarshal(after, &now))
	return errors.Is(err, tomltext.ErrTooLarge) || !reflect.DeepEqual(settings(old), settings(now))
}

type pyproject struct {
	Tool struct{ Pytest, Tox, Coverage any }
}

func (file pyproject) settings() any { return file.Tool }

type cargoTarget struct{ Test, Doctest, Harness any }

type cargoManifest struct {
	Package   struct{ Autotests any }
	Workspace struct {
		Exclude any
		Default any `toml:"default-members"`
	}
	Lib       cargoTarget
	Bin, Test []cargoTarget
}

func (file cargoManifest) settings() any {
	var set []cargoTarget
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
