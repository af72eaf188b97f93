// Package suggest proposes a check and package presets from a project's files.
// It reads them as data and runs nothing.
package suggest

import (
	"cmp"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/config"
)

// A Suggestion is what a project's files point to. Check is made of fixed words
// only, never of text from those files, and is empty when they name no tests.
type Suggestion struct {
	Check   string
	Presets []string // as network rules, such as "preset:go"
}

// For looks at the top of the project. A Makefile's target stands for all of its
// tests; without one, the tests of each language found are joined.
func For(project string) Suggestion {
	dir := folder(project)
	var suggestion Suggestion
	var checks []string
	for _, language := range []struct {
		preset string
		detect func() (check string, found bool)
	}{
		{"preset:go", dir.golang},
		{"preset:npm", dir.node},
		{"preset:pip", dir.python},
		{"preset:cargo", dir.rust},
		{"preset:maven", dir.maven},
	} {
		check, found := language.detect()
		if found {
			suggestion.Presets = append(suggestion.Presets, language.preset)
		}
		if check != "" {
			checks = append(checks, check)
		}
	}
	if suggestion.Check = dir.makeTarget(); suggestion.Check == "" {
		suggestion.Check = strings.Join(checks, " && ")
	}
	return suggestion
}

type folder string

func (f folder) has(patterns ...string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return len(f.glob(pattern)) > 0 })
}

func (f folder) glob(pattern string) []string {
	names, _ := fs.Glob(os.DirFS(string(f)), pattern) // fails only for a malformed pattern
	return names
}

// text is empty for a file that cannot be read, which then suggests nothing.
func (f folder) text(name string) string {
	text, _ := config.ReadText(filepath.Join(string(f), name), 1<<20)
	return text
}

func (f folder) mentions(word string, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(f.text(name), word) })
}

func (f folder) golang() (string, bool) {
	switch {
	case f.has("go.mod"):
		return "go test ./...", true
	case f.has("go.work"):
		return "go test work", true
	}
	return "", false
}

func (f folder) rust() (string, bool) {
	switch {
	case f.mentions("[workspace]", "Cargo.toml"):
		return "cargo test --workspace", true
	case f.has("Cargo.toml"):
		return "cargo test", true
	}
	return "", false
}

func (f folder) maven() (string, bool) {
	switch {
	case f.has("pom.xml") && f.has("mvnw"):
		return "sh mvnw -B test", true // a checkout often loses its executable bit
	case f.has("pom.xml"):
		return "mvn -B test", true
	}
	return "", false
}

func (f folder) node() (string, bool) {
	var manifest struct {
		Scripts        struct{ Test string }
		PackageManager string
	}
	if json.Unmarshal([]byte(f.text("package.json")), &manifest) != nil {
		return "", f.has("package.json")
	}
	// npm init writes a script that only prints an error, and people replace it with one that only passes.
	script := strings.TrimSpace(manifest.Scripts.Test)
	onlyPrints := strings.HasPrefix(script, "echo ") && !strings.ContainsAny(script, "&;|")
	if onlyPrints || strings.Contains(script, "no test specified") || slices.Contains([]string{"", "true", ":", "exit 0"}, script) {
		return "", true
	}
	manager, _, _ := strings.Cut(manifest.PackageManager, "@")
	switch {
	case manager == "pnpm", manager == "" && f.has("pnpm-lock.yaml"):
		return "pnpm test", true
	case manager == "yarn", manager == "" && f.has("yarn.lock"):
		return "yarn test", true
	case manager == "bun", manager == "" && f.has("bun.lock", "bun.lockb"):
		return "bun run test", true // "bun test" ignores the script
	}
	return "npm test", true
}

func (f folder) python() (string, bool) {
	manifests := append(f.glob("requirements*.txt"), "pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "Pipfile")
	dirs := []string{"", "tests/", "tests/*/", "tests/*/*/", "test/", "test/*/"}
	for _, marker := range slices.Concat(f.glob("*/__init__.py"), f.glob("src/*/__init__.py")) {
		dirs = append(dirs, filepath.Dir(marker)+"/tests/")
	}
	var tests []string
	for _, dir := range dirs {
		tests = slices.Concat(tests, f.glob(dir+"test*.py"), f.glob(dir+"*_test.py"))
	}
	usesPytest := f.has("pytest.ini", "conftest.py", "tests/conftest.py") || f.mentions("pytest", manifests...)
	if len(tests) == 0 && !usesPytest && !f.mentions("django", "manage.py") {
		return "", f.has(manifests...)
	}
	python := "python3"
	for _, env := range []string{".venv", "venv", "env"} {
		if f.has(env + "/pyvenv.cfg") {
			python = env + "/bin/python"
			usesPytest = usesPytest || f.has(env+"/bin/pytest")
			break
		}
	}
	check := ""
	switch {
	case usesPytest:
	case f.mentions("django", "manage.py"): // its tests need the settings and a database
		check = python + " manage.py test"
	default:
		check = f.unittest(python, tests)
	}
	return cmp.Or(check, python+" -m pytest"), true
}

// unittest returns "" if it would pass over some of the tests. It does that in silence, as it
// finds only TestCase classes, in files of one pattern, and enters only folders that are packages.
func (f folder) unittest(python string, tests []string) string {
	var checks []string
	for _, test := range tests {
		text := f.text(test)
		if strings.Contains(text, "pytest") || strings.Contains("\n"+text, "\ndef test_") {
			return ""
		}
		check := python + " -m unittest discover"
		if !strings.HasPrefix(filepath.Base(test), "test") {
			check += " -p '*_test.py'"
		}
		top, _, nested := strings.Cut(test, "/")
		for dir := filepath.Dir(test); nested && dir != top; dir = filepath.Dir(dir) {
			if !f.isPackage(dir) {
				return ""
			}
		}
		if nested && !f.isPackage(top) {
			if !slices.Contains([]string{"tests", "test", "src"}, top) {
				return ""
			}
			check += " -s " + top
		}
		// A run that finds no test fails, so a helper such as testutil.py must not start one.
		if !slices.Contains(checks, check) && strings.Contains(text, "TestCase") {
			checks = append(checks, check)
		}
	}
	return strings.Join(checks, " && ")
}

func (f folder) isPackage(dir string) bool {
	_, err := os.Stat(filepath.Join(string(f), dir, "__init__.py"))
	return err == nil
}

func (f folder) makeTarget() string {
	names := []string{"GNUmakefile", "makefile", "Makefile"} // in make's own order
	first := slices.IndexFunc(names, func(name string) bool { return f.has(name) })
	if first < 0 {
		return ""
	}
	var targets []string
	for line := range strings.Lines(f.text(names[first])) {
		left, right, isRule := strings.Cut(line, ":")
		assigns := strings.HasPrefix(strings.TrimLeft(right, ":"), "=")
		if isRule && !assigns && !strings.ContainsAny(left, "=#") && line[0] != '\t' {
			targets = append(targets, strings.Fields(left)...)
		}
	}
	for _, target := range []string{"test", "check"} {
		if slices.Contains(targets, target) {
			return "make " + target
		}
	}
	return ""
}
