package runner

import (
	"slices"
	"strings"

	"sbx/runner/gates"
)

// hiding returns the patterns that select those of files that lie in the project.
func (p *Project) hiding(files []string) (patterns []string) {
	for _, name := range p.namesIn(files...) {
		patterns = append(patterns, strings.ReplaceAll(gates.Only(name), "\n", "?")) // a second line could begin with !
	}
	slices.Sort(patterns) // their order must not make a run's list differ
	return slices.Compact(patterns)
}
