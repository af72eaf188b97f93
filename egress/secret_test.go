package egress

import (
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"sbx/internal/config"
)

func tokenFor(t *testing.T, hosts ...string) []config.Secret {
	t.Setenv("HOST_TOKEN", secretValue)
	return []config.Secret{{Name: "TOKEN", From: "env:HOST_TOKEN", Hosts: hosts}}
}

func TestB1AnEchoedSecretIsMasked(t *testing.T) {
	o := newOrigin(t, true, func(w http.ResponseWriter, r *http.Request) {
		got := r.Header.Get("Authorization")
		w.Header().Set("X-Echo", got)
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Set("Trailer", "X-Late")
		defer w.Header().Set("X-Late", got)
		var body io.Writer = w
		if r.URL.Path == "/gzip" {
			w.Header().Set("Content-Encoding", "gzip")
			packed := gzip.NewWriter(w)
			defer packed.Close()
			body = packed
		}
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprint(body, "bad key: ", got, " ", url.QueryEscape(got))
	})
	r := newRig(t, Config{Network: o.network(o.at("api.test")), Secrets: tokenFor(t, o.at("api.test"))})
	basic := base64.StdEncoding.EncodeToString([]byte("git:" + secretValue))
	for _, command := range []string{`-H "Authorization: Bearer $TOKEN" $URL`, `--compressed -H "Authorization: Bearer $TOKEN" $URL/gzip`, `-u git:$TOKEN $URL`} {
		output := r.mustRun("/", []string{"URL=https://" + o.at("api.test")}, "sh", "-c", "env; curl -isS --http1.1 "+command)
		wantText(t, output, "bad key: B", "********")
		if text := output + r.recordText(); strings.Contains(text, "0123456789") || strings.Contains(text, basic) {
			t.Errorf("the secret shows in:\n%s", text)
		}
	}
	seen := o.wantRequests(t, 3)
	wantText(t, seen[0].Header.Get("Authorization")+seen[2].Header.Get("Authorization"), "Bearer "+secretValue, "Basic "+basic)
}

func TestB2ASecretGoesOnlyToItsHostOverVerifiedTLS(t *testing.T) {
	plain, untrusted := newOrigin(t, false, nil), newOrigin(t, true, nil)
	o := newOrigin(t, true, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/away" {
			http.Redirect(w, r, "https://"+strings.Replace(r.Host, "api", "b", 1), http.StatusFound)
		}
	})
	r := newRig(t, Config{
		Network: o.network(o.at("*.test"), plain.at("api.test"), untrusted.at("api.test"), "POST "+o.at("api.test")),
		Secrets: tokenFor(t, o.at("api.test"), plain.at("api.test"), untrusted.at("api.test"), "a.test"),
	})
	placeholder := r.Placeholder("TOKEN")
	r.get("https://"+o.at("api.test")+"/away", "X-Api-Key", placeholder, "User-Agent", placeholder).want(t, 200)
	r.get("https://"+o.at("a.test"), "X-Api-Key", placeholder).want(t, 200) // bound on port 443 only
	r.get("http://"+plain.at("api.test"), "X-Api-Key", placeholder).want(t, 200)
	r.get("https://"+untrusted.at("api.test"), "X-Api-Key", placeholder).want(t, 502, "certificate")
	r.get("https://"+o.at("api.test")+"/?signature=1").want(t, 200)
	raw(r.tunnel(o.at("api.test"), "api.test"), "GET / HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nHost: "+o.at("api.test")).want(t, 403, "rule: secret")

	untrusted.wantRequests(t, 0)
	for i, got := range append(o.wantRequests(t, 4), plain.wantRequests(t, 1)...) {
		if count := strings.Count(fmt.Sprint(got.Header), secretValue); (count > 0) != (i == 0) || count > 1 {
			t.Errorf("%s%s got %v", got.Host, got.URL, got.Header)
		}
	}
}

func TestASecretGoesOnlyInHeadersThatCarryCredentials(t *testing.T) {
	o := newOrigin(t, true, nil)
	r := newRig(t, Config{Network: o.network(o.at("api.test")), Secrets: tokenFor(t, o.at("api.test"))})
	swapped := map[string]bool{"x-vault-token": true, "DD-API-KEY": true, "apikey": true, "Cookie": true, "Idempotency-Key": false, "X-Token-Name": false, "Referer": false}
	var headers []string
	for name := range swapped {
		headers = append(headers, name, r.Placeholder("TOKEN"))
	}
	r.get("https://"+o.at("api.test"), headers...).want(t, 200)
	got := o.wantRequests(t, 1)[0].Header
	for name, want := range swapped {
		if (got.Get(name) == secretValue) != want {
			t.Errorf("%s is %q", name, got.Get(name))
		}
	}
}

func TestSecretSources(t *testing.T) {
	dir := t.TempDir()
	file := func(name, content string) string { return "file:" + writeFile(t, filepath.Join(dir, name), content) }
	for from, want := range map[string]string{
		file("bom", "\ufeffkey \r\n"):                  "",
		file("utf16", "\xff\xfek\x00e\x00y\x00\n\x00"): "",
		"cmd:echo key":                          "",
		file("lines", "key\nmore"):              "one line",
		"file:" + filepath.Join(dir, "missing"): "no such file",
		"env:SBX_UNSET":                         "not set",
		"cmd:echo key; exit 3":                  "exit status 3",
		"cmd:yes":                               "one line",
		"key":                                   "env:NAME",
	} {
		s, err := loadSecret(t.Context(), config.Secret{Name: "S", From: from})
		if want == "" && (err != nil || s.value != "key") || want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got %v, want %q", from, err, want)
		}
	}
}

func TestMaskingHoldsAcrossReads(t *testing.T) {
	for _, test := range []struct {
		value, text, want string
		failed            bool
	}{
		{"abababab1", "xababababab1abababab1ab", "xab******************ab", false},
		{"1abcdefg1", "1abcdefg1 1", "********* 1", false},
		{"ollama", "run ollama: Bearer ollama", "run ollama: *************", false},
		{"ollama", "bad key ollama", "bad key ******", true},
	} {
		for _, source := range []io.Reader{strings.NewReader(test.text), iotest.OneByteReader(strings.NewReader(test.text))} {
			got, err := io.ReadAll(&maskedReader{source: source, mask: mask{}.with(test.value, test.failed)})
			if err != nil || string(got) != test.want {
				t.Errorf("%q became %q, %v; want %q", test.text, got, err, test.want)
			}
		}
	}
}

func TestASecretsHostWithNoPortMeansTheOnlyPortGrantedAtTheStart(t *testing.T) {
	o := newOrigin(t, true, nil)
	granted := o.at("api.test")
	for _, c := range []struct {
		atStart []string
		sent    bool
	}{
		{[]string{granted, "POST " + granted + "/x", "b.test"}, true},
		{[]string{granted, "api.test"}, false},
		{[]string{granted, "api.test:1"}, false},
		{[]string{o.at("*.test")}, false},
		{nil, false},
	} {
		r := newRig(t, Config{Network: o.network(c.atStart...), Secrets: tokenFor(t, "api.test")})
		must(t, r.Update(t.Context(), Config{Network: o.network(granted)}))
		r.get("https://"+granted, "X-Api-Key", r.Placeholder("TOKEN")).want(t, 200)
		seen, recorded := o.seen.all(), r.policy.Load().described.Secrets[0].Hosts
		if got := seen[len(seen)-1].Header.Get("X-Api-Key"); (got == secretValue) != c.sent || (len(recorded) == 2) != c.sent {
			t.Errorf("under %q the host got %q, and the record has %q", c.atStart, got, recorded)
		}
	}
}
