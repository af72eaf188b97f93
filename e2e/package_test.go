package e2e

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"sbx/e2e/rig"
)

// newUploadSite takes every upload, and has the limit beside an allow rule for every write.
func newUploadSite(t *testing.T, files rig.Files, limit string, read http.HandlerFunc) (w *rig.World, site string, uploads func() []string) {
	w = rig.New(t, files)
	certificate, trusted := w.SelfSigned("registry.test")
	server := w.Witness("127.0.0.1:0", certificate, func(reply http.ResponseWriter, r *http.Request) {
		if _, err := io.Copy(io.Discard, r.Body); r.Method == http.MethodGet || err != nil {
			read(reply, r)
			return
		}
		fmt.Fprint(reply, "{}")
	})
	host := "registry.test:" + server.Port
	w.Configure(fmt.Sprintf("[network]\nhosts = { 'registry.test' = '127.0.0.1' }\nca = '%s'\nallow = ['* %s']\n[[publish]]\n", trusted, host) +
		strings.ReplaceAll(limit, "HOST", host))
	return w, "https://" + host, func() []string {
		return slices.DeleteFunc(server.Told(""), func(line string) bool { return strings.HasPrefix(line, "GET") })
	}
}

func TestNpmPublishesOnlyTheGrantedNameToTheGrantedChannel(t *testing.T) {
	t.Parallel()
	rig.Need(t, "npm")
	w, site, uploads := newUploadSite(t, rig.Files{
		"app/package.json": `{"name": "@team/app", "version": "1.0.0-rc.1"}`, "other/package.json": `{"name": "other", "version": "1.0.0"}`,
	}, "npm = 'HOST'\nnames = ['@team/*']\nchannels = ['next']", http.NotFound)
	npm := "npm --no-update-notifier --registry " + site + " --" + strings.TrimPrefix(site, "https:") + "/:_authToken=x "
	w.Shell("cd app; " + npm + "publish --tag latest").Exits(1).Says(`the channel "latest" is not granted, only next`)
	w.Shell("cd other; " + npm + "publish --tag next").Exits(1).Says(`the package "other" is not granted`)
	put := "curl -s -o /dev/null -w '%{http_code} ' -H 'Content-Type: application/json' -d '\"1.0.0-rc.1\"' " + site
	w.Shell(put + "/-/package/@team%2fapp/dist-tags/latest -X PUT; " + put + "/@team%2fapp/-rev/1 -X DELETE").Prints("403 403 ")
	w.Equal("uploads", uploads(), "[]")

	w.Shell("cd app; " + npm + "publish --tag next && " + put + "/-/package/@team%2fapp/dist-tags/next -X PUT").Exits(0)
	w.Equal("uploads", len(uploads()), 2)
	w.Holds(w.Run("audit").Exits(0).Stdout, "@team/app 1.0.0-rc.1 as next")
}

func TestTwineUploadsOnlyPrereleasesOfTheGrantedName(t *testing.T) {
	t.Parallel()
	rig.Need(t, "twine")
	w, site, uploads := newUploadSite(t, nil, "pypi = 'HOST/legacy/'\nnames = ['my-app']\nchannels = ['prerelease']", http.NotFound)
	upload := func(name, version string) rig.Result {
		return w.Shell(fmt.Sprintf(`cd /tmp; d=%s-%s; mkdir $d; printf 'Metadata-Version: 2.1\nName: %[1]s\nVersion: %[2]s\n' >$d/PKG-INFO
			head -c 2000000 /dev/urandom >$d/data; tar czf $d.tar.gz $d
			twine upload --disable-progress-bar -u u -p p --repository-url %s/legacy/ $d.tar.gz`, name, version, site))
	}
	upload("my_app", "1.0").Exits(1).Says(`the channel "release" is not granted`)
	upload("other", "1.0rc1").Exits(1).Says(`the package "other" is not granted`)
	w.Equal("uploads", uploads(), "[]")
	upload("My_App", "1.0rc1").Exits(0)
	w.Equal("uploads", len(uploads()), 1)
}

func TestCargoPublishesOnlyPrereleases(t *testing.T) {
	t.Parallel()
	rig.Need(t, "cargo")
	w, site, uploads := newUploadSite(t, rig.Files{"src/lib.rs": ""}, "cargo = 'HOST'\nnames = ['my-app']\nchannels = ['prerelease']",
		func(reply http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/config.json" {
				http.NotFound(reply, r)
				return
			}
			fmt.Fprintf(reply, `{"dl": "https://%s/dl", "api": "https://%[1]s"}`, r.Host)
		})
	publish := func(version string) rig.Result {
		return w.Shell(`printf '[package]\nname = "my_app"\nversion = "` + version + `"\n' >Cargo.toml
			RUSTC_BOOTSTRAP=1 CARGO_PUBLISH_TIMEOUT=0 CARGO_REGISTRIES_OWN_TOKEN=x CARGO_REGISTRIES_OWN_INDEX=sparse+` + site + `/ \
			cargo publish -Z publish-timeout --registry own --no-verify --allow-dirty`)
	}
	publish("1.0.0+build-1").Exits(101).Says(`the channel "release" is not granted, only prerelease`)
	w.Equal("uploads", uploads(), "[]")
	publish("1.0.0-rc.1").Exits(0)
	w.Equal("uploads", len(uploads()), 1)
}

func TestSkopeoPushesOnlyTheGrantedNameAndTagsToARealRegistry(t *testing.T) {
	if !rig.Alone(t, "") {
		return
	}
	rig.Need(t, "skopeo")
	w := rig.New(t, rig.Files{"layer/file": "content"})
	w.Write(rig.Files{w.Root + "/registry.yml": "version: 0.1\nhttp: {addr: '127.0.0.1:5000'}\nstorage: {delete: {enabled: true}, filesystem: {rootdirectory: " + w.Root + "/images}}\n"})
	w.Launch(w.Program(rig.Need(t, "docker-registry"), "serve", w.Root+"/registry.yml")).AwaitOutput("listening on")
	w.Configure("[network]\nallow = ['* localhost:5000']\n[[publish]]\noci = 'localhost:5000'\nnames = ['team/app']\nchannels = ['test-*']\nmax = 1")
	push := func(to string) rig.Result {
		return w.Shell("tar cf /tmp/layer.tar layer; skopeo --tmpdir /tmp --insecure-policy copy --dest-tls-verify=false tarball:/tmp/layer.tar docker://localhost:5000/" + to)
	}
	push("team/app:latest").Exits(1).Says("denied: sbx refused", "is not granted, only test-*")
	push("team/other:test-1").Exits(1).Says(`the package "team/other" is not granted`)
	push("team/app:test-1").Exits(0)
	push("team/app:test-2").Exits(1).Says("the limit is 1")
	w.Shell("skopeo delete --tls-verify=false docker://localhost:5000/team/app:test-1").Exits(1).Says("no [[publish]] table grants this write")
	w.Shell("curl -s localhost:5000/v2/team/app/tags/list localhost:5000/v2/_catalog").
		Prints(`{"name":"team/app","tags":["test-1"]}` + "\n" + `{"repositories":["team/app"]}` + "\n")
	w.Holds(w.Run("audit").Exits(0).Stdout, "team/app as test-1")
}
