package config

import (
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
)

func TestRewriteChangesOnlyWhatItMust(t *testing.T) {
	for _, c := range []struct{ text, more, want string }{
		{"", "check = 'make'\nbudget.usd = 5\nconfidential.'a.csv' = 'machine'", "check = 'make'\n\n[budget]\nusd = 5\n\n[confidential]\n'a.csv' = 'machine'\n"},
		{"# Mine.\r\n[budget]\r\nusd   = 2 # low\r\n", "mode = 'offline'\nbudget = {usd = 0.5, steps = 9}", "mode = 'offline'\r\n\r\n# Mine.\r\n[budget]\r\nusd   = 0.5 # low\r\nsteps = 9\r\n"},
		{"#:schema s.json\r\n\r\n[budget]\r\nusd = 2\r\n", "check = 'make'", "#:schema s.json\r\ncheck = 'make'\r\n\r\n[budget]\r\nusd = 2\r\n"},
		{"budget.usd = 2\n", "budget.steps = 9", "budget.usd = 2\nbudget.steps = 9\n"},
		{"budget = { usd = 2 }\n", "budget.steps = 9", "budget = {steps = 9, usd = 2}\n"},
		{"network = { allow = [\n 'a', # why\n] }\n", "network.allow = ['b']", "network = { allow = [\n 'a', # why\n] }\n"},
		{"hide = [\n  \"a\", # why\n]\n", "hide = ['a', 'b', 'c']", "hide = [\n  \"a\", # why\n  'b', 'c',\n]\n"},
		{
			"[[publish]]\nrequest = 'POST a'\nmax = 9\n[publish.fields]\nx = '1'\n\n# Stays.\n[[publish]]\nrequest = \"POST b\"\n",
			"publish = [{request = 'POST a', max = 2}, {request = 'POST b'}, {git = 'c', branches = ['d']}]",
			"[[publish]]\nrequest = 'POST a'\nmax = 2\n\n# Stays.\n[[publish]]\nrequest = \"POST b\"\n\n[[publish]]\ngit = 'c'\nbranches = ['d']\n",
		},
	} {
		var had, more Table
		if toml.Unmarshal([]byte(c.text), &had) != nil || toml.Unmarshal([]byte(c.more), &more) != nil {
			t.Fatalf("%q or %q is not TOML", c.text, c.more)
		}
		if got := rewrite(c.text, nil, had, Merged(had, more)); got != c.want {
			t.Errorf("%q with %q:\n got %q\nwant %q", c.text, c.more, got, c.want)
		}
	}
}

func TestAnswersHaveTheBoundOfASettingsFile(t *testing.T) {
	_, err := ParseAnswers(Sources{}, "answers.toml", strings.Repeat("a=1\n", 10_001), nil, "questions")
	if err == nil || !strings.Contains(err.Error(), "shorten it") {
		t.Errorf("got %v", err)
	}
}
