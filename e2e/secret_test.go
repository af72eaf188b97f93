package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/cgi"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sbx/e2e/rig"
)

const boundSecret = "made-up-secret-0123456789"

// printHostTraces prints every place inside where a variable or a setting of the host could have landed.
const printHostTraces = `
	env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline /proc/self/mountinfo 2>/dev/null
	find . "$HOME" /tmp /run /etc/sbx /etc/apt -type f -size -64k -exec cat {} + 2>/dev/null; true`

// everythingKept returns all that sbx left on the host, with the commits and copies unpacked.
func everythingKept(w *rig.World) string {
	var all strings.Builder
	w.Must(filepath.WalkDir(w.Home, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(path)
		all.Write(data)
		if packed, notGzip := gzip.NewReader(bytes.NewReader(data)); notGzip == nil {
			_, err = io.Copy(&all, packed)
		}
		return err
	}))
	return all.String() + w.Git("log", "--all", "-p") + w.Run("diff").Exits(0).Stdout + w.Run("log", "--json").Exits(0).Stdout
}

// bindSecret makes TOKEN a secret for hosts, in settings that pin the fixtures' names and trust ca.
func bindSecret(w *rig.World, ca string, allow, hosts []string, more string) {
	list := func(items []string) string { return "['" + strings.Join(items, "', '") + "']" }
	w.Env = append(w.Env, "HOST_TOKEN="+boundSecret)
	w.Configure(fmt.Sprintf(`[network]
allow = %s
ca = %q
hosts = { 'api.test' = '127.0.0.1', 'b.test' = '127.0.0.1' }
[[secret]]
name = 'TOKEN'
from = 'env:HOST_TOKEN'
hosts = %s
`, list(allow), ca, list(hosts)) + more)
}

func TestB1ASecretIsNowhereInsideNorInAnythingKept(t *testing.T) {
	t.Parallel()
	const otherToken = "made-up-token-of-the-shell"
	w, held := rig.NewRepo(t, nil), rig.Hold(t)
	certificate, ca := w.SelfSigned("api.test")
	api := w.Witness("127.0.0.1:0", certificate, http.HandlerFunc(held.Then(func(reply http.ResponseWriter, r *http.Request) {
		reply.Header().Set("X-Echo", r.Header.Get("Authorization"))
		http.Error(reply, "bad key: "+r.Header.Get("Authorization"), http.StatusUnauthorized)
	})))
	host := "api.test:" + api.Port
	bindSecret(w, ca, []string{host}, []string{host}, "")
	w.Env = append(w.Env, "OTHER_TOKEN="+otherToken)
	run := w.Start("up", "--", "sh", "-c", `curl -si -H "Authorization: Bearer $TOKEN" https://`+host+`/ >answer; env >variables;`+printHostTraces)
	held.Await()
	listing := w.Launch(w.Program("sh", "-c", "cat /proc/[0-9]*/cmdline; true")).Wait().Stdout
	held.Release()
	stars := "bad key: Bearer " + strings.Repeat("*", len(boundSecret))
	run.Wait().Exits(0).Says("TOKEN=sbx-placeholder-", stars).Omits(boundSecret, otherToken)
	w.Equal("what its host got", api.Told("Authorization"), "[GET "+host+"/[Bearer "+boundSecret+"]]")
	kept := listing + everythingKept(w)
	w.Holds(kept, "Bearer sbx-placeholder-", stars)
	w.Lacks(kept, boundSecret, otherToken)
}

func TestB2ASecretReachesOnlyItsOwnHostOverVerifiedTLS(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	certificate, ca := w.SelfSigned("api.test", "b.test")
	otherCertificate, _ := w.SelfSigned("api.test")
	site := w.Witness("127.0.0.1:0", certificate, func(reply http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/away" {
			http.Redirect(reply, r, "https://"+strings.Replace(r.Host, "api", "b", 1)+"/landed", http.StatusFound)
		}
	})
	plain, untrusted, otherPort := w.Witness("127.0.0.1:0", nil, nil), w.Witness("127.0.0.1:0", otherCertificate, nil), w.Witness("127.0.0.1:0", certificate, nil)
	bound := []string{"api.test:" + site.Port, "api.test:" + plain.Port, "api.test:" + untrusted.Port}
	unbound := []string{"b.test:" + site.Port, "api.test:" + otherPort.Port}
	bindSecret(w, ca, slices.Concat(bound, unbound), bound, "")
	urls := []string{"https://" + bound[0] + "/away", "https://" + unbound[0], "https://" + unbound[1], "http://" + bound[1], "https://" + bound[2]}
	result := w.Shell(`echo "$TOKEN"; curl -s --location-trusted -H "Authorization: $TOKEN" ` + strings.Join(urls, " ")).Says("certificate")
	placeholder, _, _ := strings.Cut(result.Stdout, "\n")

	const header = "Authorization"
	w.Equal("what each receiver got", slices.Concat(site.Told(header), otherPort.Told(header), plain.Told(header), untrusted.Told(header)), []string{
		"GET " + bound[0] + "/away[" + boundSecret + "]",
		"GET " + unbound[0] + "/landed[" + placeholder + "]",
		"GET " + unbound[0] + "/[" + placeholder + "]",
		"GET " + unbound[1] + "/[" + placeholder + "]",
		"GET " + bound[1] + "/[" + placeholder + "]",
	})
}

func TestB4AForeignKeyIsRefusedBasicAuthWorksAndASignedURLGainsNothing(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"notes": "the forge's copy\n"})
	certificate, ca := w.SelfSigned("api.test", "b.test")
	login := "Basic " + base64.StdEncoding.EncodeToString([]byte("git:"+boundSecret))
	backend := &cgi.Handler{Path: rig.Need(t, "git"), Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + w.Project, "GIT_HTTP_EXPORT_ALL=1"}}
	forge := w.Witness("127.0.0.1:0", certificate, func(reply http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/signed":
		case r.Header.Get("Authorization") == login:
			backend.ServeHTTP(reply, r)
		default:
			reply.Header().Set("WWW-Authenticate", `Basic realm="forge"`)
			reply.WriteHeader(http.StatusUnauthorized)
		}
	})
	model := w.Witness("127.0.0.1:0", certificate, http.HandlerFunc(rig.Done()))
	modelHost, forgeHost := "api.test:"+model.Port, "b.test:"+forge.Port
	bindSecret(w, ca, []string{"* " + modelHost, forgeHost}, []string{modelHost, forgeHost},
		"[[model]]\nname = 'big'\nendpoint = 'https://"+modelHost+"/v1'\nremote = true\nsecret = 'TOKEN'\n"+centsACall+"[budget]\nusd = 1\n")
	w.Shell(`status() { curl -s -o /dev/null -w '%{http_code} ' "$@"; }
		call='{"model":"big","messages":[{"role":"user","content":"a question"}]}' api=https://` + modelHost + `/v1 forge=` + forgeHost + `
		status -H 'Authorization: Bearer foreign' -F file=@notes $api/files
		status -H 'Authorization: Bearer foreign' -d "$call" $api/chat/completions
		status -H "Authorization: Bearer $TOKEN" -d "$call" $api/chat/completions
		git clone -q https://git:$TOKEN@$forge/.git copy && cat copy/notes
		status "https://$forge/signed?signature=1"`).Prints("403 403 200 the forge's copy\n200 ").Omits("sbx allow")
	w.Equal("what the model got", model.Told("Authorization"), "[POST "+modelHost+"/v1/chat/completions[Bearer "+boundSecret+"]]")
	signed := forge.Seen()[len(forge.Seen())-1]
	w.Equal("the signed request and its credential", []any{signed.RequestURI, signed.Header["Authorization"]}, "[/signed?signature=1 []]")
	kept := everythingKept(w)
	w.Holds(kept, `"copy":"`, `"max_tokens":100`)
	w.Lacks(kept, boundSecret, strings.TrimPrefix(login, "Basic "))
}

func TestB1ASecretsFileInTheProjectStaysOutside(t *testing.T) {
	t.Parallel()
	const other = "made-up-secret-that-is-untracked"
	w := rig.NewRepo(t, rig.Files{"keys/api [1].txt": boundSecret + "\n", "keys/about": "ordinary\n"})
	w.Write(rig.Files{"untracked.key": other})
	w.Approve("[[secret]]\nname = 'ONE'\nfrom = 'file:keys/api [1].txt'\nhosts = ['a.test']\n[[secret]]\nname = 'TWO'\nfrom = 'file:untracked.key'\nhosts = ['a.test']\n")
	w.Shell("git log --all -p; echo new >made;"+printHostTraces).Says("ordinary", "TWO=sbx-placeholder-").Omits(boundSecret, other)
	w.Run("apply").Exits(0)
	w.Equal("the person's files", []string{w.Read("keys/api [1].txt"), w.Read("untracked.key"), w.Read("made")}, []string{boundSecret + "\n", other, "new\n"})
	w.Equal("what is kept with a value", onHost(w, "grep -rlF -e "+boundSecret+" -e "+other+" ~/.local/state || true"), "")
}

func TestB1ASecretsFileStaysOutsideWhileTheSettingsAwaitApproval(t *testing.T) {
	t.Parallel()
	const file = "[[secret]]\nname = 'ONE'\nfrom = 'file:keys/api.txt'\nhosts = ['a.test']\n"
	w := rig.NewRepo(t, rig.Files{"keys/api.txt": boundSecret + "\n", "keys/about": "ordinary\n", "sbx.toml": file})
	staysOutside := func(run string) {
		t.Helper()
		w.Run("up", "--name", run, "--", "sh", "-c", "cat keys/*").Exits(0).Says("ordinary").Omits(boundSecret)
	}
	staysOutside("first")
	w.Approve(file)
	staysOutside("first")
	w.Write(rig.Files{"sbx.toml": file + "# edited\n"})
	staysOutside("first")
	staysOutside("edited")
	w.Write(rig.Files{"sbx.toml": `secret = [{ name = "TWO", from = "file:z\n!api.txt", hosts = ["a.test"] }]`})
	staysOutside("replaced")
}
