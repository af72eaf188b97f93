package suggest

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestFor(t *testing.T) {
	type files = map[string]string
	const jest, cases = `{"scripts": {"test": "jest"}}`, "import unittest\n"
	for _, c := range []struct {
		files          files
		check, presets string
	}{
		{files{"README": ""}, "", ""},
		{files{"go.mod": ""}, "go test ./...", "go"},
		{files{"Cargo.toml": "[workspace]"}, "cargo test --workspace", "cargo"},
		{files{"go.mod": "", "Cargo.toml": "", "package.json": "\ufeff" + jest}, "go test ./... && npm test && cargo test", "go npm cargo"},
		{files{"package.json": jest, "pnpm-lock.yaml": ""}, "pnpm test", "npm"},
		{files{"package.json": `{"packageManager": "yarn@4", "scripts": {"test": "x"}}`, "bun.lock": ""}, "yarn test", "npm"},
		{files{"package.json": `{"packageManager": "rm -r .@1", "scripts": {"test": "x"}}`}, "npm test", "npm"},
		{files{"package.json": `{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}`}, "", "npm"},
		{files{"package.json": `{"scripts": {"test": "echo ok"}}`}, "", "npm"},
		{files{"pom.xml": ""}, "mvn -B test", "maven"},
		{files{"pom.xml": "", "mvnw": ""}, "sh mvnw -B test", "maven"},
		{files{"package.json": "{"}, "", "npm"},
		{files{"requirements.txt": "flask"}, "", "pip"},
		{files{"pyproject.toml": "[tool.pytest.ini_options]", ".venv/pyvenv.cfg": ""}, ".venv/bin/python -m pytest", "pip"},
		{files{"test_a.py": "def test_a(): pass"}, "python3 -m pytest", "pip"},
		{files{"test_a.py": "from unittest import mock\ndef test_a(): pass"}, "python3 -m pytest", "pip"},
		{files{"test_a.py": cases + "class A(unittest.TestCase)"}, "python3 -m unittest discover", "pip"},
		{files{"tests/a_test.py": cases + "class A(unittest.TestCase)"}, "python3 -m unittest discover -p '*_test.py' -s tests", "pip"},
		{files{"tests/unit/test_a.py": "TestCase"}, "python3 -m pytest", "pip"},
		{files{"tests/unit/test_a.py": "TestCase", "tests/unit/__init__.py": ""}, "python3 -m unittest discover -s tests", "pip"},
		{files{"test_a.py": "TestCase", "tests/test_b.py": "TestCase"}, "python3 -m unittest discover && python3 -m unittest discover -s tests", "pip"},
		{files{"app/__init__.py": "", "app/tests/__init__.py": "", "app/tests/a_test.py": "TestCase"}, "python3 -m unittest discover -p '*_test.py'", "pip"},
		{files{"src/app/__init__.py": "", "src/app/tests/test_a.py": "def test_a(): pass"}, "python3 -m pytest", "pip"},
		{files{"testutil.py": "", "tests/test_b.py": "TestCase"}, "python3 -m unittest discover -s tests", "pip"},
		{files{"test_a.py": "TestCase", "test_b.py": "def test_b(): pass"}, "python3 -m pytest", "pip"},
		{files{"manage.py": "import django", "tests/test_a.py": "TestCase"}, "python3 manage.py test", "pip"},
		{files{"go.mod": "", "Makefile": "check: lint\r\nbuild test: deps\r\n"}, "make test", "go"},
		{files{"Makefile": ".PHONY: test\ntest := 1\n# test:\ncheck:\n\techo test: x\n"}, "make check", ""},
	} {
		dir := filepath.Join(t.TempDir(), "a [project]")
		for name, text := range c.files {
			path := filepath.Join(dir, name)
			if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(text), 0o600) != nil {
				t.Fatal("cannot write", path)
			}
		}
		got := For(dir)
		if presets := strings.ReplaceAll(strings.Join(got.Presets, " "), "preset:", ""); got.Check != c.check || presets != c.presets {
			t.Errorf("%q gave %q, want %q and %q", c.files, got, c.check, c.presets)
		}
	}
}

func TestAFIFOSuggestsNothing(t *testing.T) {
	dir := t.TempDir()
	if err := syscall.Mkfifo(filepath.Join(dir, "Makefile"), 0o600); err != nil {
		t.Fatal(err)
	}
	if got := For(dir); got.Check != "" {
		t.Errorf("got %q", got)
	}
}
