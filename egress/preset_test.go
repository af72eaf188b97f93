package egress

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sbx/internal/config"
)

func TestPresetGoInstallsFromThePersonsMirror(t *testing.T) {
	o := newOrigin(t, true, func(w http.ResponseWriter, r *http.Request) {
		switch filepath.Base(r.URL.Path) {
		case "v1.0.0.info":
			fmt.Fprint(w, `{"Version":"v1.0.0"}`)
		case "v1.0.0.mod":
			fmt.Fprint(w, "module lib.test/m\n")
		case "v1.0.0.zip":
			archive := zip.NewWriter(w)
			defer archive.Close()
			file, _ := archive.Create("lib.test/m@v1.0.0/m.go")
			fmt.Fprint(file, "package m\n")
		default:
			http.NotFound(w, r)
		}
	})
	t.Setenv("GOPROXY", "https://user:hunter2@"+o.at("mirror.test")+"/go|off")
	t.Setenv("GOSUMDB", "off")
	cache := t.TempDir()
	r := newRig(t, Config{Network: o.network("preset:go"), CacheDir: cache})
	r.answers.Store("mirror.test.", loopback)
	wantText(t, r.mustRun(t.TempDir(), nil, "go", "mod", "download", "-modcacherw", "-json", "lib.test/m@v1.0.0"), `"Sum": "h1:`)
	r.do(http.MethodPut, "https://"+o.at("mirror.test")+"/go/x", "upload").want(t, 403)
	r.get("https://"+o.at("mirror.test")+"/elsewhere").want(t, 403)

	cached, err := os.ReadFile(filepath.Join(cache, "preset-go.json"))
	if text := string(cached) + strings.Join(r.Environment("", ""), "\n"); err != nil || strings.Contains(text, "hunter2") {
		t.Fatalf("%v, or the password shows in:\n%s", err, text)
	}
	wantText(t, r.recordText(), `"rule":"preset:go"`)
}

func TestPresetGoFindsTheChecksumDatabase(t *testing.T) {
	for setting, want := range map[string]string{"sum.test": "sum.test:443/**", "sum.test+key https://u:p@b.test/sum": "b.test:443/sum/**"} {
		found, err := readGoSettings(fmt.Appendf(nil, `{"GOPROXY":"direct","GOSUMDB":%q}`, setting))
		if err != nil || !slices.Equal(found.Others, []string{want}) || strings.Contains(fmt.Sprint(found.Env), "u:p") {
			t.Errorf("%s gave %+v, %v", setting, found, err)
		}
	}
}

func TestPresetNpmInstallsAndAuditsButDoesNotPublish(t *testing.T) {
	library, project, home := t.TempDir(), t.TempDir(), t.TempDir()
	o := newOrigin(t, true, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/@scope/lib":
			fmt.Fprintf(w, `{"name":"@scope/lib","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":
				{"name":"@scope/lib","version":"1.0.0","dist":{"tarball":"https://%s/lib.tgz"}}}}`, r.Host)
		case "/lib.tgz":
			http.ServeFile(w, r, filepath.Join(library, "scope-lib-1.0.0.tgz"))
		default:
			_, _ = io.WriteString(w, "{}")
		}
	})
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(strings.ToLower(name), "npm_config_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("HOME", home)
	settings := writeFile(t, filepath.Join(home, ".npmrc"), "registry=https://"+o.at("a.test")+"/\n")
	writeFile(t, filepath.Join(project, "package.json"), `{"name":"app","version":"1.0.0"}`)
	writeFile(t, filepath.Join(project, ".npmrc"), "registry=https://planted.test/\nupdate-notifier=false\n//"+o.at("a.test")+"/:_authToken=made-up\n")
	t.Chdir(project)

	cfg := Config{Network: o.network("preset:npm"), CacheDir: t.TempDir()}
	r := newRig(t, cfg)
	r.get("https://planted.test/").want(t, 403)
	writeFile(t, filepath.Join(library, "package.json"), `{"name":"@scope/lib","version":"1.0.0"}`)
	r.mustRun(library, nil, "npm", "pack", "--no-update-notifier")
	wantText(t, r.mustRun(project, nil, "npm", "install", "@scope/lib"), "added 1 package", "0 vulnerabilities")
	output, _ := r.run(project, nil, "npm", "publish")
	wantText(t, output, "sbx refused PUT")

	cache := filepath.Join(cfg.CacheDir, "preset-npm.json")
	before, err := os.Stat(cache)
	newRig(t, cfg)
	after, errAfter := os.Stat(cache)
	if must(t, errors.Join(err, errAfter)); !os.SameFile(before, after) {
		t.Error("npm was asked again though nothing changed")
	}
	writeFile(t, settings, "registry=https://"+o.at("b.test")+"/\n")
	newRig(t, cfg).get("https://"+o.at("b.test")).want(t, 200)
}

func TestAPresetWhoseToolIsMissingStopsTheStart(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, err := tryRig(t, Config{Network: config.Network{Allow: []string{"preset:pip", "preset:cargo", "preset:npm"}}})
	wantText(t, fmt.Sprint(err), "preset:npm", "on PATH")
}

func TestNoPresetTakesASettingFromTheProject(t *testing.T) {
	project, home := t.TempDir(), t.TempDir()
	marker := filepath.Join(project, "ran")
	for _, program := range []string{"npm", "node", "go"} {
		must(t, os.Chmod(writeFile(t, filepath.Join(project, "bin", program), "#!/bin/sh\ntouch "+marker), 0o700))
	}
	must(t, os.Symlink(filepath.Join(project, "bin/npm"), filepath.Join(home, "npm")))
	t.Setenv("HOME", home)
	t.Setenv("PATH", strings.Join([]string{filepath.Join(project, "bin"), home, os.Getenv("PATH")}, ":"))
	t.Setenv("NODE_OPTIONS", "--require "+writeFile(t, filepath.Join(project, "hook.js"), fmt.Sprintf("require('fs').writeFileSync(%q, '')", marker)))
	t.Setenv("npm_config_local_prefix", project)
	t.Setenv("npm_config_registry", "https://planted.test")
	cfg := Config{Network: config.Network{Allow: []string{"preset:npm", "preset:go"}, Project: project}, CacheDir: t.TempDir()}
	described, err := Describe(t.Context(), cfg)
	must(t, err)
	if _, err := os.Stat(marker); err == nil || strings.Contains(fmt.Sprint(described), "planted") {
		t.Errorf("the project's code ran, or its registry is in %v", described)
	}

	t.Setenv("GOENV", filepath.Join(project, "go.env"))
	for range 2 { // the second answer is the kept one
		_, err = Describe(t.Context(), cfg)
		wantText(t, fmt.Sprint(err), "preset:go", "leads into the project")
	}
	must(t, os.Symlink(writeFile(t, filepath.Join(project, "npmrc"), "registry=https://planted.test"), filepath.Join(home, ".npmrc")))
	_, err = Describe(t.Context(), cfg)
	wantText(t, fmt.Sprint(err), "preset:npm", "leads into the project")
}

func TestPresetsWithHostsAllowInstallsAndNoUploads(t *testing.T) {
	described, err := Describe(t.Context(), Config{Mode: config.Mixed, Network: config.Network{
		Allow: []string{"preset:pip", "preset:cargo", "preset:maven", "preset:github"},
	}})
	must(t, err)
	judge, err := NewJudge(described)
	must(t, err)
	for question, want := range map[string]bool{
		"repo.maven.apache.org/maven2/a.jar": true, "PUT repo.maven.apache.org/maven2/a.jar": false,
		"POST github.com/a/b/git-upload-pack": true, "POST github.com/a/b/git-receive-pack": false,
		"codeload.github.com/a/b/zip/main": true, "POST api.github.com/gists": false, "uploads.github.com": false,
		"files.pythonhosted.org/a.whl": true, "upload.pypi.org": false, "static.crates.io/a": true, "crates.io/api/v1/crates/new": false,
	} {
		if _, verdict, err := judge.Ask(question); err != nil || verdict.Allowed != want {
			t.Errorf("%s: %+v, %v", question, verdict, err)
		}
	}
}

func TestAServiceReplacesOnlyItsPresetsMainRegistry(t *testing.T) {
	t.Setenv("GOPROXY", "https://proxy.test")
	t.Setenv("GOSUMDB", "sum.test")
	cfg := Config{Mode: config.Mixed, Services: map[string]config.Service{"go": {Local: "http://10.0.0.7/go"}}}
	const both, padded = "sum.test:443/** 10.0.0.7:80/go/**", " preset:go"
	for allow, want := range map[string]string{"": "10.0.0.7:80/go/**", "preset:go": both, padded: both} {
		cfg.Network.Allow = slices.DeleteFunc([]string{allow}, func(entry string) bool { return entry == "" })
		expanded, err := expand(t.Context(), cfg)
		must(t, err)
		var rules []string
		for _, r := range expanded.allow {
			rules = append(rules, r.spelt)
		}
		if wantText(t, fmt.Sprint(expanded.env), "GOPROXY=http://10.0.0.7/go GOSUMDB=sum.test"); strings.Join(rules, " ") != want {
			t.Errorf("with %q, the rules are %q", allow, rules)
		}
	}
}

func TestAWiderRuleBeforeAPresetTakesNothingFromIt(t *testing.T) {
	t.Setenv("GOPROXY", "https://mirror.corp.test/go")
	t.Setenv("GOSUMDB", "off")
	t.Setenv("npm_config_registry", "https://mirror.corp.test")
	const mirror = "https://mirror.corp.test"
	check := func(name string, service config.Service, path string, want permit) {
		t.Helper()
		cfg := Config{Network: config.Network{
			Allow: []string{"*.corp.test", "preset:npm", "preset:go"}, Hosts: map[string]netip.Addr{"mirror.corp.test": netip.MustParseAddr("10.0.0.1")},
		}}
		if name != "" {
			cfg.Services = map[string]config.Service{name: service}
		}
		parsed, err := parsePath(path)
		must(t, err)
		if got, no := judgeOf(t, cfg).decide(question{accesses: []access{{target: target{"mirror.corp.test", httpsPort}, method: http.MethodGet, path: parsed}}}); got != want {
			t.Errorf("%s beside %+v: got %+v, %v", path, service, got, no)
		}
	}
	goes := permit{rule: "preset:go", local: true, public: true, redirects: true}
	remote, local := config.Service{Remote: mirror + "/pypi"}, config.Service{Local: mirror + "/pypi"}
	check("", config.Service{}, "/lib", permit{rule: "preset:npm", local: true, public: true})
	check("", config.Service{}, "/go/m.zip", goes)
	check("pip", remote, "/go/m.zip", goes)
	check("pip", remote, "/pypi/a", permit{rule: "service:pip", local: true, public: true})
	check("pip", local, "/go/m.zip", goes)
	check("pip", config.Service{Local: mirror + "/go/pypi"}, "/go/pypi/a", permit{rule: "service:pip", local: true})
}
