package egress

import (
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"sbx/internal/config"
)

func TestCheckRuleNamesWhatIsWrong(t *testing.T) {
	for text, want := range map[string]string{
		"":                   "write one",
		"https://a.test":     "scheme",
		"PSOT a.test":        "must begin with",
		"a.test b.test":      "must begin with",
		"a.test,b.test":      "not a host",
		"a.test:0":           "port",
		"a.test:65536":       "port",
		"a.*.test":           "star",
		"*a.test":            "star",
		"::1":                "brackets",
		"127.1":              "not a host",
		"0x7f000001":         "not a host",
		"10.0.0.0/8":         "range",
		"a.test/":            "final slash",
		"a.test/x?y=1":       "query",
		"a.test/x/../y":      "..",
		"a.test/x**":         "whole segment",
		"TCP a.test":         "needs a port",
		"TLS a.test/x":       "no path",
		"--save":             "not a host",
		"tls *.a.test":       "",
		"preset:other":       "go, npm",
		"preset:go":          "",
		" post  A.test./x ":  "",
		"* [::1]:8080/**":    "",
		"*.bücher.test:8443": "",
	} {
		if err := CheckRule(text); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestRules(t *testing.T) {
	for _, test := range []struct {
		allow, deny, request string
		want                 bool
	}{
		{"a.test", "", "GET a.test:80/x", true},
		{"a.test", "", "GET a.test:8443/x", false},
		{"a.test", "", "GET sub.a.test/x", false},
		{"a.test", "", "POST a.test/x", false},
		{"a.test", "", "POST a.test/npm/-/npm/v1/security/advisories/bulk", true},
		{"a.test", "", "POST a.test/not/git-upload-pack", false},
		{"a.test", "", "GET a.test/r/info/refs?service=git-receive-pack", false},
		{"*.a.test", "", "GET a.test/", false},
		{"*.a.test", "", "GET x.y.a.test/", true},
		{"bücher.test", "", "GET xn--bcher-kva.test/", true},
		{"localhost:81", "", "GET [::ffff:127.0.0.1]:81/", true},
		{"localhost:81", "", "GET localhost:82/", false},
		{"localhost:81", "", "PUT localhost:81/", false},
		{"POST a.test/s/**", "", "POST a.test/s", true},
		{"POST a.test/s/**", "", "POST a.test/s/x/y", true},
		{"POST a.test/s/**", "", "POST a.test/sx", false},
		{"POST a.test/s/**", "", "POST a.test/s%2Fx", false},
		{"POST a.test/s/**", "", "DELETE a.test/s/x", false},
		{"POST a.test/./", "", "POST a.test/", true},
		{"POST a.test/./", "", "POST a.test/x", false},
		{"a.test/*/v*.zip", "", "GET a.test/m/v1.zip", true},
		{"a.test/s/*", "", "GET a.test/s/x%2Fy", false},
		{"* a.test", "DELETE a.test", "DELETE a.test/", false},
		{"* a.test", "DELETE a.test", "PUT a.test/", true},
		{"a.test:81", "a.test", "GET a.test:81/", false},
		{"a.test", "GET a.test", "HEAD a.test/", false},
		{"a.test", "a.test/private", "GET a.test/privateer", true},
		{"a.test", "a.test/private", "GET a.test/private/x", false},
		{"a.test", "a.test/private/**", "GET a.test//PRIVATE;v=1/x", false},
		{"a.test", "a.test/private/**", "GET a.test/%70rivate%2Fx", false},
		{"a.test", "a.test/private/**", "GET a.test/private%5Cx", false},
	} {
		network := config.Network{Allow: []string{test.allow}}
		if test.deny != "" {
			network.Deny = []string{test.deny}
		}
		method, location, _ := strings.Cut(test.request, " ")
		request, err := http.NewRequest(method, "https://"+location, nil)
		must(t, err)
		to, err := urlTarget(request.URL)
		must(t, err)
		path, err := parsePath(sentPath(request.URL))
		must(t, err)
		if _, no := judgeOf(t, Config{Network: network}).decide(question{accesses: accessesOf(request, to, path)}); (no == nil) != test.want {
			t.Errorf("allow %q, deny %q: %s should be allowed: %v", test.allow, test.deny, test.request, test.want)
		}
	}
}

func TestA4Scopes(t *testing.T) {
	for want, addrs := range map[scope]string{
		local:   "127.0.0.1 127.9.9.9 ::1 ::ffff:127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 ::ffff:10.0.0.1 100.64.0.1 fd12::1",
		special: "0.0.0.0 0.1.2.3 :: 169.254.1.1 ::ffff:169.254.1.1 fe80::1%eth0 224.0.0.1 255.255.255.255 ff02::1 64:ff9b::a00:1 2002:7f00:1:: ::7f00:1",
		public:  "203.0.113.7 172.32.0.1 2001:db8::1 64:ff9b::cb00:7107",
	} {
		for addr := range strings.FieldsSeq(addrs) {
			if got := scopeOf(netip.MustParseAddr(addr)); got != want {
				t.Errorf("%s has scope %d, want %d", addr, got, want)
			}
		}
	}
}

func TestSameRule(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"localhost:5432", "127.0.0.1:5432"}: true, {"tcp [::1]:5432", "TCP localhost:5432"}: true, {"preset:go", " preset:go"}: true,
		{"localhost:5432", "127.0.0.1:5433"}: false, {"localhost", "127.0.0.2"}: false, {"*.localhost", "localhost"}: false,
	} {
		if SameRule(pair[0], pair[1]) != want {
			t.Errorf("%q should be the same: %v", pair, want)
		}
	}
}
