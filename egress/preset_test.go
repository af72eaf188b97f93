package egress

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"net/http"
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
