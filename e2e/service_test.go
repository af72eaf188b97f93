package e2e

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sbx/e2e/rig"
)

func servedZip(w *rig.World, files rig.Files) string {
	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	for name, content := range files {
		file, err := archive.Create(name)
		w.Must(err)
		fmt.Fprint(file, content)
	}
	w.Must(archive.Close())
	return data.String()
}

func servedTarball(w *rig.World, files rig.Files) string {
	var data bytes.Buffer
	packed := gzip.NewWriter(&data)
	archive := tar.NewWriter(packed)
	for name, content := range files {
		w.Must(archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(content)), Mode: 0o644}))
		fmt.Fprint(archive, content)
	}
	w.Must(errors.Join(archive.Close(), packed.Close()))
	return data.String()
}

// twoForms is a registry's files served from this machine and, over TLS, as example.com.
type twoForms struct {
	*rig.World
	local, remote string
}

// newTwoForms configures the service with path after each form. In a file, ORIGIN stands for the form that serves it.
func newTwoForms(w *rig.World, name, path string, files rig.Files) twoForms {
	handler := http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		content, found := files[r.URL.Path]
		if !found {
			http.NotFound(reply, r)
			return
		}
		origin := "http://" + r.Host
		if r.TLS != nil {
			origin = "https://" + r.Host
		}
		reply.Header().Set("Cache-Control", "no-store")
		fmt.Fprint(reply, strings.ReplaceAll(content, "ORIGIN", origin))
	})
	near, far := httptest.NewServer(handler), httptest.NewTLSServer(handler)
	w.T.Cleanup(near.Close)
	w.T.Cleanup(far.Close)
	forms := twoForms{w, near.URL, "https://example.com:" + rig.Port(far.URL)}
	ca := filepath.Join(w.Home, "ca.pem")
	w.Write(rig.Files{ca: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: far.Certificate().Raw}))})
	w.Configure(fmt.Sprintf("network = { ca = %q, hosts = { 'example.com' = '127.0.0.1' } }\n[service.%s]\nlocal = %q\nremote = %q\n",
		ca, name, forms.local+path, forms.remote+path))
	return forms
}

// follows runs script offline and then online, and requires that it got the download from that mode's form alone.
func (w twoForms) follows(script, prints, download string) {
	w.T.Helper()
	seen := 0
	for _, c := range []struct{ mode, host string }{{"offline", "127.0.0.1"}, {"online", "example.com"}} {
		w.Run("up", "--mode", c.mode, "--", "sh", "-ec", script).Exits(0).Says(prints)
		requests := w.Log("request")
		var paths string
		for _, request := range requests[seen:] {
			w.Equal("a request when "+c.mode, []string{request.Host, request.Verdict}, []string{c.host, "allowed"})
			paths += request.Path + "\n"
		}
		w.Holds(paths, download+"\n")
		seen = len(requests)
	}
}

func TestNpmFollowsItsServiceAcrossModesWithOneLockFile(t *testing.T) {
	t.Parallel()
	rig.Need(t, "npm")
	w := rig.New(t, rig.Files{"package.json": `{"dependencies": {"lib": "1.0.0"}}`})
	newTwoForms(w, "npm", "", rig.Files{
		"/lib":     `{"name": "lib", "versions": {"1.0.0": {"name": "lib", "version": "1.0.0", "dist": {"tarball": "ORIGIN/lib.tgz"}}}}`,
		"/lib.tgz": servedTarball(w, rig.Files{"package/package.json": `{"name": "lib", "version": "1.0.0"}`, "package/index.js": "// from lib"}),
	}).follows("npm install --cache /tmp/npm --no-audit --no-update-notifier; cat node_modules/lib/index.js; rm -r node_modules; test -s package-lock.json", "from lib", "/lib.tgz")
}

func TestGoFollowsItsServiceAcrossModes(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	w.Env = append(w.Env, "GONOSUMDB=lib.test")
	newTwoForms(w, "go", "/go", rig.Files{
		"/go/lib.test/m/@v/v1.0.0.info": `{"Version": "v1.0.0"}`,
		"/go/lib.test/m/@v/v1.0.0.mod":  "module lib.test/m\n",
		"/go/lib.test/m/@v/v1.0.0.zip":  servedZip(w, rig.Files{"lib.test/m@v1.0.0/m.go": "package m\n"}),
	}).follows("GOMODCACHE=/tmp/modules go mod download -json lib.test/m@v1.0.0", `"Sum": "h1:`, "v1.0.0.zip")
}

func TestPipFollowsItsServiceAcrossModes(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	const wheel = "/packages/lib-1.0-py3-none-any.whl"
	newTwoForms(w, "pip", "/simple", rig.Files{
		"/simple/lib/": `<!DOCTYPE html><a href="` + wheel + `">lib</a>`,
		wheel: servedZip(w, rig.Files{
			"lib.py":                     "# from lib",
			"lib-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: lib\nVersion: 1.0\n",
			"lib-1.0.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
			"lib-1.0.dist-info/RECORD":   "",
		}),
	}).follows("/usr/bin/python3 -m pip install --disable-pip-version-check --target /tmp/site lib; cat /tmp/site/lib.py", "from lib", wheel)
}

func TestCargoFollowsItsServiceAcrossModes(t *testing.T) {
	t.Parallel()
	rig.Need(t, "cargo")
	w := rig.New(t, rig.Files{"Cargo.toml": "[package]\nname = 'app'\nversion = '1.0.0'\n[dependencies]\nlibrary = '1'\n", "src/lib.rs": ""})
	crate := servedTarball(w, rig.Files{"library-1.0.0/Cargo.toml": "[package]\nname = 'library'\nversion = '1.0.0'\n", "library-1.0.0/src/lib.rs": ""})
	newTwoForms(w, "cargo", "/index", rig.Files{
		"/index/config.json":             `{"dl": "ORIGIN/crates"}`,
		"/index/li/br/library":           fmt.Sprintf(`{"name": "library", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%x"}`, sha256.Sum256([]byte(crate))),
		"/crates/library/1.0.0/download": crate,
	}).follows("cargo fetch", "Downloaded library", "/download")
}

func TestMavenFollowsItsServiceAcrossModes(t *testing.T) {
	t.Parallel()
	rig.Need(t, "mvn")
	const start, parent = "<project><modelVersion>4.0.0</modelVersion>", "<groupId>lib</groupId><artifactId>parent</artifactId><version>1</version>"
	w := rig.New(t, rig.Files{"pom.xml": start + "<parent>" + parent + "</parent><artifactId>app</artifactId></project>"})
	newTwoForms(w, "maven", "/maven", rig.Files{"/maven/lib/parent/1/parent-1.pom": start + parent + "<packaging>pom</packaging></project>"}).
		follows("mvn -B -Dmaven.repo.local=/tmp/m2 validate", "[INFO] BUILD SUCCESS", "parent-1.pom")
}

func TestAServiceGrantsOnlyItsChosenFormAndOnlyOnceApproved(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	forms := newTwoForms(w, "search", "/v1", rig.Files{"/v1/q": "found"})
	ask := func(mode, script string) rig.Result {
		return w.Run("up", "--mode", mode, "--", "sh", "-c", `ask() { curl -s -o /dev/null -w '%{http_code} ' --noproxy '' "$@"; }; `+script)
	}
	script := fmt.Sprintf("ask %s/v1/q; ask %s/v1/q; ask $SBX_SERVICE_SEARCH/q; ask -d word $SBX_SERVICE_SEARCH/q; ask %[1]s/other", forms.local, forms.remote)
	ask("mixed", script).Prints("200 403 200 403 403 ")
	ask("online", script).Prints("403 200 200 403 403 ")

	w.Write(rig.Files{"sbx.toml": "[service.mine]\nremote = '" + forms.remote + "'\nmethods = ['POST']\n"})
	script = "ask -d word " + forms.remote + "/v1/q; echo $SBX_SERVICE_MINE"
	ask("mixed", script).Prints("403 \n").Says("ignored: service")
	w.Run("approve", "--yes").Exits(0)
	ask("mixed", script).Prints("200 " + forms.remote + "\n")
	ask("offline", script).Prints("403 \n").Says("the mode is offline, and service:mine has no local form")

	for _, far := range []string{"http://203.0.113.10", "http://mirror.test"} {
		w.Approve("service.mine.local = '" + far + "'")
		w.Shell("true").Exits(125).Says("[service.mine]: the local form", "make it the remote form")
	}
}

func TestAptFollowsItsServiceAcrossModesAndChecksTheMachinesKey(t *testing.T) {
	if !rig.Alone(t, "mkdir apt; mount --bind apt /etc/apt") {
		return
	}
	rig.Need(t, "gpg")
	w := rig.New(t, nil)
	const content = "from lib"
	packages := fmt.Sprintf("Package: lib\nVersion: 1\nArchitecture: all\nFilename: lib.deb\nSize: %d\nSHA256: %x\n", len(content), sha256.Sum256([]byte(content)))
	w.Write(rig.Files{
		"../Release":            fmt.Sprintf("Date: Thu, 01 Jan 2015 00:00:00 UTC\nSHA256:\n %x %d Packages\n", sha256.Sum256([]byte(packages)), len(packages)),
		"/etc/apt/sources.list": "deb [signed-by=" + w.Home + "/debian-test.gpg] http://me:made-up@archive.test/os flat/\n",
	})
	signed := w.Launch(w.Program("sh", "-ec", `cd; export GNUPGHOME=$(mktemp -d); trap 'gpgconf --kill gpg-agent' EXIT
		gpg --batch --passphrase '' --quick-generate-key archive@example.test ed25519; gpg --export >debian-test.gpg; gpg --clearsign <Release`)).Wait().Exits(0).Stdout
	newTwoForms(w, "apt", "", rig.Files{"/os/flat/InRelease": signed, "/os/flat/Packages": packages, "/os/lib.deb": content}).
		follows("cd /tmp; if grep -r made-up /etc/apt; then exit 1; fi; apt-get -q update; apt-get -q download lib; cat lib*.deb", content, "/lib.deb")
}

func TestALocalFormIsHeldToLocalAddresses(t *testing.T) {
	rig.WithNameServer(t, func(names *rig.NameServer) {
		w := rig.New(t, nil)
		server := w.Witness(":80", nil, nil)
		w.Configure("service.search.local = 'http://search.lan'")
		names.Point("search.lan", "203.0.113.1")
		w.Shell("curl -s $SBX_SERVICE_SEARCH").Says("the local form of service:search leads to 203.0.113.1")
		names.Point("search.lan", "127.0.0.1")
		w.Shell("curl -s $SBX_SERVICE_SEARCH").Prints("served\n")
		w.Equal("requests", len(server.Seen()), 1)
	})
}

func TestPresetGoFollowsAModuleToItsStorageHostAndNoFurther(t *testing.T) {
	rig.WithNameServer(t, func(names *rig.NameServer) {
		w := rig.New(t, nil)
		const stored = "https://storage.test/bucket/1-lib.test:m.zip?signature=a%2Fb"
		certificate, ca := w.SelfSigned("proxy.test", "storage.test")
		archive := servedZip(w, rig.Files{"lib.test/m@v1.0.0/m.go": "package m\n"})
		storage := w.Witness("203.0.113.2:443", certificate, func(reply http.ResponseWriter, _ *http.Request) { fmt.Fprint(reply, archive) })
		neighbour := w.Witness("127.0.0.1:9000", nil, nil)
		w.Witness("203.0.113.1:443", certificate, func(reply http.ResponseWriter, r *http.Request) {
			switch filepath.Base(r.URL.Path) {
			case "v1.0.0.info":
				fmt.Fprint(reply, `{"Version": "v1.0.0"}`)
			case "v1.0.0.mod":
				fmt.Fprint(reply, "module lib.test/m\n")
			case "inward.zip":
				http.Redirect(reply, r, "http://127.0.0.1:9000/", http.StatusFound)
			default:
				http.Redirect(reply, r, stored, http.StatusFound)
			}
		})
		names.Point("proxy.test", "203.0.113.1")
		names.Point("storage.test", "203.0.113.2")
		w.Env = append(w.Env, "GOPROXY=https://proxy.test", "GOSUMDB=off")
		w.Configure(fmt.Sprintf("network = { allow = ['preset:go'], ca = %q }", ca))
		w.Shell("go mod download -json lib.test/m@v1.0.0").Exits(0).Says(`"Sum": "h1:`)
		w.Shell(`ask() { curl -s -o /dev/null -w '%{http_code} ' --noproxy '' -H 'X-Note: inside' "$@"; }; url='` + stored + `'
			ask $url; ask -L https://proxy.test/list; ask -L https://proxy.test/inward.zip
			ask https://proxy.test/m.zip; ask -T /etc/hosts $url; ask $url-more; ask $url; ask $url`).Prints("403 403 403 302 403 403 200 403 ")
		const fetched = "GET storage.test/bucket/1-lib.test:m.zip[]"
		w.Equal("requests", append(storage.Told("X-Note"), neighbour.Told("X-Note")...), []string{fetched, fetched})
		w.Run("audit").Exits(0)
	})
}

func TestAllowingAPresetRunsNoProgramOfTheProject(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	w.Write(rig.Files{"bin/go": "#!/bin/sh\ntouch " + w.Path("../ran")})
	w.Env = append(w.Env, "PATH="+w.Path("bin")+":"+os.Getenv("PATH"))
	w.Run("allow", "preset:go").Exits(0)
	w.Equal("the project's program ran", w.Exists("../ran"), false)
}

func TestAModuleProxyOnThisMachineCannotSendADownloadToThePrivateNetwork(t *testing.T) {
	if !rig.Alone(t, "ip addr add 10.9.0.1/32 dev lo") {
		return
	}
	rig.Need(t, "go")
	w := rig.New(t, nil)
	near, far := w.Witness("127.0.0.1:9001", nil, nil), w.Witness("10.9.0.1:9001", nil, nil)
	w.Witness("127.0.0.1:9000", nil, func(reply http.ResponseWriter, r *http.Request) {
		http.Redirect(reply, r, "http://"+r.URL.RawQuery+":9001/", http.StatusFound)
	})
	w.Env = append(w.Env, "GOPROXY=http://127.0.0.1:9000", "GOSUMDB=off")
	w.Configure("mode = 'offline'\nnetwork.allow = ['preset:go']")
	w.Shell(`for to in 127.0.0.1 10.9.0.1; do curl -sL -o /dev/null -w '%{http_code} ' --noproxy '' "127.0.0.1:9000/m.zip?$to"; done`).Prints("200 403 ")
	w.Equal("requests", []int{len(near.Seen()), len(far.Seen())}, []int{1, 0})
}
