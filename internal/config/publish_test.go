package config

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
)

func parseLimits(text string) (*file, error) {
	return parse(Sources{Project: "/project", CheckRule: func(string) error { return nil }}, "sbx.toml", text, nil)
}

func TestALimitIsReadWhole(t *testing.T) {
	f, err := parseLimits(`[[publish]]
git = " forge.test/team/app.git/ "
branches = ["sbx/*"]
[[publish]]
request = "post  a.test/pay"
max = 3
per = "hour"
fields = { to.mail = ["a", true], amount = { max = 1.5 }, note = "**" }`)
	got, _ := json.Marshal(f.Network.Publish)
	const want = `[{"outlet":"git","target":"forge.test/team/app","project":"/project","branches":["sbx/*"],"per_seconds":86400},` +
		`{"outlet":"request","target":"POST a.test/pay","project":"/project","fields":[{"field":"amount","min":"0","max":"1.5"},{"field":"note"},` +
		`{"field":"to.mail","one_of":["a","true"]}],"max":3,"per_seconds":3600}]`
	if err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestALimitThatWouldNotHoldAsMeantIsAnError(t *testing.T) {
	const request = "request = 'POST a.test/x'\n"
	for table, want := range map[string]string{
		"max = 1":                                                 "say what may be published",
		"git = 'a.test/app'":                                      "say what may be pushed",
		"git = 'git@a.test:team/app.git'":                         "no scheme or user",
		"git = 'https://a.test/team/app'":                         "no scheme or user",
		"npm = 'a.test'\nnames = ['x']":                           `"channels" is missing`,
		"oci = 'a.test/team/app'":                                 `put "team/app" in names`,
		"request = 'a.test/x'":                                    "write one method",
		request + "git = 'a.test/app'":                            "a [[publish]] of its own",
		request + "branches = ['x']":                              "does not go with request",
		request + "maxx = 1":                                      `did you mean "max"`,
		request + "per = '1h'":                                    "add max",
		request + "max = 1\nper = 'month'":                        "not a period",
		request + "cap = 5":                                       "add price",
		request + "price_field = 'amount'":                        "add price",
		request + "during = 'outage'":                             "incident",
		request + "fields = {}":                                   "the table is empty",
		request + "fields.a = { max = -1 }":                       "lower min",
		request + "fields.a = { max = nan }":                      "not a number",
		request + "fields.a = { max = 5, minn = 1 }":              "a range has only",
		"git = 'a.test/app'\nbranches = ['refs/heads/x']":         "short names",
		"pypi = 'a.test'\nnames = ['x']\nchannels = ['testpypi']": `"prerelease" and "release"`,
	} {
		if _, err := parseLimits("[[publish]]\n" + table); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", table, err, want)
		}
	}
}

func TestTheManualsLimitsLoad(t *testing.T) {
	page, err := os.ReadFile("../../docs/publishing.md")
	examples := strings.Split(string(page), "```toml\n")[1:]
	if err != nil || len(examples) == 0 {
		t.Fatal("no examples:", err)
	}
	for _, example := range examples {
		text, _, _ := strings.Cut(example, "```")
		if _, err := parseLimits(text); err != nil {
			t.Errorf("%v in:\n%s", err, text)
		}
	}
}
