package egress

import (
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"

	"sbx/internal/render"
)

// A rule is recorded as it is spelt, and must mean the same when it is read back.
func FuzzRule(f *testing.F) {
	for _, seed := range []string{"a.test", " post *.Bücher.test.:81/x/**", "TCP [::1]:5432", "TLS *", "* 10.0.0.1:80/*/a%2Fb"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		r, err := parseRule(text)
		if err != nil {
			return
		}
		if again, err := parseRule(r.spelt); err != nil || !reflect.DeepEqual(r, again) {
			t.Fatalf("%q is %+v, and then %+v, %v", text, r, again, err)
		}
		if isStream(r.method) && (r.path != nil || r.hosts.port == 0) {
			t.Fatalf("%q is a stream with a path or no port", text)
		}
	})
}

func FuzzHost(f *testing.F) {
	for _, seed := range []string{"A.test.", "[::ffff:127.0.0.1]:80", "bücher。test", "0x7f.1", "a\x00.test", "[fe80::1%eth0]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		to, err := parseTarget(text, httpsPort)
		if err != nil {
			return
		}
		sent, errSent := url.Parse("https://" + to.authority(true))
		if again, err := parseTarget(to.String(), 0); err != nil || again != to || errSent != nil || sent.Hostname() != to.host {
			t.Fatalf("%q is %v, then %v, and is sent as %v", text, to, again, sent)
		}
		if render.Shell(to.host) != to.host || strings.HasPrefix(to.host, "-") {
			t.Fatalf("%q would not be one plain word in a command", to.host)
		}
	})
}

// What is sent and recorded is what was judged, and the rule that a refusal suggests covers it.
func FuzzPath(f *testing.F) {
	for _, seed := range []string{"/", "/@scope%2fpkg/{x}//y", "/a/%252e%252e/b", "/a;v=1\\b/", "/*/%2a*/é"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		path, err := parsePath(text)
		if err != nil {
			return
		}
		sent := url.URL{Path: "/" + strings.Join(path.segments, "/"), RawPath: path.escaped}
		again, err := parsePath(render.Line(path.escaped, maxPath))
		if err != nil || !reflect.DeepEqual(path, again) || sent.EscapedPath() != path.escaped || slices.Contains(path.decoded, "..") {
			t.Fatalf("%q is %+v, is read back as %+v, and is sent as %q", text, path, again, sent.EscapedPath())
		}
		a := access{target: target{"a.test", httpsPort}, method: "PUT", path: path}
		if r, err := parseRule(a.narrowRule()); err != nil || !r.grants(a) {
			t.Fatalf("%q does not grant %q: %v", a.narrowRule(), text, err)
		}
	})
}
