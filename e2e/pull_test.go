package e2e

import (
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"sbx/e2e/rig"
)

// A registry is Debian's docker-registry, on loopback.
type registry struct {
	*rig.Process
	w              *rig.World
	host, url, dir string
}

// startRegistry asks for the user "person" with password, unless that is empty.
func startRegistry(w *rig.World, password string) *registry {
	w.T.Helper()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	w.Must(err)
	r := &registry{w: w, host: free.Addr().String(), url: "http://" + free.Addr().String(), dir: w.T.TempDir()}
	settings := rig.RegistrySettings(r.host, r.dir)
	if password != "" {
		hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
		w.Must(err)
		w.Write(rig.Files{r.dir + "/users": "person:" + string(hash) + "\n"})
		settings += fmt.Sprintf("auth: {htpasswd: {realm: test, path: %q}}\n", r.dir+"/users")
		r.url = "http://person:" + password + "@" + r.host
	}
	w.Write(rig.Files{r.dir + "/settings.yml": settings})
	w.Must(free.Close())
	r.Process = w.Launch(w.Program(rig.Need(w.T, "docker-registry"), "serve", r.dir+"/settings.yml"))
	r.AwaitOutput("listening on")
	return r
}

// push returns the image's reference and its digest.
func (r *registry) push(name string, image rig.Image) (reference, digest string) {
	r.w.T.Helper()
	digest, err := image.Push(r.url, name, "latest")
	r.w.Must(err)
	return r.host + "/" + name, digest
}

func (r *registry) stored(digest string) string {
	return fmt.Sprintf("%s/docker/registry/v2/blobs/sha256/%s/%s/data", r.dir, digest[7:9], digest[7:])
}

func (r *registry) stop() {
	r.w.Must(r.Cmd.Process.Kill())
	r.Wait()
}

// busybox is an image with a shell, under a layer for each list of entries.
func busybox(w *rig.World, layers ...[]string) rig.Image {
	w.T.Helper()
	program := rig.Need(w.T, "busybox")
	entries := []string{"usr/bin/busybox=" + w.Read(program), "bin->usr/bin", "tmp/", "root/", "etc/passwd=root:x:0:0::/root:/bin/sh\n", "etc/group=root:x:0:\n"}
	for name := range strings.FieldsSeq(onHost(w, program+" --list | grep -vx busybox")) {
		entries = append(entries, "usr/bin/"+name+"->busybox")
	}
	image := rig.Image{Layers: [][]byte{rig.Layer(entries...)}}
	for _, entries := range layers {
		image.Layers = append(image.Layers, rig.Layer(entries...))
	}
	return image
}

func inImage(w *rig.World, run, image, script string) rig.Result {
	w.T.Helper()
	return w.Run("up", "--name", run, "--image", image, "--", "sh", "-ec", script)
}

func requestsFor(w *rig.World, part string) (count int) {
	for _, request := range w.Log("request") {
		if strings.Contains(request.Path, part) && request.Verdict == "allowed" {
			count++
		}
	}
	return count
}

func TestAPulledImageIsPinnedRecordedAndShared(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	r := startRegistry(w, "")
	first := busybox(w, []string{"version=one"})
	first.Env = []string{"FROM_IMAGE=yes"}
	name, digest := r.push("app", first)
	w.Approve(fmt.Sprintf("image = %q", name))
	screen := w.OnTerminal(w.Command("up", "--", "sh", "-c", `echo "got $(cat /version) $FROM_IMAGE $(whoami)"; echo kept >/installed`))
	screen.Wait().Exits(0).Says("pulling", "] 100%", "got one yes agent")
	w.Run("log").Says(digest)
	w.Equal("blobs fetched", requestsFor(w, "/blobs/"), 3)

	r.push("app", busybox(w, []string{"version=two"}))
	w.Shell("cat /version /installed").Prints("onekept\n")
	w.Run("fork", w.Snapshots()[len(w.Snapshots())-1].ID, "--name", "copy").Exits(0)
	w.Shell("cat /version /installed").Prints("onekept\n")
	w.Must(os.RemoveAll(filepath.Join(w.Home, ".cache/sbx/images")))
	w.Shell("cat /version /installed").Prints("onekept\n").Says("pulling")
	w.Write(rig.Files{"sbx.toml": "image = 'host'"})
	w.Shell("cat /version").Prints("one").Says("not approved")
	inImage(w, "same", name+"@"+digest, "cat /version /installed").Prints("onekept\n")
	inImage(w, "moved", name, "cat /version; test ! -e /installed").Exits(0).Prints("two").Says("does not carry over")
	w.Equal("blobs fetched for one new layer", requestsFor(w, "/blobs/"), 2)

	r.stop()
	w.Project = filepath.Join(w.Home, "other")
	w.Write(rig.Files{"file": ""})
	inImage(w, "down", name, "cat /version").Prints("two").Says("as it was last pulled").Omits("pulling")
	w.Run("up", "--image", "host", "--", "test", "-e", "/version").Exits(1)

	layers := func() int { return len(strings.Fields(onHost(w, "ls ~/.cache/sbx/images/*/layers"))) }
	w.Run("gc").Exits(0)
	w.Equal("layers that the other project's runs use", layers(), 3)
	w.Project = filepath.Join(w.Home, "project")
	w.Run("rm", "--force", "moved").Exits(0)
	w.Run("gc").Exits(0).Says("layers removed: 1")
	w.Equal("layers after the only run of one is gone", layers(), 2)
	w.Run("up", "--name", "same", "--", "cat", "/version").Prints("one")
}

func TestAPullRefusesWhatIsNotAsNamed(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	r := startRegistry(w, "")
	image := busybox(w, []string{"version=good"})
	name, digest := r.push("app", image)
	tamper := func(digest, from, to string) {
		w.Write(rig.Files{r.stored(digest): strings.Replace(w.Read(r.stored(digest)), from, to, 1)})
	}
	tamper(rig.Digest(image.Layers[1]), "good", "evil")
	inImage(w, "a", name, "cat /version").Exits(125).Says("layer 2", "does not match its digest").Omits("evil")
	w.Equal("requests on the record of the failed start", requestsFor(w, "/manifests/"), 1)
	tamper(digest, `"layers"`, ` "layers"`)
	inImage(w, "a", name+"@"+digest, "true").Exits(125).Says("does not match its digest")

	image.Arch = "s390x"
	other, _ := r.push("other", image)
	inImage(w, "a", other, "true").Exits(125).Says("linux/s390x")
	inImage(w, "a", r.host+"/absent", "true").Exits(125).Says("404", "Check the name")
	inImage(w, "a", "Debian 12", "true").Exits(125).Says("not the name of an image")
	w.Configure("packages = ['git']")
	w.Shell("true").Exits(125).Says("packages needs an image")
	w.Configure(fmt.Sprintf("[network]\ndeny = [%q]", r.host))
	inImage(w, "a", other, "true").Exits(125).Says("403")
}

func TestAnIndexGivesTheImageForThisMachineInZstd(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	r := startRegistry(w, "")
	var listed []string
	for _, arch := range []string{"s390x", runtime.GOARCH} {
		image := busybox(w, []string{"arch=" + arch})
		image.Arch, image.Zstd = arch, true
		_, digest := r.push("many", image)
		listed = append(listed, fmt.Sprintf(`{"mediaType": "application/vnd.oci.image.manifest.v1+json", "digest": %q, "size": %d, "platform": {"os": "linux", "architecture": %q}}`,
			digest, len(w.Read(r.stored(digest))), arch))
	}
	const kind = "application/vnd.oci.image.index.v1+json"
	index := fmt.Sprintf(`{"schemaVersion": 2, "mediaType": %q, "manifests": [%s]}`, kind, strings.Join(listed, ","))
	w.Launch(w.Program("curl", "-fsS", "-XPUT", "-HContent-Type: "+kind, "-d", index, r.url+"/v2/many/manifests/all")).Wait().Exits(0)
	inImage(w, "a", r.host+"/many:all", "cat /arch").Prints(runtime.GOARCH)
	w.Run("log").Says(rig.Digest([]byte(index)))
	w.Run("undo").Exits(1).Says("no change left") // what sbx itself puts in the image is no step's work
	inImage(w, "b", r.host+"/many:all", "true").Exits(0)
	w.Equal("requests for a tag that has not moved", requestsFor(w, "/v2/"), 1)
}

func TestLayersAreAppliedRightlyOrRefused(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Files{"../outside/secret": "the person's"})
	outside := filepath.Join(w.Home, "outside")
	r := startRegistry(w, "")
	name, _ := r.push("layers", busybox(w,
		[]string{"t/gone=1", "t/emptied/old=1", "t/remade/old=1", "t/folder/old=1", "t/file=1", "t/linked=first", "t/twin=>t/linked", "t/out->" + outside, "t/up->../../../../..", "t/away->/elsewhere"},
		[]string{
			"t/.wh.gone=", "t/.wh.never=", "t/emptied/.wh.old=", "t/emptied/new=2", "t/emptied/.wh..wh..opq=", "t/.wh.remade=", "t/remade/new=2",
			"t/folder=2", "t/file/", "t/file/new=2", "t/third=>t/linked", "t/out/secret=inside", "t/out/.wh.secret=", "t/up/climbed=2", "/t/absolute=2",
			"bin/added=2", "t/away/secret=inside", "t/swap/", "t/swap/secret/", "t/swap->" + outside,
		}))
	inImage(w, "a", name, `cd /t; find . | sort | xargs; cat third away/secret /climbed /usr/bin/added; test linked -ef twin -a -L /bin`).Exits(0).Prints(
		". ./absolute ./away ./emptied ./emptied/new ./file ./file/new ./folder ./linked ./out ./remade ./remade/new ./swap ./third ./twin ./up\nfirstinside22")
	for i, hostile := range [][]string{
		{"../../../../../outside/planted=x"}, {"a/../../planted=x"}, {"stolen=>../../../../../../outside/secret"}, {"stolen=>" + outside + "/secret"},
		{"out->" + outside, "stolen=>out/secret"}, {"loop->loop", "loop/x=1"}, {"a/.wh..="}, {"a/.wh...="}, {"file=1", "file/x=1"},
	} {
		name, _ := r.push(fmt.Sprint("hostile", i), busybox(w, hostile))
		inImage(w, "b", name, "cat /stolen").Exits(125).Says("layer 2").Omits("the person's")
	}
	w.Equal("outside", onHost(w, "cd ../outside; stat -c '%n %a %h' *; cat secret"), "secret 644 1\nthe person's")
}

func TestAPrivateImageUsesThePersonsDockerLogin(t *testing.T) {
	t.Parallel()
	const password = "made-up-registry-password"
	w := rig.New(t, nil)
	r := startRegistry(w, password)
	name, _ := r.push("private", busybox(w))
	inImage(w, "a", name, "true").Exits(125).Says("401", "docker login")
	login := base64.StdEncoding.EncodeToString([]byte("person:" + password))
	w.Write(rig.Files{"../.docker/config.json": fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, r.host, login)})
	inImage(w, "a", name, "env").Exits(0).Omits(password, login)

	name, _ = r.push("helped", busybox(w))
	w.Write(rig.Files{
		"../.docker/config.json":        `{"credsStore": "test"}`,
		"../bin/docker-credential-test": fmt.Sprintf("#!/bin/sh\necho '{\"Username\": \"person\", \"Secret\": %q}'", password),
	})
	putOnPath(w, "bin")
	inImage(w, "b", name, "true").Exits(0)
	w.Lacks(onHost(w, "cat ../.local/state/sbx/projects/*/runs/*/*.json*"), password, login)
}

func TestG4AnImageIsPulledThroughACompanyProxy(t *testing.T) {
	t.Parallel()
	const password = "made-up-company-password"
	w := rig.New(t, nil)
	r := startRegistry(w, "")
	image := busybox(w, []string{"version=one"})
	r.push("team/app", image)
	r.push("team/other", image)
	certificate, ca := w.SelfSigned("registry.test", "login.test", "storage.test")
	behind := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: r.host})
	bystander := w.Witness("127.0.0.1:0", nil, nil)
	var broken atomic.Bool
	hosted := w.Witness("127.0.0.1:0", certificate, func(reply http.ResponseWriter, request *http.Request) {
		user, given, _ := request.BasicAuth()
		switch authorization := request.Header.Get("Authorization"); {
		case request.Host == "login.test" && user+given == "personsecret" && request.FormValue("scope") != "":
			fmt.Fprint(reply, `{"token": "granted"}`)
		case request.Host == "login.test" && request.PostFormValue("refresh_token") == "renewing":
			fmt.Fprint(reply, `{"access_token": "granted"}`)
		case request.Host == "storage.test" && strings.HasSuffix(request.URL.Path, rig.Digest(image.Layers[0])) && !broken.Swap(true):
			reply.Header().Set("Content-Length", fmt.Sprint(len(image.Layers[0])))
			_, _ = reply.Write(image.Layers[0][:len(image.Layers[0])/2]) // and the connection ends
		case request.Host == "storage.test" && authorization == "":
			behind.ServeHTTP(reply, request)
		case request.Host != "registry.test" || authorization != "Bearer granted":
			reply.Header().Set("WWW-Authenticate", `Bearer realm="https://login.test/token",service="registry.test"`)
			reply.WriteHeader(http.StatusUnauthorized)
		case strings.Contains(request.URL.Path, "/inward/"):
			http.Redirect(reply, request, "http://127.0.0.1:"+bystander.Port+"/", http.StatusTemporaryRedirect)
		case strings.Contains(request.URL.Path, "/blobs/"):
			http.Redirect(reply, request, "https://storage.test"+request.URL.Path, http.StatusTemporaryRedirect)
		default:
			behind.ServeHTTP(reply, request)
		}
	})
	company := w.Witness("127.0.0.1:0", nil, func(reply http.ResponseWriter, request *http.Request) {
		if request.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("person:"+password)) {
			reply.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		joinToLoopback(reply, hosted.Port)
	})
	w.Env = append(w.Env, "HTTPS_PROXY=http://person:"+password+"@127.0.0.1:"+company.Port)
	w.Write(rig.Files{"../.docker/config.json": `{"auths": {"registry.test": {"auth": "cGVyc29uOnNlY3JldA=="}}}`})
	inImage(w, "a", "registry.test/team/app", "true").Exits(125).Says("unknown authority")
	w.Configure(fmt.Sprintf("[network]\nca = %q\n", ca))
	inImage(w, "a", "registry.test/team/app", "cat /version; env; ! wget http://registry.test:443/; ! wget http://storage.test/").Exits(0).Omits(password).
		Says("one", "refused GET registry.test (rule: default)", "refused GET storage.test:80 (rule: default)") // they were sbx's to reach
	w.Holds(fmt.Sprint(company.Told("")), "CONNECT registry.test:443", "CONNECT login.test:443", "CONNECT storage.test:443")
	w.Run("log").Says("storage.test").Omits(password)
	w.Run("audit").Exits(0)
	inImage(w, "b", "registry.test/inward/app", "true").Exits(125).Says("403")
	w.Equal("what a registry's redirect reached on this machine", len(bystander.Seen()), 0)
	w.Write(rig.Files{"../.docker/config.json": `{"auths": {"registry.test": {"identitytoken": "expired"}}}`})
	inImage(w, "c", "registry.test/team/other", "true").Exits(125).Says("login.test answered 401", "docker login")
	w.Write(rig.Files{"../.docker/config.json": `{"auths": {"registry.test": {"identitytoken": "renewing"}}}`})
	inImage(w, "c", "registry.test/team/other", "true").Exits(0)
}

func TestOfflineAnImageComesFromTheLocalMirror(t *testing.T) {
	rig.WithNameServer(t, func(names *rig.NameServer) {
		w := rig.New(t, nil)
		r := startRegistry(w, "")
		r.push("library/base", busybox(w, []string{"version=hub"}))
		r.push("registry.test/team/app", busybox(w, []string{"version=other"}))
		w.Configure("mode = 'offline'")
		inImage(w, "a", "registry.test/team/app", "true").Exits(125).Says("offline", "[service.registry]")
		w.Configure(fmt.Sprintf("mode = 'offline'\n[service.registry]\nlocal = %q", r.url))
		inImage(w, "a", "base", "cat /version").Prints("hub")
		inImage(w, "b", "registry.test/team/app", "cat /version").Prints("other")
		w.Equal("names looked up", names.Asked(), "[]")
	})
}

// podman returns how to run Podman as a user who has no subordinate ids.
func podman(w *rig.World) string {
	w.T.Helper()
	rig.Need(w.T, "runc")
	run, err := os.MkdirTemp("/tmp", "") // it takes only a short path
	w.Must(err)
	program := fmt.Sprintf("%s --runtime runc --storage-driver vfs --storage-opt vfs.ignore_chown_errors=true --cgroup-manager cgroupfs --events-backend none --runroot %s ",
		rig.Need(w.T, "podman"), run)
	w.T.Cleanup(func() {
		onHost(w, program+"system migrate") // which ends the process that keeps its user namespace
		w.Must(os.RemoveAll(run))
	})
	return program
}

func TestImagesComeFromLayoutsAndSavedArchives(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	r := startRegistry(w, "")
	one, _ := r.push("one", busybox(w, []string{"version=one"}))
	two, _ := r.push("two", busybox(w, []string{"version=two"}))
	onHost(w, fmt.Sprintf(`cd ..; p() { %s"$@"; }; p pull -q --tls-verify=false %s %s
		p save -q --format oci-dir -o layout %[2]s; p save -q --format oci-archive -o oci.tar %[2]s
		p save -q %[2]s | gzip -1 >saved.tgz; p save -q -m -o both.tar %[2]s %[3]s
		head -c 100000 both.tar >cut.tar`, podman(w), one, two))
	r.stop()
	for i, source := range []string{"../layout", "oci:../layout", "../oci.tar", "../saved.tgz", "docker-archive:../both.tar:one:latest"} {
		inImage(w, fmt.Sprint("run", i), source, "cat /version").Prints("one")
	}
	inImage(w, "a", "../both.tar", "true").Exits(125).Says("name one", two)
	inImage(w, "a", "../cut.tar", "true").Exits(125).Says("docker save")
	inImage(w, "a", "../absent.tar", "true").Exits(125).Says("does not exist")
	w.Write(rig.Files{"../both.tar": strings.Replace(w.Read("../both.tar"), "two\x00\x00\x00\x00", "bad\x00\x00\x00\x00", 1)})
	inImage(w, "a", "../both.tar:two:latest", "true").Exits(125).Says("does not match its digest")
}

func TestAnImageWithMuslAndNoShellRunsACommand(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"../hello.c": `#include <pwd.h>
		#include <stdio.h>
		#include <unistd.h>
		int main() { puts(getpwuid(getuid())->pw_name); return !fopen("made", "w") || !fopen("/etc/ssl/certs/ca-certificates.crt", "r"); }`})
	loader := strings.TrimSpace(onHost(w, rig.Need(t, "musl-gcc")+" -o ../hello ../hello.c; ls /lib/ld-musl-*.so.1"))
	name, _ := startRegistry(w, "").push("musl", rig.Image{Layers: [][]byte{rig.Layer(loader+"="+w.Read(loader), "bin/hello="+w.Read("../hello"))}})
	w.Run("up", "--image", name, "--", "hello").Exits(0).Prints("agent\n")
	w.Run("diff").Says("made")
	w.Shell("true").Exits(127)
}

func TestWhatSbxAddsOutlastsALayerThatHidesAllBelowIt(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	below := []string{"usr/local/bin/old=", "etc/old="}
	name, _ := startRegistry(w, "").push("app", busybox(w, below, []string{"usr/local/bin/.wh..wh..opq=", "etc/.wh..wh..opq="}))
	inImage(w, "one", name, "command -v sbx sudo >/dev/null || echo lost; grep -rh Sandbox /etc/apt; sudo id -u").Prints("APT::Sandbox::User \"root\";\n0\n")
}
