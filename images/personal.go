package images

import (
	"encoding/xml"
	"io/fs"
	"os"
	"path/filepath"

	"sbx/internal/paths"
)

// personalParts are where tools keep passwords and variables inside their own install.
var personalParts = []string{
	"pip.conf", ".condarc", "etc/conda/activate.d/env_vars.sh", "etc/npmrc", "etc/gemrc",
	"credentials", "credentials.toml", "config.toml", ".composer/auth.json", // asdf makes the install Cargo's and Composer's home
}

// maskPersonalParts hides what is the person's in a version manager's installs, which have any layout and are shown whole.
func (h *host) maskPersonalParts(root string) {
	for _, install := range glob(root, "versions/*", "versions/*/envs/*", "installs/*/*", "installs/*/*/envs/*") {
		h.Masked = append(h.Masked, glob(install, personalParts...)...)
		if leadsSomewhere(install + "/data/PG_VERSION") {
			h.Masked = append(h.Masked, install+"/data")
		}
		for _, state := range glob(install, "conda-meta/state") {
			h.StandIns[paths.WithoutLinks(state)] = "{}\n"
		}
		// These also name the machine's mirrors, so they go only if they must.
		for _, settings := range glob(install, "conf/settings.xml", "apache-maven-*/conf/settings.xml") {
			if mayHoldLogins(settings) {
				h.StandIns[paths.WithoutLinks(settings)] = "<settings/>\n"
			}
		}
	}
}

func mayHoldLogins(mavenSettings string) bool {
	var settings struct {
		Servers []struct{} `xml:"servers>server"`
		Proxies []string   `xml:"proxies>proxy>password"`
	}
	text, err := os.ReadFile(mavenSettings)
	return err != nil || xml.Unmarshal(text, &settings) != nil || len(settings.Servers)+len(settings.Proxies) > 0
}

// glob returns the paths below dir that match, whatever characters dir itself has.
func glob(dir string, patterns ...string) (found []string) {
	for _, pattern := range patterns {
		names, _ := fs.Glob(os.DirFS(dir), pattern) // it fails only on a bad pattern
		for _, name := range names {
			found = append(found, filepath.Join(dir, name))
		}
	}
	return found
}
