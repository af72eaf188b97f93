package images

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/paths"
	"sbx/sandbox"
)

// A Machine is what the host image is made from.
type Machine struct {
	Getenv  func(string) string
	Home    string   // this and the rest are absolute, with no links
	Project string   // the workspace is mounted here, so nothing in it needs showing
	Private []string // folders that must stay out, wherever they are
}

// etcShown are the parts of /etc that programs need and that say nothing of the person.
var etcShown = []string{
	"alternatives", "crypto-policies", "debian_version", "fonts", "gdb", "groff", "ImageMagick-*",
	"inputrc", "java", "java-*", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "locale.alias", "localtime",
	"lsb-release", "magic", "manpath.config", "mime.types", "os-release", "perl", "php", "protocols", "python3*",
	"R", "services", "shells", "terminfo", "texmf", "timezone", "vim", "xml",
}

// aptSettings keep apt's lists and downloads where the agent can write, and spare the record
// its look-ups of SRV records, which the name service does not have.
const aptSettings = `Dir::State "` + sandbox.AgentHome + `/.cache";
Dir::State::lists "apt-lists/";
Dir::State::status "/dev/null";
Dir::Cache "` + sandbox.AgentHome + `/.cache";
Dir::Cache::archives "apt-archives/";
Dir::Cache::pkgcache "apt-lists.bin";
Dir::Cache::srcpkgcache "";
Dir::Etc::preferencesparts "/dev/null";
Acquire::EnableSrvRecords "false";
`

// Host returns the machine's own programs, read-only: the system's folders, a made-up
// /etc, and the tool installs that PATH points to.
func Host(machine Machine) *Image {
	h := &host{Machine: machine, examined: map[string]bool{}}
	h.Files = map[string]string{
		"/etc/passwd":                    rootAccount + "\n" + agentAccount + "\nnobody:x:65534:65534::/:/bin/false\n",
		"/etc/group":                     rootGroup + "\n" + agentGroup + "\nnogroup:x:65534:\n",
		"/etc/nsswitch.conf":             "passwd: files\ngroup: files\nhosts: files dns\nservices: files\nprotocols: files\n",
		"/etc/apt/apt.conf.d/10sbx-host": aptSettings,
		"/etc/gitconfig":                 gitIdentity,
	}
	maps.Copy(h.Files, networkFiles())
	h.Links, h.StandIns = map[string]string{"/etc/mtab": "/proc/self/mounts"}, map[string]string{}
	for _, bundle := range otherBundles {
		h.Links[bundle] = CAPath
	}
	h.showEntries("/usr", func(name string) bool {
		return !slices.Contains([]string{"etc", "home", "local", "src", "tmp", "var"}, name)
	})
	h.showEntries("/", matching("bin", "sbin", "lib", "lib32", "lib64", "libx32"))
	h.showEntries("/etc", matching(etcShown...))
	h.Masked = glob("/etc/php", "*/fpm", "*fpm*") // its pools set a site's variables
	for _, path := range []string{
		"/etc/ssl/openssl.cnf", "/etc/pki/tls/openssl.cnf", "/etc/maven/m2.conf", "/etc/maven/logging", "/nix/store",
		"/etc/apt/keyrings", "/etc/apt/trusted.gpg", "/etc/apt/trusted.gpg.d",
	} {
		h.show(path)
	}
	h.showInstall("/usr/local")
	h.showTools()
	h.mountCoveredLinks()
	return &h.Image
}

// mountCoveredLinks keeps the links that the container's own folders would hide, as for a home below /tmp.
func (h *host) mountCoveredLinks() {
	for _, link := range slices.Sorted(maps.Keys(h.Links)) {
		if sandbox.Scratch(link) && !h.visible(link) {
			h.Mounts = append(h.Mounts, sandbox.Mount{Source: link, Target: link, Link: true})
		}
	}
}

type host struct {
	Image
	Machine
	examined map[string]bool // installs
}

func matching(patterns ...string) func(name string) bool {
	return func(name string) bool {
		return slices.ContainsFunc(patterns, func(pattern string) bool {
			prefix, open := strings.CutSuffix(pattern, "*")
			return name == pattern || open && strings.HasPrefix(name, prefix)
		})
	}
}

// showEntries shows those entries of dir that wanted picks. What cannot be read is left out.
func (h *host) showEntries(dir string, wanted func(name string) bool) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if wanted(entry.Name()) {
			h.show(filepath.Join(dir, entry.Name()))
		}
	}
}

// show makes path appear inside as it does here, unless it holds something private.
func (h *host) show(path string) {
	path, info := h.resolve(path)
	if info == nil || !info.IsDir() && !info.Mode().IsRegular() || h.visible(path) || paths.Within(h.Home, path) || h.isWindowsFolder(path) {
		return
	}
	// The workspace covers the project, but not the folders beside it.
	if paths.Within(h.Project, path) && !paths.Within(path, "/usr") {
		return
	}
	for _, private := range h.Private {
		if paths.Within(private, path) || paths.Within(path, private) {
			return
		}
	}
	h.Mounts = append(h.Mounts, sandbox.Mount{Source: path, Target: path})
}

func (h *host) visible(path string) bool {
	return paths.Within(path, h.Project) || h.shows(path)
}

// resolve follows the links in path, and puts each in the image, so that the same path
// works inside. The info is nil when path leads nowhere.
func (h *host) resolve(path string) (resolved string, info fs.FileInfo) {
	info, err := os.Stat(path)
	if err != nil || !filepath.IsAbs(path) {
		return "", nil
	}
	for hop := range paths.Hops(path) {
		if resolved = hop.To; hop.Link != "" && !h.visible(hop.To) {
			h.Links[hop.To] = hop.Link
		}
	}
	return resolved, info
}
