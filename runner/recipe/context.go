package recipe

import (
	"path"
	"slices"
	"strings"

	"sbx/checkpoint/gitobj"
	"sbx/checkpoint/hostgit"
	"sbx/checkpoint/rules"
	"sbx/images/build"
	"sbx/images/layer"
	"sbx/internal/paths"
	"sbx/runner/window"
)

// Context returns the files that r's Dockerfile may copy. An image is no way in for what the workspace is made
// without, nor for the person's own settings, nor for their git folder, with its hidden files' history.
func (p Project) Context(r *Recipe, repo *hostgit.Repo, included rules.Patterns, settingsFile string) (layer.View, error) {
	ignores := ignoreRules{layer.View{Layers: []string{p.Path}}, map[string]rules.Patterns{}, rules.Patterns{}.With(repo.Ignores...)}
	around := ignoreRules{layer.View{Layers: []string{r.Context}}, map[string]rules.Patterns{}, rules.Patterns{}}
	return build.Context(r.Context, r.Files[len(r.Files)-1], func(whole string, isDir bool) bool {
		name, inProject := strings.CutPrefix(whole, p.Path+"/")
		switch {
		case slices.ContainsFunc(strings.Split(strings.TrimPrefix(whole, p.Path), "/"), gitobj.IsGitName), whole == settingsFile:
			return true
		case !inProject: // a folder of the Dockerfile's own holds only what is meant for it
			return paths.Within(p.Path, r.Context) && !paths.Within(p.Path, whole) && around.cover(strings.TrimPrefix(whole, r.Context+"/"), isDir)
		case p.KeptOut.Covers(name, isDir), paths.Within(strings.ToLower(name), window.Folder):
			return true
		case !ignores.cover(name, isDir), included.Covers(name, isDir), isDir && included.MayMatchInside(name):
			return false
		case isDir:
			name += "/"
		}
		i, tracked := slices.BinarySearch(repo.Tracked, name)
		return !tracked && (!isDir || i == len(repo.Tracked) || !strings.HasPrefix(repo.Tracked[i], name))
	})
}

// ignoreRules are git's, in each folder of a tree.
type ignoreRules struct {
	files   layer.View
	inForce map[string]rules.Patterns // by folder, which is empty or ends in a slash
	outside rules.Patterns
}

func (r ignoreRules) in(dir string) rules.Patterns {
	patterns, known := r.inForce[dir]
	if known {
		return patterns
	}
	if patterns = r.outside; dir != "" {
		parent, _ := path.Split(dir[:len(dir)-1])
		patterns = r.in(parent)
	}
	text, _ := r.files.Text(dir + ".gitignore") // most folders have none
	r.inForce[dir] = patterns.With(rules.File{Text: text, Dir: dir})
	return r.inForce[dir]
}

func (r ignoreRules) cover(name string, isDir bool) bool {
	dir, base := path.Split(name)
	return r.in(dir).Match(dir, base, isDir) || dir != "" && r.cover(dir[:len(dir)-1], true)
}
