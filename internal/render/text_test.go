package render

import (
	"encoding/json"
	"os/exec"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestTextSpellsOutWhatATerminalWouldActOn(t *testing.T) {
	for text, want := range map[string]string{
		"plain\tné\n日本":          "plain\tné\n日本",
		"\x1b]52;c;aGk=\a":       `\x1b]52;c;aGk=\a`,
		"over\rwrite\b\x7f\x00":  `over\rwrite\b\x7f\x00`,
		"\u009b2J \x9b2J":        `\u009b2J \x9b2J`,
		"a\u202eb\u2066c\u2028d": `a\u202eb\u2066c\u2028d`,
	} {
		if got := Text(text); got != want {
			t.Errorf("Text(%q) = %q", text, got)
		}
		var out strings.Builder
		w := NewWriter(&out)
		for i := range len(text) { // a character that is split between writes stays whole
			_, _ = w.Write([]byte{text[i]})
		}
		if err := w.Close(); err != nil || out.String() != want {
			t.Errorf("a Writer made %q of %q", out.String(), text)
		}
	}
}

func TestLineIsOneShortLine(t *testing.T) {
	if got := Line(" a\n\tb\r\nééé", 7); got != "a b é…" {
		t.Errorf("got %q", got)
	}
}

func TestCutKeepsBothEndsWithinTheLimit(t *testing.T) {
	text := "start" + strings.Repeat("é日", 500) + "end"
	for limit := range 200 {
		got := Cut(text, limit)
		if len(got) > limit || !utf8.ValidString(got) {
			t.Fatalf("limit %d: %q", limit, got)
		}
		if limit > 50 && (!strings.HasPrefix(got, "start") || !strings.HasSuffix(got, "end") || !strings.Contains(got, "bytes cut")) {
			t.Fatalf("limit %d: %q", limit, got)
		}
	}
}

func TestShellWordsSurviveARealShell(t *testing.T) {
	for _, word := range []string{"", "plain", "a b", "it's", "$(echo no)", "a;b", "*", "~", "x\ny", `\`} {
		got, err := exec.Command("sh", "-c", "printf '[%s]' "+Shell(word)).Output()
		if err != nil || string(got) != "["+word+"]" {
			t.Errorf("%q came back as %q, %v", word, got, err)
		}
	}
}

func TestJSONKeepsItsMeaningAndHoldsNoControls(t *testing.T) {
	const text = "\u009b\x7f\u202e\x1b é"
	encoded, _ := json.Marshal(text)
	got, back := JSON(string(encoded)), ""
	if err := json.Unmarshal([]byte(got), &back); err != nil || back != text || Text(got) != got {
		t.Errorf("got %q, %v", got, err)
	}
}
