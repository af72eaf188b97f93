package runner

import (
	"fmt"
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

// buildContext returns the files that r's Dockerfile may copy. An image is no way in for what the
// workspace is made without, nor for the person's git folder, with its settings and hidden files' history.
func (s *supervisor) buildContext(r *recipe) (layer.View, error) {
	p := s.Project
	for _, own := range []string{p.Home, p.State, p.Cache} {
		if paths.Within(own, r.context) {
			return layer.View{}, fmt.Errorf("%s holds %s, so it cannot be a build's context: give the Dockerfile a folder of its own", r.context, own)
		}
	}
	git, err := hostgit.Find(p.Path)
	if err != nil {
		return layer.View{}, err
	}
	repo, err := git.Inspect(s.ctx, p.Path)
	if err != nil {
		return layer.View{}, err
	}
	s.image.inspected = repo
	hidden, included := keptOut(s.settings), rules.NewPatterns(s.settings.Include...)
	ignores := ignoreRules{layer.View{Layers: []string{p.Path}}, map[string]rules.Patterns{}, rules.Patterns{}.With(repo.Ignores...)}
	return build.Context(r.context, r.files[len(r.files)-1], func(whole string, isDir bool) bool {
		name, inProject := strings.CutPrefix(whole, p.Path+"/")
		switch {
		case slices.ContainsFunc(strings.Split(strings.TrimPrefix(whole, p.Path), "/"), gitobj.IsGitName), whole == p.Config+"/config.toml":
			return true
		case !inProject:
			return false
		case hidden.Covers(name, isDir), paths.Within(strings.ToLower(name), window.Folder):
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

// ignoreRules are git's, in each folder of the project.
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
