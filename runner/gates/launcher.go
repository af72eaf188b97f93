package gates

import (
	"path"
	"slices"
	"strings"
	"unicode"

	"sbx/internal/lazy"
)

var (
	checkName = lazy.Regexp(`(?i)^(?:checks?|tests?|runtests|verify|ci)$`)
	// What a program says when it runs tests, and when it is itself the judge.
	runsTests = lazy.Regexp(`\b(?:pytest|unittest|doctest|jest|vitest|mocha|rspec|phpunit|bats|ctest|tox|node:test)\b|` +
		`\b(?:go|cargo|npm|pnpm|yarn|bun|deno|mix|dotnet|mvn|gradle|swift|zig|make|node)\b.{0,20}\btest\b|\b(?:tests?|spec)/|_test\b|\btest_`)
	judges    = lazy.Regexp(`(?i)assert|\bexpect|\bfail(?:ed|ure)?\b|\bgrep +-\w*q|\b(?:diff|cmp) `)
	decides   = lazy.Regexp(`(?i)exit|\b(?:import|require|__name__|raise|throw)\b|^\s*\w+\(\);?\s*$`)
	endsEarly = lazy.Regexp(`(?i)exit|\bquit\b|\bif +(?:false|0)\b|\b(?:except|catch|rescue)\b`)
	knownGood = lazy.Regexp(`(?i)expected|golden|\.snap$|\.want$`)
	wrapper   = lazy.Regexp(`(?:^|/)(?:gradlew|mvnw)$`)

	measureName = lazy.Regexp(`(?i)bench|measure|perf(?:\b|_)|workload|harness`)
	timekeeping = lazy.Regexp(`perf_counter|timeit|hrtime|performance\.now|getrusage|tracemalloc|testing\.B\b|hyperfine`)
)

// Launchers is Tests.Launchers for a project that has yet to be written, in which only names can tell.
func Launchers(commands ...string) []string {
	return NewTests(nil).Launchers(func(file string) []byte {
		if isNamedForChecking(file) && slices.ContainsFunc(shellWords(strings.Join(commands, " ")), func(word string) bool {
			return strings.ContainsAny(word, "./") && path.Clean(word) == file
		}) {
			return []byte("#!")
		}
		return nil
	}, commands...)
}

func isNamedForChecking(file string) bool {
	return slices.ContainsFunc(strings.FieldsFunc(file, func(r rune) bool { return !unicode.IsLetter(r) }), checkName().MatchString)
}

// Launchers returns patterns for the files that decide what commands run and expect: a Makefile for make, a program that
// runs tests or is the judge itself, and what those obey, expect and launch in turn. Any other file that they name may be the product.
func (t Tests) Launchers(read Reader, commands ...string) []string {
	startsTests := func(to reference) bool {
		return to.use == run && runsTests().Match(read(strings.TrimPrefix(to.file, "/")))
	}
	return follow(commands, read, func(to reference, from string) bool {
		switch text, isShell := read(to.file), slices.Contains([]string{"", ".sh", ".bash"}, path.Ext(to.file)); {
		case t.Has(to.file): // unless it runs the others, what it loads is the product
			return from == "" && startsTests(to)
		case to.use != run && !isProgram(to.file, read):
			return knownGood().MatchString(to.file)
		case isNamedForChecking(to.file) && (from == "" || isShell && isProgram(to.file, read)), wrapper().MatchString(to.file):
			return true
		case to.use == run && (from == "" || !isProgram(from, read)) || isNamedForChecking(to.file):
			return runsTests().Match(text) || judges().Match(text) || isShell && slices.ContainsFunc(references(string(text), path.Dir(to.file), read), startsTests)
		default:
			return startsTests(to)
		}
	})
}

// KeepsOwnChecks reports whether a file is a program that stands alone, and so is both the product and its judge,
// and a change to it keeps each line that judges and adds none that could end it early.
func KeepsOwnChecks(file string, before, after Reader) bool {
	old, now := string(before(file)), string(after(file))
	if !programName().MatchString(file) || slices.Contains([]string{".sh", ".bash"}, path.Ext(file)) ||
		isNamedForChecking(file) || runsTests().MatchString(old) || !judges().MatchString(old) {
		return false
	}
	isOther := func(to reference) bool { return to.file != "/"+file }
	if slices.ContainsFunc(slices.Concat(references(old, path.Dir(file), before), references(old+"\n"+now, path.Dir(file), after)), isOther) {
		return false
	}
	gained := map[string]int{}
	for line := range strings.Lines(now) {
		gained[strings.TrimRight(line, "\r\n")]++
	}
	for line := range strings.Lines(old) {
		gained[strings.TrimRight(line, "\r\n")]--
	}
	for line, n := range gained {
		if n < 0 && (judges().MatchString(line) || decides().MatchString(line)) || n > 0 && endsEarly().MatchString(line) {
			return false
		}
	}
	return true
}

// Instrument returns patterns for the files that take a measure: what its command runs, and the helpers of those.
// Code that they load is taken for the product only where tested says that a test names it.
func Instrument(read Reader, command string, tested func(file string) bool) []string {
	return follow([]string{command}, read, func(to reference, from string) bool {
		switch {
		case from == "" && to.use == run, measureName().MatchString(to.file):
			return true
		case from == "":
			return false
		case !isProgram(to.file, read):
			return path.Dir(from) != "." && path.Dir(to.file) == path.Dir(from)
		}
		return timekeeping().Match(read(to.file)) || !tested(to.file)
	})
}

// IsBenchmark reports whether a file is one that a runner of benchmarks finds by itself, given that command is such a runner.
func IsBenchmark(command, file string, text []byte) bool {
	return measureName().MatchString(command) && (measureName().MatchString(file) || timekeeping().Match(text))
}

// Names reports whether text has the name by which other files load file.
func Names(text []byte, file string) bool {
	name := strings.TrimSuffix(path.Base(file), path.Ext(file))
	if slices.Contains([]string{"__init__", "index", "mod"}, name) {
		name = path.Base(path.Dir(file))
	}
	return hasWord(string(text), name)
}

func hasWord(text, word string) bool {
	for from := 0; word != ""; from++ {
		at := strings.Index(text[from:], word)
		if from += at; at < 0 {
			break
		}
		if end := from + len(word); (from == 0 || !isWordByte(text[from-1])) && (end == len(text) || !isWordByte(text[end])) {
			return true
		}
	}
	return false
}

func isWordByte(b byte) bool {
	return b == '_' || unicode.IsLetter(rune(b)) || unicode.IsDigit(rune(b))
}
