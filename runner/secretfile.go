package runner

import (
	"slices"
	"strings"

	"sbx/internal/config"
	"sbx/runner/gates"
)

// secretFiles returns patterns to hide for the files in the project that secrets are read from.
func (p *Project) secretFiles(secrets []config.Secret) (patterns []string) {
	for _, secret := range secrets {
		path, isFile := strings.CutPrefix(secret.From, "file:")
		if !isFile {
			continue
		}
		for _, name := range p.namesIn(path) {
			patterns = append(patterns, gates.Only(name))
		}
	}
	slices.Sort(patterns) // their order must not make a run's list differ
	return slices.Compact(patterns)
}
