package images

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"sbx/internal/lazy"
	"sbx/internal/paths"
)

// Only these parts of an install are shown. Settings and credentials lie beside them,
// in etc, conf, var or a dot file.
var (
	installParts = []string{
		"bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share", "pyvenv.cfg",
		"boot", "jmods", "release", "Cellar", "opt", "x86_64-*", "aarch64-*",
	}
	// An install that has the file on the left also needs those on the right.
	furtherParts = map[string][]string{
		"go.env":  {"go.env", "VERSION", "api", "pkg", "src"},
		"release": {"conf"}, // a JDK
	}
	managerParts = []string{"shims", "bin", "lib", "libexec", "versions", "version", "installs", "plugins", "pyenv.d", "rbenv.d"}
)

const standardPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// showTools shows what PATH points to, and sets the variables that those tools need.
func (h *host) showTools() {
	var path []string
	for _, entry := range filepath.SplitList(h.Getenv("PATH") + ":" + standardPath) {
		if !filepath.IsAbs(entry) || slices.Contains(path, filepath.Clean(entry)) || h.isWindowsFolder(entry) {
			continue
		}
		if dir, info := h.resolve(entry); info != nil && info.IsDir() {
			h.showPrograms(dir)
			path = append(path, filepath.Clean(entry))
		}
	}
	h.Env = append(h.Env, "PATH="+strings.Join(path, ":"))
	h.showInterpreters()
	for _, name := range []string{"JAVA_HOME", "GOROOT", "VIRTUAL_ENV"} {
		if value := h.Getenv(name); filepath.IsAbs(value) {
			if bin, info := h.resolve(value + "/bin"); info != nil && h.visible(bin) {
				h.pass(name)
			}
		}
	}
}

var windowsDrive = lazy.Regexp(`^(/mnt)?/[a-z](/|$)`)

// isWindowsFolder finds what WSL adds to PATH. Every file there looks executable, and none can run inside.
func (h *host) isWindowsFolder(dir string) bool {
	return h.Getenv("WSL_DISTRO_NAME") != "" && windowsDrive().MatchString(dir)
}

func (h *host) pass(name string) {
	if value := h.Getenv(name); value != "" {
		h.Env = append(h.Env, name+"="+value)
	}
}

// showPrograms shows a folder on PATH. Of one that is no part of an install, only the
// programs are shown, since it may be any folder of the person's.
func (h *host) showPrograms(dir string) {
	switch {
	case h.visible(dir):
	case filepath.Base(dir) == "shims":
		h.showManager(filepath.Dir(dir))
	case h.isInstall(dir):
		h.showInstall(filepath.Dir(dir))
	default:
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			h.showProgram(filepath.Join(dir, entry.Name()))
		}
		h.showCompanions(dir)
	}
}

func (h *host) showProgram(path string) {
	program, info := h.resolve(path)
	switch {
	case info == nil || !info.Mode().IsRegular() || info.Mode()&0o111 == 0 || h.visible(program):
	case strings.HasPrefix(filepath.Base(path), "."):
	case h.isInstall(filepath.Dir(program)):
		h.showInstall(filepath.Dir(filepath.Dir(program)))
	case strings.Contains(program, "/lib/node_modules/"):
		prefix, _, _ := strings.Cut(program, "/lib/node_modules/")
		h.show(prefix + "/lib/node_modules")
	default:
		h.show(program)
	}
}

// isInstall reports whether bin holds the programs of an install with libraries of its own.
func (h *host) isInstall(bin string) bool {
	prefix := filepath.Dir(bin)
	if !matching("bin", "sbin")(filepath.Base(bin)) || paths.Within(h.Home, prefix) || filepath.Base(prefix) == ".local" {
		return false
	}
	return leadsSomewhere(prefix+"/lib") || leadsSomewhere(prefix+"/libexec")
}

func (h *host) showInstall(prefix string) {
	if h.examined[prefix] {
		return
	}
	h.examined[prefix] = true
	parts := installParts
	for sign, more := range furtherParts {
		if leadsSomewhere(filepath.Join(prefix, sign)) {
			parts = slices.Concat(parts, more)
		}
	}
	h.showEntries(prefix, matching(parts...))
	h.showLinked(prefix + "/bin")
}

// showLinked shows the programs elsewhere that links in dir lead to.
func (h *host) showLinked(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Type()&fs.ModeSymlink == 0 {
			continue
		}
		link := filepath.Join(dir, entry.Name())
		if target, _ := os.Readlink(link); filepath.IsAbs(target) || !h.visible(filepath.Join(dir, target)) {
			h.showProgram(link)
		}
	}
}

// showManager shows a version manager that works through shims: pyenv and its kin, asdf or mise.
func (h *host) showManager(root string) {
	if paths.Within(h.Home, root) {
		return
	}
	h.showEntries(root, matching(managerParts...))
	h.showLinked(root + "/shims")
	h.maskPersonalParts(root)
	switch name := strings.ToUpper(strings.TrimPrefix(filepath.Base(root), ".")); name {
	case "PYENV", "RBENV", "NODENV", "GOENV":
		h.Env = append(h.Env, name+"_ROOT="+root)
		h.pass(name + "_VERSION")
	case "ASDF":
		h.Env = append(h.Env, "ASDF_DATA_DIR="+root)
		h.show(h.Home + "/.tool-versions")
	case "MISE":
		h.Env = append(h.Env, "MISE_DATA_DIR="+root, "MISE_TRUSTED_CONFIG_PATHS="+h.Project)
		h.copyMiseVersions()
	}
}

// copyMiseVersions takes the person's default versions, but not the variables in the same file.
func (h *host) copyMiseVersions() {
	var settings struct {
		Tools map[string]any `toml:"tools"`
	}
	text, _ := os.ReadFile(cmp.Or(h.Getenv("XDG_CONFIG_HOME"), h.Home+"/.config") + "/mise/config.toml")
	if toml.Unmarshal(text, &settings) != nil {
		return // mise cannot read it on the host either
	}
	if versions, err := toml.Marshal(settings); err == nil {
		h.Files["/etc/mise/config.toml"] = string(versions)
	}
}

// showCompanions shows what the programs in dir keep elsewhere.
func (h *host) showCompanions(dir string) {
	if leadsSomewhere(dir + "/rustup") {
		home := cmp.Or(h.Getenv("RUSTUP_HOME"), h.Home+"/.rustup")
		// Rustup runs nothing until it has found or made the last three.
		h.showEntries(home, matching("toolchains", "settings.toml", "update-hashes", "downloads", "tmp"))
		h.Env = append(h.Env, "RUSTUP_HOME="+home)
		h.pass("RUSTUP_TOOLCHAIN")
	}
	if base := filepath.Dir(dir); filepath.Base(base) == ".local" { // what `pip install --user` put there
		before := len(h.Mounts)
		if h.showEntries(base+"/lib", matching("python3*")); len(h.Mounts) > before {
			h.Env = append(h.Env, "PYTHONUSERBASE="+base)
		}
	}
}

// showInterpreters shows the Pythons that the project's virtual environments were made
// with, since uv and others keep theirs off PATH. The project's files could name
// anything, so only a Python install counts.
func (h *host) showInterpreters() {
	entries, _ := os.ReadDir(h.Project)
	for _, entry := range entries {
		if dir := filepath.Join(h.Project, entry.Name()); entry.IsDir() {
			h.showInterpreter(dir)
			h.showInterpreter(dir + "/.venv") // of one part of the project
		}
	}
}

func (h *host) showInterpreter(environment string) {
	if !leadsSomewhere(environment + "/pyvenv.cfg") {
		return
	}
	python, err := filepath.EvalSymlinks(environment + "/bin/python")
	if library, _ := filepath.Glob(filepath.Join(python, "../../lib/python3*/os.py")); err == nil && len(library) > 0 {
		h.showProgram(environment + "/bin/python")
	}
}

// leadsSomewhere follows links.
func leadsSomewhere(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
