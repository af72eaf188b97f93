package gates_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"sbx/runner/gates"
)

// project reads files that are given in pairs of name and text.
func project(pairs ...string) gates.Reader {
	return func(path string) []byte {
		for pair := range slices.Chunk(pairs, 2) {
			if pair[0] == path && pair[1] != "" {
				return []byte(pair[1])
			}
		}
		return nil
	}
}

// filesIn leaves out the patterns for a tool's rules that need not be there.
func filesIn(patterns []string) string {
	patterns = slices.DeleteFunc(patterns, func(p string) bool { return p[0] != '/' })
	slices.Sort(patterns)
	return strings.Join(patterns, " ")
}

func TestWhatLaunchesTheCheckIsToldFromTheProduct(t *testing.T) {
	read := project(
		"hello.sh", "echo hi", "scripts/run-tests.sh", "./hello.sh; node src/check.js", "src/check.js", "x", "justfile", "check:\n\t@.ci/run ./cmd/verify",
		".ci/run", "#!/bin/sh\nnpm test; just", "package.json", `{"scripts":{"test":"npm run all","all":"sh test-all.sh","start":"node serve.js"}}`,
		"test-all.sh", "x", "serve.js", "assert(x)",
		"qa.py", "import app\nfrom checks import all\nassert app.f()", "app.py", "assert x", "checks.py", "assert 1",
		"bin/gate", "#!/bin/sh\n. \"$(dirname \"$0\")/only\"\nCI=1 python3 -m tools.everything", "bin/only", "ONLY=all", "tools/everything.py", "import pytest",
		"out.expected", "hi", "in.txt", "hi", "quick.ini", "x", "web/rules", "include more.inc", "web/more.inc", "x",
	)
	for _, c := range [][2]string{
		{"go test ./... && ./hello.sh; sh scripts/run-tests.sh", "/scripts/run-tests.sh"},
		{"(just check)", "/.ci/run /justfile /test-all.sh"},
		{"timeout 60 python3 qa.py", "/checks.py /qa.py"},
		{"CI=1 python3 -m tools.everything", "/tools/everything.py"},
		{"bin/gate", "/bin/gate /bin/only /tools/everything.py"},
		{"sh hello.sh <in.txt | diff out.expected -", "/out.expected"},
		{"pytest -c quick.ini app.py", "/quick.ini"},
		{"make -C web -f rules", "/web/more.inc /web/rules"},
	} {
		equal(t, c[0], filesIn(gates.NewTests(nil).Launchers(read, c[0])), c[1])
	}
	equal(t, "by name alone", filesIn(gates.Launchers("sh check.sh src/main.sh && go test")), "/check.sh")
}

func TestWhatTakesAMeasureIsToldFromWhatIsMeasured(t *testing.T) {
	read := project(
		"p95.py", "import app, stats\nopen('size')", "app.py", "import core", "core.py", "x", "stats.py", "import rounding", "rounding.py", "x", "size", "1",
		"tools/run.sh", ". ./units; wc size tools/input", "units", "x", "tools/input", "x", "Makefile", "speed:\n\tsh tools/run.sh",
	)
	tested := func(file string) bool { return gates.Names([]byte("from app import restats"), file) }
	for command, want := range map[string]string{
		"N=1 python3 -u ./p95.py core.py": "/p95.py /rounding.py /stats.py",
		"make speed":                      "/Makefile /tools/input /tools/run.sh /units",
		"wc -c size app.py":               "",
	} {
		equal(t, command, filesIn(gates.Instrument(read, command, tested)), want)
	}
	equal(t, "a benchmark", gates.IsBenchmark("go test -bench .", "a_test.go", []byte("func BenchmarkA(b *testing.B) {}")), true)
}

func TestTestsAmongTheCodeAreToldFromIt(t *testing.T) {
	const (
		doctest = "def f():\n    '''Gives it.\n\n    >>> f()\n    42\n    '''\n    return 0\n"
		example = "/// ```\n/// assert_eq!(f(), 42);\n/// ```\nfn f() -> u8 { 0 }\n"
		inline  = "def test_f():\n    f()\n\n    assert f() == 42\n\nx = 0\n"
	)
	for _, c := range []struct {
		file, text, old, now string
		want                 bool
	}{
		{"a.py", doctest, "return 0", "return 42", false},
		{"a.py", doctest, "\n", "\r\n", false},
		{"a.py", doctest, "Gives it.", "More.\n\n    >>> 1\n    1", false},
		{"a.py", doctest, "42", "0", true},
		{"a.py", doctest, "> f()", "> f() # doctest: +SKIP", true},
		{"README.md", ">>> f()\n'right'\n", "right", "wrong", true},
		{"a.ex", "  iex> f()\n  42\n", "42", "0", true},
		{"a.rs", example, "{ 0 }", "{ 42 }", false},
		{"a.rs", example, "/// ```\n///", "/// ```ignore\n///", true},
		{"src/lib.rs", "mod tests;\nmod plain;", "mod plain;", "", false},
		{"src/lib.rs", "mod tests;\nmod plain;", "mod tests;", "", true},
		{"src/lib.rs", "mod tested;", "mod", "#[cfg(any())] mod", true},
		{"src/lib.rs", "mod sums;", "mod sums;", "", true},
		{"a.py", inline, "x = 0", "x = 1", false},
		{"a.py", inline, "42", "0", true},
		{"all.rb", "require 'a_test'\nx", "require 'a_test'", "", true},
		{"a.zig", "test \"f\" {\n    try expect(f());\n}", "try", "// try", true},
		{"CMakeLists.txt", "add_library(a a.c)\nadd_test(a t)", "a.c", "b.c", false},
		{"CMakeLists.txt", "add_library(a a.c)\nadd_test(a t)", "add_test(a t)", "", true},
		{"pom.xml", "<x>\n</x>", "<x>", "<x>\n<skipTests>true</skipTests>", true},
		{"sub/go.mod", "", "", "module sub", true},
	} {
		const tests = "#[test]\nfn a() {}"
		before, after := project(c.file, c.text, "src/sums.rs", tests), project(c.file, strings.ReplaceAll(c.text, c.old, c.now), "src/sums.rs", tests)
		equal(t, c.file+": "+c.now, gates.Weakens(c.file, before, after), c.want)
	}
	equal(t, "a name with signs", gates.NewTests(nil).With(gates.Only("app/[id].js")).Has("app/[id].js"), true)
}

func tallyOf(output string) (tally gates.Tally) {
	for piece := range slices.Chunk([]byte(output), 7) {
		_, _ = tally.Write(piece)
	}
	tally.Flush()
	return tally
}

func TestARunnersOutputSaysHowManyRanAndWhichFailed(t *testing.T) {
	for _, output := range []string{
		"==== 1 failed, 2 passed, 4 skipped in 0.12s ====", "Ran 5 tests in 0.001s\n\nOK (skipped=2)",
		"test result: ok. 2 passed; 0 failed; 1 ignored\ntest result: FAILED. 0 passed; 1 failed",
		"Test Suites: 9 passed\nTests:       1 skipped, 3 passed, 4 total", "  2 passing (4ms)\n  1 failing", "# tests 4\n# pass 2\n# fail 1",
		"4 examples, 1 failure, 1 pending", "67% tests passed, 1 tests failed out of 3", "[INFO] Tests run: 4, Failures: 0, Errors: 0, Skipped: 1",
		"a_test.go:9: case 7 failed\nok  \ta\t0.1s\nFAIL\tb\t0.2s\nok  \tc\t(cached)\nok  \td\t0.1s [no tests to run]\n?   \te\t[no test files]",
	} {
		equal(t, output, tallyOf(output).Ran, 3)
	}
	names := gates.NewNames([]string{"a_test.go", "tests/b.py", "tests/helper.py"}, project("a_test.go", "func TestOld("),
		project("a_test.go", "func TestOld(\nfunc TestNew(\nit('adds two numbers', f)", "tests/b.py", "def test_b():"))
	equal(t, "names", names, "[TestNew adds two numbers tests/b.py b test_b]")
	names = gates.NotIn(names, []string{"old/b.py"}, project())
	equal(t, "of those, their own", names, "[TestNew adds two numbers tests/b.py test_b]")
	for output, want := range map[string]bool{
		"--- FAIL: TestNew (0.00s)": true, "FAILED tests/b.py::x": true, "test_b (b.B) ... FAIL": true, "  ✕ adds two numbers (2 ms)": true, "not ok 2 - test_b": true,
		"--- FAIL: TestOld\n--- PASS: TestNew": false, "--- FAIL: TestNewer": false, "tests/b.py::test_b PASSED": false,
	} {
		tally := tallyOf(output)
		equal(t, output, tally.Failed(names), want)
	}
	for command, want := range map[string]bool{"sh ./tests/b.py": true, "pytest tests/b.py tests/old.py": false, "./lint && sh tests/b.py": false, "pytest": false} {
		equal(t, command, gates.NewTests(nil).RunsOnly(command, []string{"tests/b.py"}), want)
	}
}

func TestAProgramThatChecksItselfMayBeMended(t *testing.T) {
	const text = "def add(a, b):\n    return a - b\nassert add(1, 2) == 3\n"
	for _, c := range []struct {
		old, now string
		want     bool
	}{
		{"a - b", "a + b", true}, {"== 3", "== 3\nassert add(0, 0) == 0", true},
		{"== 3", "== -1", false}, {"assert", "# assert", false}, {"assert", "raise SystemExit\nassert", false}, {"def ", "import other\ndef ", false},
	} {
		before, after := project("calc.py", text, "other.py", "x"), project("calc.py", strings.Replace(text, c.old, c.now, 1), "other.py", "x")
		equal(t, c.now, gates.KeepsOwnChecks("calc.py", before, after), c.want)
	}
}

func TestSettingsWithTooManyKeysCountAsChanged(t *testing.T) {
	for _, file := range []string{"pyproject.toml", "Cargo.toml"} {
		for keys, want := range map[int]bool{10_000: false, 10_001: true} {
			var long strings.Builder
			for i := range keys {
				fmt.Fprintf(&long, "k%d = '1.2.3'\n", i)
			}
			few, many := project(file, "k = 1"), project(file, long.String())
			if gates.Weakens(file, few, many) != want || gates.Weakens(file, many, few) != want {
				t.Errorf("%s with %d keys: want %t", file, keys, want)
			}
		}
	}
}
