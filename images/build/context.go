package build

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"sbx/images/layer"
	"sbx/internal/config"
)

// Context returns the files in dir that a build may copy: not those that withheld picks by their
// whole path, nor those that the .dockerignore of dockerfile or else of dir leaves out.
func Context(dir, dockerfile string, withheld func(path string, isDir bool) bool) (layer.View, error) {
	all := layer.View{Layers: []string{dir}}
	permitted := layer.View{Layers: all.Layers, Omits: func(name string, isDir bool) bool { return withheld(filepath.Join(dir, name), isDir) }}
	name := filepath.Base(dockerfile) + ".dockerignore"
	text, err := layer.View{Layers: []string{filepath.Dir(dockerfile)}}.Text(name)
	for _, next := range []string{".containerignore", ".dockerignore"} {
		if errors.Is(err, fs.ErrNotExist) {
			name = next
			text, err = all.Text(name)
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return permitted, nil
	} else if err != nil {
		return permitted, err
	}
	matcher, err := readPatterns(text)
	if err != nil {
		return permitted, fmt.Errorf("%s: %w", name, err)
	}
	var ignores func(name string, isDir bool) bool
	ignores = func(name string, isDir bool) bool {
		if matches, err := matcher.MatchesOrParentMatches(name); !matches || !isDir || !matcher.Exclusions() {
			return matches || err != nil
		}
		// A later line may bring back something inside the folder.
		folder, _ := permitted.FindLink(name) // one that cannot be read brings nothing back
		inside, _ := permitted.List(folder)
		return !slices.ContainsFunc(inside, func(e layer.Entry) bool { return !ignores(e.Path, e.IsDir()) })
	}
	return layer.View{Layers: all.Layers, Omits: func(name string, isDir bool) bool { return permitted.Omits(name, isDir) || ignores(name, isDir) }}, nil
}

func readPatterns(saved string) (*patternmatcher.PatternMatcher, error) {
	text, err := config.DecodeText([]byte(saved))
	if err != nil {
		return nil, err
	}
	patterns, err := ignorefile.ReadAll(strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	return patternmatcher.New(patterns)
}
