package gates

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"sbx/internal/lazy"
)

const (
	// longestLine is as much of a line, of output or of a script, as is read.
	longestLine = 4 << 10
	// mostFailures bounds the lines that are kept.
	mostFailures = 2000
)

var (
	// The summaries of pytest, Cargo, Jest, Vitest and Mocha, which count each outcome apart.
	summary  = lazy.Regexp(`^(?:=* ?\d+ \w+(?:, \d+ \w+)* in [\d.]+s|test result: |\s*Tests:? +\d+ (?:passed|failed|skipped|todo)|\s*\d+ (?:passing|failing)\b)`)
	outcomes = lazy.Regexp(`(\d+) (?:passed|failed|passing|failing)\b`)
	// Those of unittest, Node, RSpec, Minitest, ExUnit, CTest and Maven, which have a total.
	total   = lazy.Regexp(`^(?:Ran (\d+) tests? in |(?:#|ℹ) (?:pass|fail) (\d+)$|(\d+) (?:examples?|runs|tests?), .*failure|\d+% tests passed.* out of (\d+)$|(?:\[\w+\] )?Tests run: (\d+),.*Skipped: \d+$)`)
	leftOut = lazy.Regexp(`^(?:OK|FAILED) \(.*skipped=(\d+)|failures?, (\d+) (?:pending|skipped|excluded)|errors, (\d+) skips|Tests run: .*Skipped: (\d+)$`)
	// Go names only the packages that have tests.
	goPackage = lazy.Regexp(`^(?:ok|FAIL)\s+\S+\s+(?:[\d.]+s|\(cached\))(?:\s+coverage.*)?$`)
	failure   = lazy.Regexp(`^\s*(?:-+ |\[ *)?(?:FAIL(?:ED)?\b|ERROR(?::| \S+\.py\b)|not ok\b|[✕✖×●] )|(?:\.\.\. |::\S+ )(?:FAIL|FAILED|ERROR)\b`)
)

// A Tally reads what the usual test runners print. The zero Tally is ready.
type Tally struct {
	Ran      int // the tests that passed or failed, as far as the output says
	failures []string
	line     []byte
}

// Write takes the next of the output.
func (t *Tally) Write(data []byte) (int, error) {
	for part := range bytes.Lines(data) {
		if t.line = append(t.line, part[:min(len(part), longestLine-len(t.line))]...); bytes.HasSuffix(part, []byte("\n")) {
			t.Flush()
		}
	}
	return len(data), nil
}

// Flush ends a line. The output's last may lack its newline.
func (t *Tally) Flush() {
	t.read(strings.TrimRight(string(t.line), "\r\n"))
	t.line = t.line[:0]
}

func (t *Tally) read(line string) {
	lower := strings.ToLower(line) // the patterns are too slow for every line of a long log
	has := func(word string) bool { return strings.Contains(lower, word) }
	if !slices.ContainsFunc([]string{"fail", "pass", "skip", "ok", "test", "error", "✕", "✖", "×", "●"}, has) {
		return
	}
	number := func(match []string) int {
		if match == nil {
			return 0
		}
		n, _ := strconv.ParseInt(strings.Join(match[1:], ""), 10, 32) // too large a one gives the largest
		return int(n)
	}
	if summary().MatchString(line) {
		for _, match := range outcomes().FindAllStringSubmatch(line, -1) {
			t.Ran += number(match)
		}
		return
	}
	if t.Ran += number(total().FindStringSubmatch(line)) - number(leftOut().FindStringSubmatch(line)); goPackage().MatchString(line) {
		t.Ran++
	}
	if len(t.failures) < mostFailures && failure().MatchString(line) {
		t.failures = append(t.failures, line)
	}
}

// Failed reports whether the output says of one of these tests that it failed.
func (t *Tally) Failed(names []string) bool {
	all := strings.Join(t.failures, "\n")
	for _, name := range names {
		if hasWord(all, name) {
			return true
		}
	}
	return false
}
