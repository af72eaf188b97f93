package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"sbx/e2e/rig"
)

// serveInstalled starts an npm registry that has the packages in dirs, packed again from their installed copies.
func serveInstalled(t *testing.T, dirs ...string) (url string, downloads *atomic.Int32) {
	t.Helper()
	mux, downloads := http.NewServeMux(), new(atomic.Int32)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	for _, dir := range dirs {
		var manifest map[string]any
		text, err := os.ReadFile(filepath.Join(dir, "package.json"))
		if err != nil || json.Unmarshal(text, &manifest) != nil {
			t.Fatalf("%s is no package: %v", dir, err)
		}
		name, version, tarball := manifest["name"].(string), manifest["version"].(string), "/files/"+filepath.Base(dir)+".tgz"
		manifest["dist"] = map[string]string{"tarball": server.URL + tarball}
		mux.Handle("/"+strings.ReplaceAll(name, "/", "%2f"), http.HandlerFunc(rig.JSON(http.StatusOK, map[string]any{
			"name": name, "dist-tags": map[string]string{"latest": version}, "versions": map[string]any{version: manifest},
		})))
		mux.HandleFunc(tarball, func(w http.ResponseWriter, _ *http.Request) {
			downloads.Add(1)
			// The program in bin is a second name of the platform's, which its install script made.
			pack := exec.Command("tar", "-c", "--exclude=node_modules", "--exclude=*.exe", "-C", filepath.Dir(dir), filepath.Base(dir))
			pack.Stdout = w
			_ = pack.Run() // npm reports a broken archive
		})
	}
	return server.URL, downloads
}

func TestAnAgentThatIsNotFoundIsInstalledThroughTheProxyAndWorksInAnImage(t *testing.T) {
	t.Parallel()
	w, provider := withProvider(t, "claude")
	onPath := rig.Need(t, "claude")
	program, err := filepath.EvalSymlinks(onPath)
	w.Must(err)
	wrapper := filepath.Dir(filepath.Dir(program))
	platforms, _ := filepath.Glob(wrapper + "/node_modules/@anthropic-ai/*")
	registry, downloads := serveInstalled(t, append(platforms, wrapper)...)
	path := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool { return w.Exists(filepath.Join(dir, "claude")) })
	w.Env = append(w.Env, "PATH="+strings.Join(path, ":"), "npm_config_registry="+registry)
	up := []string{"up", "--agent", "claude", "--allow-remote", "--budget", "50", "a task"}

	w.Approve("[network]\ndeny = ['127.0.0.1:" + rig.Port(registry) + "']\n")
	w.Run(up...).Exits(1).Says("Install it yourself")
	w.Equal("downloads", downloads.Load(), 0)

	w.Approve("# nothing\n")
	provider.Script(rig.Move{Shell: "curl -sf --noproxy '' " + registry + "/files/claude-code.tgz -o /dev/null || echo closed >registry; " +
		"touch /opt/sbx-agent/planted || echo read-only >package"}, rig.Move{Text: "Looked."})
	w.Run(up...).Exits(0).Says("sbx installs @anthropic-ai/claude-code@")
	w.Equal("what the agent found", w.Read(inWorkspace(w, "registry"))+w.Read(inWorkspace(w, "package")), "closed\nread-only\n")
	if !slices.ContainsFunc(w.Log("request"), func(e rig.Entry) bool { return e.Rule == "preset:npm" && strings.HasSuffix(e.Path, ".tgz") }) {
		t.Fatalf("no download is in the record: %+v", w.Log("request"))
	}

	w.Project = filepath.Join(w.Home, "other")
	w.Write(rig.Files{"README": "Another project.\n"})
	image, _ := startRegistry(w, "").push("debian", rig.Image{Layers: [][]byte{debianRoot(w)}})
	provider.Script(rig.Move{Shell: "sudo touch /usr/by-agent"}, rig.Move{Text: "Done."})
	w.Run(append(up, "--image", image)...).Exits(0).Omits("sbx installs")
	w.Shell("test -e /usr/by-agent").Exits(0)
	w.Equal("downloads", downloads.Load(), len(platforms)+1)
}

func TestAnAgentInTheImageIsUsedAndOneThatIsNotComesFromItsPackageForTheImagesCLibrary(t *testing.T) {
	t.Parallel()
	rig.Need(t, "npm")
	w, _, base := withBase(t, rig.Files{"inside": "#!/bin/sh\ntouch by-image\n"})
	tool := filepath.Join(w.Root, "tool")
	w.Write(rig.Files{
		"Dockerfile":                 "FROM " + base + "\nCOPY inside /bin/inside\nCOPY inside /lib/ld-musl-any.so.1\n",
		tool + "/package.json":       `{"name":"tool","version":"1.0.0","optionalDependencies":{"tool-glibc":"1.0.0","tool-musl":"1.0.0"}}`,
		tool + "-glibc/package.json": `{"name":"tool-glibc","version":"1.0.0","libc":["glibc"]}`,
		tool + "-glibc/run":          "#!/lib/absent\n",
		tool + "-musl/package.json":  `{"name":"tool-musl","version":"1.0.0","libc":["musl"]}`,
		tool + "-musl/run":           "#!/bin/sh\ntouch by-package\n",
	})
	registry, downloads := serveInstalled(t, tool, tool+"-glibc", tool+"-musl")
	w.Env = append(w.Env, "npm_config_registry="+registry)
	w.Approve("image = 'Dockerfile'\n[network]\nallow = ['" + strings.Split(base, "/")[0] + "']\n")
	for i, c := range [][2]string{{"inside", "by-image"}, {"outside", "by-package"}} {
		w.Write(rig.Files{filepath.Join(w.Home, ".config/sbx/agents", c[0]+".toml"): "package = 'tool@1.0.0'\nexecutables = ['tool/node_modules/*/run']\nheadless = ['" + c[0] + "']\n[[backend]]\napi = 'chat'\n"})
		w.Run("up", "--agent", c[0], "--endpoint", rig.NewProvider(t).URL+"/v1", "--model", "m", "--check", "test -e "+c[1], "a task").Exits(0)
		w.Equal("it was downloaded", downloads.Load() > 0, i > 0)
	}
	w.Run("up", "--agent", "outside", "--image", base, "--endpoint", rig.NewProvider(t).URL+"/v1", "--model", "m", "a task").Exits(1).Says("needs what the image lacks")
}
