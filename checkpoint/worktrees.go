package checkpoint

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/checkpoint/rules"
	"sbx/internal/paths"
)

// hideInWorktrees makes anchored patterns hold in each other checkout of the project that lies inside it.
func (r *run) hideInWorktrees() {
	if len(r.state.Setup.Hide) == 0 {
		return
	}
	copies := r.nestedWorktrees()
	literal := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "\n", "?")
	var lines []string
	for _, line := range r.state.Setup.Hide {
		lines = append(lines, line)
		glob := strings.TrimPrefix(line, "!")
		if !strings.Contains(strings.TrimRight(glob, "/ "), "/") || strings.HasPrefix(line, "#") {
			continue
		}
		for _, dir := range copies {
			lines = append(lines, line[:len(line)-len(glob)]+"/"+literal.Replace(dir)+strings.TrimPrefix(glob, "/"))
		}
	}
	r.hide = rules.NewPatterns(lines...)
}

// nestedWorktrees returns the folders inside the project, each ending in a slash, at which its repository has it checked out again.
func (r *run) nestedWorktrees() (dirs []string) {
	top := r.origin.top()
	if top == nil || !top.Exists() {
		return nil
	}
	links := []string{top.CommonDir}
	registry := filepath.Join(top.CommonDir, "worktrees")
	entries, _ := os.ReadDir(registry) // most repositories have none
	for _, entry := range entries {
		if text, err := os.ReadFile(filepath.Join(registry, entry.Name(), "gitdir")); err == nil {
			link := strings.TrimSuffix(string(text), "\n")
			if !filepath.IsAbs(link) {
				link = filepath.Join(registry, entry.Name(), link)
			}
			links = append(links, link)
		}
	}
	for _, repo := range r.origin.Repos { // one that was moved by hand is listed at its old place
		if repo.CommonDir == top.CommonDir {
			links = append(links, filepath.Join(repo.Top, ".git"))
		}
	}
	for _, link := range links {
		if dir, inside := strings.CutPrefix(paths.WithoutLinks(filepath.Dir(link)), r.opts.Project+"/"); inside {
			dirs = append(dirs, dir+"/"+top.Prefix)
		}
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}
