package egress

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"sbx/internal/config"
	"sbx/internal/record"
)

func askedConfig(mode config.Mode) Config {
	return Config{
		Mode: mode,
		Network: config.Network{
			Allow: []string{"docs.test", "*:8080", "TCP db.test:5432"}, Deny: []string{"docs.test/private", "bad.test"},
			Hosts: map[string]netip.Addr{"wiki.test": netip.MustParseAddr("10.0.0.7")},
		},
		Secrets: []config.Secret{{Name: "TOKEN", Hosts: []string{"forge.test"}}},
		Models:  []Model{{Model: config.Model{Name: "small", Endpoint: "http://localhost:11434/v1"}}},
	}
}

func TestARefusalNamesAGrantExactlyWhenOneWouldCureIt(t *testing.T) {
	for _, test := range []struct {
		mode           config.Mode
		question, rule string
		grants         []string
	}{
		{config.Mixed, "https://user:pw@A.test./x?y#z", ruleDefault, []string{"a.test"}},
		{config.Mixed, "post docs.test/it's", ruleDefault, []string{"POST docs.test/it's"}},
		{config.Mixed, "PUT a.test:81/x/a**b/c", ruleDefault, []string{"PUT a.test:81/x/**"}},
		{config.Mixed, "PUT a.test/x/" + strings.Repeat("y", 4000), ruleDefault, []string{"PUT a.test/x/**"}},
		{config.Mixed, "POST https://a.test/", ruleDefault, []string{"POST a.test/./"}},
		{config.Mixed, "POST a.test/*", ruleDefault, nil},
		{config.Mixed, "POST a.test/" + strings.Repeat("y", 4000), ruleDefault, nil},
		{config.Mixed, "POST http://10.0.0.1/8", ruleDefault, []string{"POST 10.0.0.1:80/8"}},
		{config.Mixed, "a.test/r/info/refs?service=git-receive-pack", ruleDefault, []string{"POST a.test/r/git-receive-pack", "a.test"}},
		{config.Mixed, "[fd00::1]:8080", ruleAddress, []string{"[fd00::1]:8080"}},
		{config.Mixed, "TLS a.test", ruleDefault, []string{"TLS a.test"}},
		{config.Mixed, "DNS docs.test", "docs.test", nil},
		{config.Mixed, "db.test:5432", "TCP db.test:5432", nil},
		{config.Mixed, "POST 127.0.0.1:11434/v1/chat/completions", ruleModel, nil},
		{config.Mixed, "TLS forge.test", ruleDefault, nil},
		{config.Mixed, "docs.test/private/x", "docs.test/private", nil},
		{config.Mixed, "localhost:11434/api/pull", ruleModel, nil},
		{config.Mixed, "127.0.0.2:11434", ruleDefault, nil},
		{config.Offline, "a.test", ruleDefault, nil},
		{config.Offline, "203.0.113.7", ruleDefault, nil},
		{config.Offline, "docs.test", ruleOffline, nil},
		{config.Offline, "wiki.test", ruleDefault, []string{"wiki.test"}},
	} {
		cfg := askedConfig(test.mode)
		j := judgeOf(t, cfg)
		var commands []string
		for _, grant := range test.grants {
			commands = append(commands, j.allowCommand(grant))
		}
		_, got, err := j.Ask(test.question)
		if err != nil || got.Rule != test.rule || got.Fix != strings.Join(commands, " && ") {
			t.Errorf("%.80s: got %+v, %v", test.question, got, err)
		}
		cfg.Network.Allow = append(cfg.Network.Allow, test.grants...)
		if _, got, _ := judgeOf(t, cfg).Ask(test.question); test.grants != nil && !got.Allowed {
			t.Errorf("%.80s is still refused: %+v", test.question, got)
		}
	}
	for _, question := range []string{"", "*.a.test", "* a.test", "ssh://a.test", "PSOT a.test", "a.test/../x"} {
		if _, _, err := judgeOf(t, Config{}).Ask(question); err == nil {
			t.Errorf("%q was taken for a question", question)
		}
	}
}

func TestCheckFindsAnAllowedLineThatItsPolicyRefuses(t *testing.T) {
	j := judgeOf(t, askedConfig(config.Mixed))
	read := record.Request{Host: "docs.test", Port: 443, Method: "GET", Path: "/", Verdict: record.Allowed}
	for name, change := range map[string]func(r *record.Request, dialled *string){
		"":                func(*record.Request, *string) {},
		"private address": func(_ *record.Request, dialled *string) { *dialled = "10.0.0.9:443" },
		"another port":    func(_ *record.Request, dialled *string) { *dialled = "203.0.113.7:22" },
		"not its pin": func(r *record.Request, dialled *string) {
			r.Host, r.Port, *dialled = "wiki.test", 8080, "203.0.113.7:8080"
		},
		"a pin, proxied":   func(r *record.Request, _ *string) { r.Host, r.Port, r.Proxied = "wiki.test", 8080, true },
		"a plain POST":     func(r *record.Request, _ *string) { r.Method = "POST" },
		"a WebSocket":      func(r *record.Request, _ *string) { r.Form = record.WebSocket },
		"long denied path": func(r *record.Request, _ *string) { r.Path = strings.Repeat("/", 4000) + "private" },
		"another model": func(r *record.Request, dialled *string) {
			*r, *dialled = record.Request{Host: "localhost", Port: 11434, Method: "POST", Path: "/v1/chat/completions", Model: "big"}, ""
		},
	} {
		r, dialled := read, "203.0.113.7:443"
		change(&r, &dialled)
		if got := j.Check(r, dialled); got.Allowed != (name == "") {
			t.Errorf("%q: got %+v", name, got)
		}
	}
}

func TestALongPathIsRecordedWhole(t *testing.T) {
	o := newOrigin(t, false, nil)
	r := newRig(t, Config{Network: o.network(o.at("a.test") + "/**/end")})
	path := strings.Repeat("/&", maxPath/2-2) + "/end"
	r.get("http://"+o.at("a.test")+path).want(t, 200)
	if got := r.entries()[0].Path; got != path {
		t.Errorf("%d of %d bytes are recorded", len(got), len(path))
	}
}

func TestMatches(t *testing.T) {
	r := record.Request{Host: "www.a.test", Port: 8443, Method: "POST", Path: "/Docs/x"}
	for question, want := range map[string]bool{
		"WWW.a.test.": true, "*.test": true, "post *:8443/docs": true, "https://www.a.test:8443/*/x": true,
		"a.test": false, "GET www.a.test": false, "https://www.a.test": false, "www.a.test/doc": false,
	} {
		match, err := ParseMatch(question)
		if must(t, err); match.Request(r) != want {
			t.Errorf("%q should match: %v", question, want)
		}
	}
}

func TestANameIsJudgedWithNoLookUp(t *testing.T) {
	cfg := Config{RunName: "first", Network: config.Network{
		Allow: []string{"POST *.a.test:81/x"}, Deny: []string{"no.a.test", "part.a.test/private"}, Hosts: map[string]netip.Addr{"pin.test": loopback},
	}, Models: []Model{{Model: config.Model{Name: "m", Endpoint: "http://gpu.lan/v1"}}}}
	r := newRig(t, cfg)
	answered := func() []string {
		return slices.DeleteFunc([]string{"OK.a.test.", "part.a.test", "pin.test", "gpu.lan", "no.a.test", "b.test", "x\x00.a.test"}, func(name string) bool {
			_, no := r.judgeName(name)
			return no != nil
		})
	}
	online := answered()
	cfg.Mode = config.Offline
	must(t, r.Update(t.Context(), cfg))
	if got := fmt.Sprint(online, answered(), r.queries.all()); got != "[OK.a.test. part.a.test pin.test gpu.lan] [pin.test gpu.lan] []" {
		t.Errorf("answered, answered offline and looked up: %s", got)
	}
	if reasons := fmt.Sprint(r.refusals.all()); strings.Count(reasons, "sbx allow") != 1 || !strings.Contains(reasons, "sbx allow b.test --name first") {
		t.Errorf("the refusals are %s", reasons)
	}
}
