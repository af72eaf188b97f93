package e2e

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"path"
	"strings"
	"testing"

	"sbx/e2e/rig"
)

// newRegistry serves, under every name, the folder in which script has made its files.
func newRegistry(w *rig.World, files rig.Files, script string, names ...string) *outside {
	o := newOutside(w, names...)
	for name, content := range files {
		w.Write(rig.Files{path.Join(w.Root, "site", name): content})
	}
	onHost(w, "set -e; mkdir -p ../../site; cd ../../site\n"+script)
	o.Handle("/", http.FileServer(http.Dir(w.Root+"/site")))
	return o
}

// requireAllRecorded requires the record to have as many allowed requests as arrived, with none refused.
func requireAllRecorded(w *rig.World, o *outside) {
	w.T.Helper()
	verdicts := verdictsOf(w)
	w.Lacks(verdicts, "refused")
	w.Equal("requests that arrived, against "+verdicts, len(o.requests()), strings.Count(verdicts, "allowed"))
}

// requireFetches runs script with the proxy variables and without. It must leave nothing cached.
func requireFetches(w *rig.World, o *outside, script, want string) {
	w.T.Helper()
	for _, start := range []string{"", withoutProxy} {
		before := len(o.requests())
		w.Shell("set -e\n" + start + script).Exits(0).Says(want)
		w.Equal("it fetched", len(o.requests()) > before, true)
	}
	requireAllRecorded(w, o)
}

func TestF2CurlGitAndStrictPythonVerifyAnInspectedHost(t *testing.T) {
	if !rig.Alone(t, "") {
		return
	}
	w := rig.New(t, nil)
	rig.Need(t, "python3.13")
	o := newRegistry(w, rig.Files{"repo/file": "from git\n"},
		"cd repo; git init -q; git add .; git -c user.name=P -c user.email=p@a.test commit -qm Start; git update-server-info", "a.test")
	w.Configure(o.network("a.test"))
	requireFetches(w, o, `curl -sS https://a.test/hello; git clone -q https://a.test/repo/.git /tmp/repo; cat /tmp/repo/file
		python3.13 -c 'import ssl, urllib.request
assert ssl.create_default_context().verify_flags & ssl.VERIFY_X509_STRICT
print(urllib.request.urlopen("https://a.test/hello").read())'`, "hello\nfrom git\nb'hello\\n'\n")

	w.Shell("grep -rl 'PRIVATE KE[Y]' /etc/ssl /etc/apt /etc/sbx ~ /proc/self/environ; grep -c BEGIN $SSL_CERT_FILE").Prints("1\n")
	w.Equal("keys among the person's files", onHost(w, "grep -rl 'PRIVATE KEY' ~ || true"), "")
}

func TestF2GoFetchesAModule(t *testing.T) {
	if !rig.Alone(t, "") {
		return
	}
	rig.Need(t, "go")
	w := rig.New(t, nil)
	const module = "module a.test/m\n"
	o := newRegistry(w, rig.Files{"a.test/m@v1.0.0/go.mod": module, "a.test/m/@v/v1.0.0.mod": module, "a.test/m/@v/v1.0.0.info": `{"Version": "v1.0.0"}`},
		`python3 -c 'import zipfile; zipfile.ZipFile("a.test/m/@v/v1.0.0.zip", "w").write("a.test/m@v1.0.0/go.mod")'`, "modules.test")
	w.Env = append(w.Env, "GOPROXY=https://modules.test", "GOSUMDB=off")
	w.Configure(o.network("preset:go"))
	requireFetches(w, o, "export GOMODCACHE=/tmp/m; go mod download a.test/m@v1.0.0; cat /tmp/m/a.test/m@v1.0.0/go.mod", module)
}

func TestF1NodeFetchAndNpmWork(t *testing.T) {
	if !rig.Alone(t, "") {
		return
	}
	rig.Need(t, "npm")
	w := rig.New(t, nil)
	o := newRegistry(w, rig.Files{
		"package/package.json": `{"name": "lib", "version": "1.0.0"}`, "package/index.js": "console.log('from npm')",
		"lib": `{"name": "lib", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {"name": "lib", "version": "1.0.0", "dist": {"tarball": "https://packages.test/lib.tgz"}}}}`,
	}, "tar czf lib.tgz package", "packages.test", "a.test")
	w.Env = append(w.Env, "npm_config_registry=https://packages.test/")
	w.Configure(o.network("preset:npm", "a.test"))
	requireFetches(w, o, `cd /tmp; npm install --silent --no-audit --no-update-notifier --cache /tmp/cache lib
		node -e 'require("lib"); for (const s of ["http", "https"]) fetch(s + "://a.test/hello").then(r => r.text()).then(t => process.stdout.write(t))'`,
		"from npm\nhello\nhello\n")
	w.Shell(withoutProxy+`node -e 'fetch("https://b.test/")'`).Exits(1).Says("ENOTFOUND", "sbx allow", "b.test")
}

func TestPipInstallsAWheel(t *testing.T) {
	if !rig.Alone(t, "") {
		return
	}
	w := rig.New(t, nil)
	rig.Need(t, "python3.13")
	o := newRegistry(w, rig.Files{
		"simple/lib/index.html": `<a href="https://files.pythonhosted.org/lib-1-py3-none-any.whl">lib</a>`, "lib.py": "print('from pip')",
		"lib-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: lib\nVersion: 1\n", "lib-1.dist-info/RECORD": "",
		"lib-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
	}, "python3 -m zipfile -c lib-1-py3-none-any.whl lib.py lib-1.dist-info", "pypi.org", "files.pythonhosted.org")
	w.Configure(o.network("preset:pip"))
	requireFetches(w, o, "python3.13 -m pip install -q --no-cache-dir --disable-pip-version-check --target /tmp/site lib; python3.13 /tmp/site/lib.py", "from pip\n")
}

func TestCargoFetchesACrate(t *testing.T) {
	if !rig.Alone(t, "") {
		return
	}
	rig.Need(t, "cargo")
	w := rig.New(t, rig.Files{"Cargo.toml": "[package]\nname = 'app'\nversion = '0.1.0'\n[dependencies]\nsome = '1'\n", "src/lib.rs": ""})
	o := newRegistry(w, rig.Files{
		"config.json":           `{"dl": "https://static.crates.io/{crate}.crate"}`,
		"some-1.0.0/Cargo.toml": "[package]\nname = 'some'\nversion = '1.0.0'\n", "some-1.0.0/src/lib.rs": "// from cargo\n",
	}, "tar czf some.crate some-1.0.0", "index.crates.io", "static.crates.io")
	w.Write(rig.Files{w.Root + "/site/so/me/some": fmt.Sprintf(`{"name": "some", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%x"}`,
		sha256.Sum256([]byte(w.Read(w.Root+"/site/some.crate"))))})
	w.Configure(o.network("preset:cargo"))
	requireFetches(w, o, "export CARGO_HOME=/tmp/cargo; cargo fetch; cat /tmp/cargo/registry/src/*/some-1.0.0/src/lib.rs", "// from cargo\n")
}

// Neither reads proxy variables, so once is enough.
func TestF1JavaAndMavenWork(t *testing.T) {
	if !rig.Alone(t, "") {
		return
	}
	rig.Need(t, "javac")
	rig.Need(t, "mvn")
	const parent = "<groupId>test</groupId><artifactId>parent</artifactId><version>1</version>"
	pom := func(content string) string {
		return "<project><modelVersion>4.0.0</modelVersion>" + content + "<packaging>pom</packaging></project>"
	}
	w := rig.New(t, rig.Files{
		"pom.xml": pom("<parent>" + parent + "</parent><artifactId>app</artifactId>"),
		"Fetch.java": `class Fetch { public static void main(String[] urls) throws Exception {
			for (String url : urls) java.net.URI.create(url).toURL().openStream().transferTo(System.out); } }`,
	})
	o := newRegistry(w, rig.Files{"maven2/test/parent/1/parent-1.pom": pom(parent)},
		"cd maven2/test/parent/1; sha1sum parent-1.pom >parent-1.pom.sha1", "repo.maven.apache.org", "a.test")
	w.Configure(o.network("preset:maven", "a.test"))
	w.Shell("mvn -B validate").Exits(0).Says("Downloaded from central", "BUILD SUCCESS")
	requireAllRecorded(w, o)
	w.Shell("java Fetch.java http://a.test/hello https://a.test/hello https://b.test/").Exits(1).Prints("hello\nhello\n").Says("UnknownHostException", "sbx allow")
}

func TestAptUpdatesAndDownloads(t *testing.T) {
	if !rig.Alone(t, `mkdir apt; printf 'deb [trusted=yes] %s %s\n' http://archive.test one/ https://archive.test two/ >apt/sources.list; mount --bind apt /etc/apt`) {
		return
	}
	rig.Need(t, "apt-get")
	w := rig.New(t, nil)
	o := newRegistry(w, nil, `for name in one two; do
		mkdir $name; cd $name; echo from apt $name >p.deb
		printf 'Package: %s\nVersion: 1\nArchitecture: all\nFilename: %s/p.deb\nSize: %d\nSHA256: %.64s\n' $name $name $(wc -c <p.deb) "$(sha256sum p.deb)" >Packages
		printf 'Suite: %s\nDate: %s\nSHA256:\n %.64s %d Packages\n' $name/ "$(date -uR)" "$(sha256sum Packages)" $(wc -c <Packages) >Release; cd ..
	done`, "archive.test")
	w.Configure(o.network("preset:apt"))
	requireFetches(w, o, "cd /tmp; { apt-get -q update; apt-get -q download one two; } 2>warnings; cat warnings *.deb; test ! -s warnings", "from apt one\nfrom apt two\n")
}

func TestNpmFindsAScopesRegistryThroughAShell(t *testing.T) {
	if !rig.Alone(t, "") {
		return
	}
	rig.Need(t, "npm")
	w := rig.New(t, nil)
	o := newRegistry(w, rig.Files{
		"package/package.json": `{"name": "@acme/lib", "version": "1.0.0"}`, "package/index.js": "console.log('from the scope')",
		"own/@acme/lib": `{"name": "@acme/lib", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {"name": "@acme/lib", "version": "1.0.0", "dist": {"tarball": "https://acme.test/own/lib.tgz"}}}}`,
	}, "tar czf own/lib.tgz package", "packages.test", "acme.test")
	w.Write(rig.Files{"../.npmrc": "@acme:registry=https://acme.test/own/\n"})
	w.Env = append(w.Env, "npm_config_registry=https://packages.test/")
	w.Configure(o.network("preset:npm"))
	// The second start has npm's kept answer.
	requireFetches(w, o, `cd /tmp; sh -c 'npm install --no-audit --cache /tmp/cache @acme/lib'; node -e 'require("@acme/lib")'`, "from the scope\n")
}
