package runner

import (
	"slices"

	"sbx/runner/gates"
)

// hiding returns the patterns that select those of files that lie in the project.
func (p *Project) hiding(files []string) (patterns []string) {
	for _, name := range p.namesIn(files...) {
		patterns = append(patterns, gates.Only(name))
	}
	slices.Sort(patterns) // their order must not make a run's list differ
	return slices.Compact(patterns)
}
