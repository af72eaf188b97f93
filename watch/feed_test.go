package watch

import (
	"strings"
	"testing"

	"sbx/internal/record"
)

func TestOnlyANarrowRuleForTheRefusedHostIsOffered(t *testing.T) {
	for _, c := range []struct{ host, command, want string }{
		{"a.test", "a.test --name work", "a.test"},
		{"a.test", "'POST a.test:8080/x' --name work && sbx allow a.test:8080", "POST a.test:8080/x"},
		{"fd00::1", "'[fd00::1]:80'", "[fd00::1]:80"},
		{"a.test", "'POST a.test/**'", ""},
		{"a.test", `POST b.test/a.test && " to sbx.toml`, ""},
		{"a.test", "a.test.b.test && ", ""},
		{"a.test", "b.test@a.test && ", ""},
	} {
		if got := ruleFor(record.Request{Host: c.host, Path: "/x", Reason: "To allow it, run on the host: sbx allow " + c.command}); got != c.want {
			t.Errorf("%s: offered %q, want %q", c.command, got, c.want)
		}
	}
}

func TestALongRuleIsShownWhole(t *testing.T) {
	rule := "POST far.test/" + strings.Repeat("a", 150) + "/near.test/"
	v := view{pager: &pager{}, prompt: &prompt{label: "Allow:", text: rule}}
	var shown strings.Builder
	for _, l := range v.frame(80, 24) {
		for _, part := range l {
			shown.WriteString(strings.TrimPrefix(part.text, " "))
		}
	}
	if got := shown.String(); got != "Allow:"+rule+"_" {
		t.Errorf("the screen has %q", got)
	}
}
