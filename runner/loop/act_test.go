package loop

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"sbx/runner/step"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type bench struct {
	t *testing.T
	step.Order
}

func newBench(t *testing.T) *bench { return &bench{t, step.Order{Dir: t.TempDir(), Room: 2000}} }

func (b *bench) at(name string) string { return filepath.Join(b.Dir, name) }

func (b *bench) put(name, content string) {
	must(b.t, os.MkdirAll(filepath.Dir(b.at(name)), 0o755))
	must(b.t, os.WriteFile(b.at(name), []byte(content), 0o644))
}

func (b *bench) holds(name, want string) {
	b.t.Helper()
	if got, err := os.ReadFile(b.at(name)); err != nil || string(got) != want {
		b.t.Errorf("%s holds %q, %v; want %q", name, got, err, want)
	}
}

func (b *bench) act(action step.Action) (step.Outcome, string) {
	var output strings.Builder
	b.Action = action
	return Act(b.t.Context(), b.Order, nil, &output), output.String()
}

func (b *bench) does(action step.Action, result, output string) {
	b.t.Helper()
	if outcome, got := b.act(action); outcome.Failed || !strings.Contains(outcome.Result, result) || got != output {
		b.t.Errorf("%+v gave %+v and %q; want %q and %q", action, outcome, got, result, output)
	}
}

func (b *bench) refuses(action step.Action, cause string) {
	b.t.Helper()
	if outcome, output := b.act(action); !outcome.Failed || !strings.Contains(outcome.Result, cause) || output != "" {
		b.t.Errorf("%+v gave %+v and %q; want %q", action, outcome, output, cause)
	}
}

func TestWrite(t *testing.T) {
	b := newBench(t)
	b.does(step.Action{Tool: step.Write, Path: b.at("a/b/c"), Content: "x\r\n\x00"}, "4 bytes", "")
	b.holds("a/b/c", "x\r\n\x00")
	must(t, os.Chmod(b.at("a/b/c"), 0o777))
	must(t, os.Symlink(b.at("a/b/c"), b.at("link")))
	b.does(step.Action{Tool: step.Write, Path: "link", Content: "y"}, "1 bytes", "")
	b.holds("a/b/c", "y")
	if info, err := os.Stat(b.at("a/b/c")); err != nil || info.Mode() != 0o777 {
		t.Errorf("the mode was not kept: %v, %v", info, err)
	}
	b.refuses(step.Action{Tool: step.Write, Path: "a"}, "not an ordinary file")
}

func TestActionsStayInTheProjectAndNeverWait(t *testing.T) {
	b := newBench(t)
	b.put("../outside/file", "private")
	must(t, os.Symlink("../outside", b.at("door")))
	must(t, os.Symlink("../outside/new", b.at("dangling")))
	must(t, os.Symlink("absent/../circle", b.at("circle")))
	must(t, syscall.Mkfifo(b.at("fifo"), 0o600))
	for _, tool := range []step.Tool{step.Read, step.Write, step.Edit, step.Search} {
		for path, cause := range map[string]string{
			"../outside/file": "outside the project", b.at("../outside/file"): "outside the project",
			"door/file": "outside the project", "dangling": "outside the project",
			"fifo": "not an ordinary file", "circle": "symbolic links",
		} {
			b.refuses(step.Action{Tool: tool, Path: path, Old: "private", Pattern: "private"}, cause)
		}
	}
	b.does(step.Action{Tool: step.Search, Pattern: "private"}, "lines: 0", "")
	b.holds("../outside/file", "private")
}

func TestReadOnlyPathsCannotBeWritten(t *testing.T) {
	b := newBench(t)
	b.ReadOnly = map[string]string{".agent": "use state", b.at("CHOICES.md"): "use state"}
	b.put(".agent/out", "kept\x00")
	must(t, os.Symlink(".agent", b.at("door")))
	must(t, os.Symlink("CHOICES.md", b.at("dangling")))
	for _, path := range []string{".agent/out", "x/../.agent/new/file", "door/out", "./CHOICES.md", "dangling"} {
		b.refuses(step.Action{Tool: step.Write, Path: path}, "use state")
		b.refuses(step.Action{Tool: step.Edit, Path: path, Old: "kept"}, "use state")
	}
	must(t, os.Link(b.at(".agent/out"), b.at(".agent2")))
	b.does(step.Action{Tool: step.Write, Path: ".agent2"}, "wrote", "")
	b.does(step.Action{Tool: step.Read, Path: ".agent/out"}, "lines 1-1", "1\tkept\x00\n")
}

func TestEdit(t *testing.T) {
	for _, c := range []struct{ file, old, new, want, refusal string }{
		{file: "a\nb\nc\n", old: "b\n", want: "a\nc\n"},
		{file: "a\r\nb\r\n", old: "a\nb", new: "x\ny", want: "x\r\ny\r\n"},
		{file: "a\r\nb\r\n", old: "b", new: "x\ny", want: "a\r\nx\r\ny\r\n"},
		{file: "a\nb\nc\r\n", old: "a\nb", new: "x\ny", want: "x\ny\nc\r\n"},
		{file: "a a a", old: "a", refusal: "3 matches"},
		{file: "aaa", old: "aa", refusal: "2 matches"},
		{file: "a", old: "b", refusal: "0 matches"},
	} {
		b, action := newBench(t), step.Action{Tool: step.Edit, Path: "f", Old: c.old, New: c.new}
		b.put("f", c.file)
		if c.refusal == "" {
			b.does(action, "replaced", "")
			b.holds("f", c.want)
		} else {
			b.refuses(action, c.refusal)
			b.holds("f", c.file)
		}
	}
}

func TestRead(t *testing.T) {
	b := newBench(t)
	b.put("d/f", "one\r\n\nthree")
	b.put("d/e/binary", "\x00")
	b.does(step.Action{Tool: step.Read, Path: "d/f"}, "lines 1-3, the end", "1\tone\n2\t\n3\tthree\n")
	b.does(step.Action{Tool: step.Read, Path: "d/f", Start: 2, Lines: 1}, `"start":3`, "2\t\n")
	b.does(step.Action{Tool: step.Read, Path: "d"}, "lines 1-2", "1\te/\n2\tf\n")
	b.refuses(step.Action{Tool: step.Read, Path: "d/f", Start: 4}, "only 3 lines")
	b.refuses(step.Action{Tool: step.Read, Path: "d/e/binary"}, "binary")
	b.refuses(step.Action{Tool: step.Read, Path: "absent"}, "no such file")

	b.put("wide", strings.Repeat("x", 3*maxLine)+"\nnext")
	if outcome, output := b.act(step.Action{Tool: step.Read, Path: "wide"}); len(output) > b.Room || !strings.Contains(outcome.Result, "too long") {
		t.Errorf("got %+v and %d bytes", outcome, len(output))
	}
	b.does(step.Action{Tool: step.Read, Path: "wide", Start: 2}, "the end", "2\tnext\n")
}

func TestReadingAHugeLineCanBeStopped(t *testing.T) {
	b := newBench(t)
	b.put(".agent/huge", "")
	must(t, os.Truncate(b.at(".agent/huge"), 1<<38))
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	b.Action = step.Action{Tool: step.Read, Path: ".agent/huge"}
	if outcome := Act(ctx, b.Order, nil, io.Discard); !strings.Contains(outcome.Result, "deadline") {
		t.Errorf("got %+v", outcome)
	}
}

func TestSearch(t *testing.T) {
	b := newBench(t)
	for _, name := range []string{"src/a", ".git/a", ".agent/a", "web/node_modules/a", "py/pyvenv.cfg"} {
		b.put(name, "first\ncall(1)\n")
	}
	b.put("binary", "\x00\ncall(1)")
	b.does(step.Action{Tool: step.Search, Pattern: `^call\(\d`}, "lines: 1", "src/a:2: call(1)\n")
	b.does(step.Action{Tool: step.Search, Pattern: "call("}, "plain text", "src/a:2: call(1)\n")
	b.does(step.Action{Tool: step.Search, Pattern: "call", Path: "web/node_modules"}, "lines: 1", "web/node_modules/a:2: call(1)\n")
	b.does(step.Action{Tool: step.Search, Pattern: "call", Path: "binary"}, "lines: 1", "binary:2: call(1)\n")
	b.refuses(step.Action{Tool: step.Search, Pattern: "call", Path: "absent"}, "no such file")

	b.put("many", strings.Repeat(strings.Repeat("x", 5000)+"needle\n", 100))
	outcome, output := b.act(step.Action{Tool: step.Search, Pattern: "needle"})
	if len(output) > b.Room || !strings.Contains(output, "needle") || !strings.Contains(outcome.Result, "there are more") {
		t.Errorf("got %+v and %q", outcome, output)
	}
}

func TestRunGoesToTheShell(t *testing.T) {
	order := step.Order{Action: step.Action{Tool: step.Run, Cmd: "make"}, Timeout: time.Minute}
	outcome := Act(t.Context(), order, func(_ context.Context, script string, timeout time.Duration, _ io.Writer) step.Outcome {
		return step.Outcome{Result: script + " " + timeout.String()}
	}, io.Discard)
	if outcome.Result != "make 1m0s" {
		t.Errorf("got %+v", outcome)
	}
}

func TestWriteKeepsAFilesLineEndings(t *testing.T) {
	b := newBench(t)
	for old, want := range map[string]string{"a\r\nb\r\n": "c\r\nd\r\n", "a\r\nb\n": "c\nd\n", "": "c\nd\n"} {
		b.put("f", old)
		b.does(step.Action{Tool: step.Write, Path: "f", Content: "c\nd\n"}, "wrote", "")
		b.holds("f", want)
	}
}

func TestSearchReadsABackspaceAsAWordsEdge(t *testing.T) {
	b := newBench(t)
	b.put("f", "adder\nadd(1)\n")
	action, err := parseReply(step.Reply{Text: `{"tool":"search","pattern":"\badd\b"}`})
	must(t, err)
	b.does(action, "matching lines: 1", "f:2: add(1)\n")
}
