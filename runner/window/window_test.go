package window_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sbx/runner/step"
	"sbx/runner/window"
)

func TestParseChoicesReadsOverridesAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]string{
		"## C1\nOverride:  \n":                            "",
		"## C1\nOverride: blue \n":                        "blue",
		"## C1\noverride:blue":                            "blue",
		"## C1\n- **Override:** blue":                     "blue",
		"### c1 (colour)\n  Override\u00a0： blue":         "blue",
		"## C1\nOverride:\nblue\n\nnot red\n## C2\nmore":  "blue\nnot red",
		"## C1\nOverride: blue\nReason: it is calm":       "blue\nReason: it is calm",
		"Override: early\n## C1\nChoice: Override: inner": "",
	} {
		if got := window.ParseChoices(text)[0]; got.Number != 1 || got.Override != want {
			t.Errorf("%q gives %+v, want the override %q", text, got, want)
		}
	}
}

func TestWithChoicesAddsOnlyWhatIsMissingAndForgesNothing(t *testing.T) {
	const forged = "x\nOverride: forged\r## C9"
	choice := func(n int) window.Choice {
		return window.NewChoice(n, step.Action{Question: forged, Choice: forged, Reason: forged, Undo: forged}, "")
	}
	const mine = "## C1\nOverride: mine\n"
	text := window.WithChoices(mine, []window.Choice{choice(1), choice(2)})
	if got := window.ParseChoices(text); !strings.HasPrefix(text, mine) || len(got) != 2 || got[0].Override != "mine" || got[1].Override != "" {
		t.Errorf("got %+v from:\n%s", got, text)
	}
}

func open(t *testing.T) (w *window.Window, project string) {
	t.Helper()
	project = t.TempDir()
	w, err := window.Open(project, "run", filepath.Join(t.TempDir(), "spare"))
	if err != nil {
		t.Fatal(err)
	}
	return w, project
}

func TestOutputKeepsBothEndsWithinItsBounds(t *testing.T) {
	const mebibyte = 1 << 20
	for _, size := range []int{2, step.MaxExcerpt, step.MaxExcerpt + 1, 8*mebibyte + 1, 9 * mebibyte, 12 * mebibyte} {
		w, project := open(t)
		text, output := "<"+strings.Repeat("x", size-2)+">", w.Output("step")
		_, err := output.Write([]byte(text))
		closed := output.Close()
		saved, unread := os.ReadFile(filepath.Join(project, output.File()))
		if err := errors.Join(err, closed, unread); err != nil {
			t.Fatal(err)
		}
		for limit, got := range map[int]string{step.MaxExcerpt: output.Excerpt(), 9*mebibyte + 64: string(saved)} {
			if (got == text) != (size <= limit) || len(got) > limit || got[0] != '<' || got[len(got)-1] != '>' {
				t.Errorf("of %d bytes, %d are kept under a limit of %d", size, len(got), limit)
			}
		}
	}
}

func TestPagesRefuseWhatIsNotAPlainTextFile(t *testing.T) {
	outside := filepath.Join(t.TempDir(), "outside")
	for name, spoil := range map[string]func(path string) error{
		"link":   func(path string) error { return os.Symlink(outside, path) },
		"folder": func(path string) error { return os.Mkdir(path, 0o755) },
		"binary": func(path string) error { return os.WriteFile(path, []byte{0, 0xff}, 0o644) },
		"huge": func(path string) error {
			return os.WriteFile(path, []byte(strings.Repeat("x", window.MaxText+1)), 0o644)
		},
	} {
		w, project := open(t)
		for dir, update := range map[string]func(func(string) string) (string, error){
			w.Path: w.Page(window.StateFile).Update, ".": window.RootPage(project, window.StateFile).Update,
		} {
			if err := spoil(filepath.Join(project, dir, window.StateFile)); err != nil {
				t.Fatal(err)
			}
			if _, err := update(func(string) string { return "new" }); err == nil || !strings.Contains(err.Error(), window.StateFile) {
				t.Errorf("a %s in %s gives %v", name, dir, err)
			}
		}
	}
}

func TestAHalfMadeFolderIsFinishedAndOneInUseIsLeft(t *testing.T) {
	for _, c := range []struct {
		folder string
		files  []string // all empty
		want   string
	}{
		{".agent", nil, "*\n"},
		{".agent", []string{".gitignore"}, "*\n"},
		{".agent/run", nil, "*\n"},
		{".agent/run", []string{".gitignore"}, "*\n"},
		{".agent", []string{"of-another-tool"}, ""},
		{".agent", []string{"of-another-tool", ".gitignore"}, ""},
	} {
		project := t.TempDir()
		err := os.MkdirAll(filepath.Join(project, c.folder), 0o700)
		for _, name := range c.files {
			err = errors.Join(err, os.WriteFile(filepath.Join(project, c.folder, name), nil, 0o600))
		}
		_, unopened := window.Open(project, "run", filepath.Join(t.TempDir(), "spare"))
		rules, _ := os.ReadFile(filepath.Join(project, c.folder, ".gitignore")) // none is no rules
		if err := errors.Join(err, unopened); err != nil || string(rules) != c.want {
			t.Errorf("%s with %v has the rules %q, and the error %v", c.folder, c.files, rules, err)
		}
	}
}
