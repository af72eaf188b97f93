// Package cost holds each reader of untrusted text to a cost in proportion to that text.
package cost

import (
	"archive/tar"
	"bytes"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"golang.org/x/sys/unix"

	"sbx/checkpoint/gitobj"
	"sbx/checkpoint/rules"
	"sbx/egress"
	"sbx/images/build"
	"sbx/images/devcontainer"
	"sbx/images/layer"
	"sbx/limits"
	"sbx/runner/agents"
	"sbx/runner/chain"
	"sbx/runner/gates"
	"sbx/runner/plan"
	"sbx/runner/trace"
	"sbx/runner/window"
)

// times returns n of format, in which § is each one's number.
func times(n int, format string) string {
	var text strings.Builder
	for i := range n {
		text.WriteString(strings.ReplaceAll(format, "§", fmt.Sprint(i+1)))
	}
	return text.String()
}

func unpack(t *testing.T, names string) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for name := range strings.FieldsSeq(names) {
		if err := w.WriteHeader(&tar.Header{Name: name}); err != nil {
			t.Fatal(err)
		}
	}
	_ = layer.NewWriter(t.TempDir(), nil).Unpack(t.Context(), &archive)
}

// spend returns the bytes that work allocates, and the CPU time of its own thread.
func spend(work func()) (allocated uint64, cpu time.Duration) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var before, after runtime.MemStats
	var start, end unix.Timespec
	runtime.ReadMemStats(&before)
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &start)
	work()
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &end)
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc, time.Duration(end.Nano() - start.Nano())
}

// Only the cost is at issue here, so a refusal is as good as a result.
func TestTenTimesTheInputCostsAboutTenTimesAsMuch(t *testing.T) {
	var (
		choices    = func(text string) { window.ParseChoices(text) }
		ignore     = func(text string) { rules.NewPatterns(text).Covers("a/b", false) }
		attributes = func(text string) { rules.Attributes{}.With(true, rules.File{Text: text}).Of("", "a") }
		reply      = func(text string) { agents.ReadReply([]byte(text)).Actions() }
		call       = func(text string) { agents.ReadCall([]byte(text)) }
		rust       = func(text string) { gates.ParseRust(text) }
		dockerfile = func(text string) { _, _ = build.Parse("Dockerfile", text, "", nil) }
		names      = func(text string) { unpack(t, text) }
		stage      = func(s chain.Stage, file string) func(string) {
			return func(text string) {
				root := fstest.MapFS{file: {Data: []byte(text)}}
				p := chain.Project{Root: root, Read: func(path string, _ int64) ([]byte, error) { data, _ := root.ReadFile(path); return data, nil }}
				p.Findings(s, p.Baseline())
			}
		}
		catalog = func(text string) {
			if p, err := plan.Parse(plan.CatalogFile, []byte(text)); err == nil {
				p.Status(plan.Facts{})
			}
		}
	)
	const word = "some words, as many as a short line has"
	for _, c := range []struct {
		name string
		read func(text string)
		n    int
		// The input is head, n of each, and tail. Each § is the number of its part.
		head, each, tail string
	}{
		{"choices", choices, 500, "", "## C§\nQuestion: a\nOverride:\n", ""},
		{"an override's lines", choices, 500, "## C1\nOverride:", word + "\n", ""},
		{"copies of a choice", choices, 500, "", "## C1\nOverride: § " + word + "\n", ""},
		{"ignore rules", ignore, 1000, "", "**/a§*\n", ""},
		{"a set in a rule", ignore, 30_000, "[", "a", "]"},
		{"rules in nested folders", func(text string) {
			patterns := rules.Patterns{}
			for file := range strings.SplitSeq(text, ";") {
				patterns = patterns.With(rules.File{Text: file})
			}
		}, 20, "", times(100, "a§\n") + ";", ""},
		{"attribute macros", attributes, 200, "", "[attr]m§ text\n", "* m1"},
		{"an index", func(text string) { gitobj.SHA1.IndexPaths([]byte(text)) }, 1000, "DIRC\x00\x00\x00\x04\xff\xff\xff\xff", strings.Repeat("\x00", 63) + "a§\x00", ""},
		{"a streamed text", reply, 500, "", `data: {"choices":[{"delta":{"content":"` + word + `"}}]}` + "\n", ""},
		{"streamed arguments", reply, 500, "", `data: {"type":"content_block_delta","delta":{"partial_json":"` + word + `"}}` + "\n", ""},
		{"results of tools", call, 300, `{"messages":[{"role":"assistant"}`, `,{"role":"tool","content":"` + strings.Repeat(word, 10) + `"}`, "]}"},
		{"a metered call", func(text string) { _, _ = limits.ParseCall("chat", []byte(text)) }, 500, `{"model":"a","messages":[`, `{"role":"user","content":"a"},`, "{}]}"},
		{"an agent's output", func(text string) { _, _ = new(agents.Profile).NewReader().Write([]byte(text)) }, 1000, "", "line\n", ""},
		{"a summary", func(text string) { gates.ReadClaim(text) }, 500, "", "Serves: M§, M1, M2, M3, M4\n", ""},
		{"Rust's open comments", rust, 200, "", "/* ;", ""},
		{"Rust's open strings", rust, 200, "", `\";`, ""},
		{"Rust's attributes", rust, 100, "", "#[test] // a\n", ""},
		{"a ledger", func(text string) { trace.Check(fstest.MapFS{trace.LedgerFile: {Data: []byte(text)}}) }, 200, "", "| MS§ | M§ |\n| M§ | a |\n", ""},
		{"tasks", catalog, 200, `{"phases":[{"id":"P"}],"tasks":[`, `{"id":"T§","phase":"P","dependencies":[` + times(20, `"none§",`) + `]},`, "]}"},
		{"phases", catalog, 1000, `{"tasks":[{"id":"T"}],"phases":[`, `{"id":"P§"},`, "]}"},
		{"a role's prompt", stage(chain.Harness, plan.CatalogFile), 300, `{"harness":{"roles":[{"name":"implementer","prompt":"`, "Run it. ", `"}]}}`},
		{"a design's register", stage(chain.Design, chain.DesignFile), 2500, "# Not specified\n", "| U§ | Why? | deferrable |\n", ""},
		{"a Dockerfile's steps", dockerfile, 200, "FROM a\n", "RUN true\n", ""},
		{"a Dockerfile's arguments", dockerfile, 700, "", "ARG a§=b\n", "FROM a"},
		{"a here-document", dockerfile, 2000, "FROM a\nRUN <<E\n", "a\n", "E\n"},
		{"a devcontainer file", func(text string) { _, _ = devcontainer.Parse(text, "/") }, 500, `{"image":"a","containerEnv":{`, `"A§":"b",`, "}}"},
		{"a devcontainer file's variables", func(text string) { _, _ = devcontainer.Parse(text, "/") }, 3000, `{"image":"`, `$\u007blocalEnv:A§}`, `"}`},
		{"a layer's files", names, 20, "", "a§/b ", ""},
		{"a layer's opaque marks", names, 50, "", "a/b§ a/.wh..wh..opq ", ""},
		{"a layer's deep name", names, 2500, "", "a/", "b"},
		{"a host's name", func(text string) { _ = egress.CheckRule(distinct(text)) }, 400, "", "a", ""},
	} {
		input := func(n int) func() {
			text := c.head + times(n, c.each) + c.tail
			return func() { c.read(text) }
		}
		compare(t, c.name, input(c.n), input(10*c.n))
	}
	for name, read := range map[string]func(string){"a nested reply": reply, "a nested call": func(text string) { call(`{"messages":[` + text + "]}") }} {
		input := func(n int) func() {
			text := times(n, `{"content":[`) + times(n, "]}")
			return func() { read(text) }
		}
		compare(t, name, input(100), input(1000))
	}
}

// distinct makes each character another ideograph.
func distinct(text string) string {
	next := '一'
	return strings.Map(func(rune) rune { next++; return next }, text)
}

// compare allows thirty times, for the growth of slices and for caches. A square would be a hundred.
func compare(t *testing.T, name string, small, large func()) {
	const most, noise = 30, 2 * time.Millisecond
	small() // compiles what is compiled once
	var report string
	for range 3 {
		fewBytes, short := spend(small)
		manyBytes, long := spend(large)
		report = fmt.Sprintf("%s: %.1f times the bytes, %.1f times the CPU time", name, float64(manyBytes)/float64(fewBytes), float64(long)/float64(short))
		if manyBytes <= most*fewBytes+64<<10 && long <= most*short+noise {
			t.Log(report)
			return
		}
	}
	t.Error("too dear:", report)
}
