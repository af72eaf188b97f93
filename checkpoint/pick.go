package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	"sbx/checkpoint/hostgit"
	"sbx/checkpoint/rules"
	"sbx/checkpoint/store"
	"sbx/checkpoint/tree"
	"sbx/internal/paths"
)

// dependencies come into the workspace though they are ignored, as the project does not run without them.
var dependencies = sync.OnceValue(func() rules.Patterns {
	return rules.NewPatterns(
		"node_modules", "bower_components/", ".pnp.*", "**/.yarn/cache/", "**/.yarn/unplugged/", "**/.yarn/install-state.gz", "vendor/",
		// An editable Python install leaves these among the sources.
		"*.egg-info", "*.dist-info/", ".eggs/", "__pypackages__/", "_version.py", "*.cpython-*.so", "*.abi3.so")
})

var (
	// environmentMarks are the names that show a folder to be a Python environment.
	environmentMarks = []string{"pyvenv.cfg", "conda-meta"}
	// environmentParts are taken from an environment that may share its folder with other things.
	environmentParts = []string{"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "bin", "etc", "include", "lib", "lib64", "man", "share"}
	// dependencyHolders are ignored folders that are searched for dependencies and environments.
	dependencyHolders = []string{".direnv", ".nox", ".tox", ".venvs", ".yarn"}
)

func (r *run) isEnvironment(dir string) bool {
	return slices.ContainsFunc(environmentMarks, func(mark string) bool { return paths.Exists(filepath.Join(r.opts.Project, dir, mark)) })
}

// A picker chooses what of the project belongs in the workspace.
type picker struct {
	include rules.Patterns
	fresh   store.Observer // of the files that git would add
	*findings
}

type findings struct {
	mu      sync.Mutex
	leftOut []string // a folder ends in a slash
	nested  []string // folders with a .git of their own
}

func (f *findings) note(list *[]string, path string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	*list = append(*list, path)
}

func (f *findings) leaveOut(dir string, e tree.Entry) tree.Verdict {
	path := dir + e.Name
	if e.IsDir() {
		path += "/"
	}
	f.note(&f.leftOut, path)
	return tree.Verdict{Skip: true}
}

// filter picks in one folder. If whole, it is a dependency or included, and no ignore rule applies.
func (p picker) filter(s scope, whole bool) tree.Filter {
	return func(l tree.Listing) (tree.Judge, error) {
		environment := slices.ContainsFunc(environmentMarks, l.Has)
		whole := whole || environment && s.ignored
		if !whole {
			if s.dir != "" && l.Has(".git") && (s.dir == s.repoDir || len(s.tracked) == 0) {
				p.note(&p.nested, s.dir)
				p.fresh = nil
			}
			text, err := l.Read(".gitignore")
			if err = cmp.Or(err, s.load.Add(s.dir+".gitignore", text)); err != nil {
				return nil, err
			}
			s.readIgnore(text)
		}
		return func(e tree.Entry) tree.Verdict {
			switch {
			case s.reserved(e.Name):
				return tree.Verdict{Skip: true}
			case s.hide.Match(s.dir, e.Name, e.IsDir()) || !e.IsDir() && !e.IsFile() && !e.IsLink():
				return p.leaveOut(s.dir, e)
			case whole || e.Name == "node_modules" || environment && slices.Contains(environmentParts, e.Name) || p.include.Match(s.dir, e.Name, e.IsDir()):
				return p.keep(&s, e, true)
			case s.tracks(e.Name) || !s.ignores(e.Name, e.IsDir()) || e.Name == ".gitignore" && !s.ignored:
				return p.keep(&s, e, false)
			}
			return p.judgeIgnored(&s, l, e)
		}, nil
	}
}

func (p picker) judgeIgnored(s *scope, l tree.Listing, e tree.Entry) tree.Verdict {
	switch {
	case dependencies().Match(s.dir, e.Name, e.IsDir()):
		return p.keep(s, e, true)
	case s.tracksBelow(e.Name + "/"):
		return p.keep(s, e, false)
	case e.IsDir() && (slices.Contains(dependencyHolders, e.Name) || p.include.MayMatchInside(s.dir+e.Name) ||
		slices.ContainsFunc(environmentMarks, func(mark string) bool { return l.Holds(e.Name, mark) })):
		return tree.Verdict{SkipEmpty: true, Inside: p.filter(s.enter(e.Name), false)}
	}
	return p.leaveOut(s.dir, e)
}

func (p picker) keep(s *scope, e tree.Entry, whole bool) tree.Verdict {
	switch {
	case !e.IsDir() && whole:
		return tree.Verdict{}
	case !e.IsDir():
		return tree.Verdict{Fresh: p.fresh}
	case whole:
		return tree.Verdict{Inside: p.filter(scope{run: s.run, dir: s.dir + e.Name + "/"}, true)}
	}
	return tree.Verdict{Inside: p.filter(s.enter(e.Name), false)}
}

// scanProject stores what of the project belongs in the workspace, and the sorted paths
// of also in any case. It returns the tree and what it left out.
func (r *run) scanProject(ctx context.Context, also []string) (store.ID, []string, error) {
	if _, err := r.inspect(ctx, ""); err != nil {
		return store.ID{}, nil, err
	}
	return r.pick(ctx, also, nil)
}

// pick is scanProject for a project that was just inspected.
func (r *run) pick(ctx context.Context, also []string, fresh store.Observer) (store.ID, []string, error) {
	// Nested repositories show only in the walk, and their rules change what it picks.
	for {
		p := picker{include: rules.NewPatterns(r.opts.Include...), fresh: fresh, findings: new(findings)}
		id, err := r.project.Scan(ctx, p.filter(r.topScope(also), false))
		if errors.Is(err, fs.ErrPermission) {
			err = fmt.Errorf("%w (make it accessible, or if it is in the project, name it in `hide`)", err)
		}
		if err != nil {
			return id, nil, err
		}
		known := len(r.origin.Repos)
		maps.DeleteFunc(r.origin.Repos, func(dir string, _ *hostgit.Repo) bool { return dir != "" && !slices.Contains(p.nested, dir) })
		again := len(r.origin.Repos) < known
		r.origin.unsaved = r.origin.unsaved || again
		for _, dir := range p.nested {
			inspected, err := r.inspect(ctx, dir)
			if err != nil {
				return id, nil, err
			}
			again = again || inspected
		}
		if !again {
			slices.Sort(p.leftOut)
			return id, p.leftOut, nil
		}
	}
}

// collapse replaces each of the sorted paths by the highest folder above it that is not in kept.
func collapse(paths []string, kept *tree.Folder) []string {
	for i, path := range paths {
		for at, b := range []byte(path) {
			if b == '/' && !kept.Has(path[:at]) {
				paths[i] = path[:at+1]
				break
			}
		}
	}
	return slices.Compact(paths)
}
