package checkpoint

import (
	"slices"
	"strings"

	"sbx/checkpoint/tree"
)

// toolMarks are the files by which a cache or a folder of installed packages makes itself known.
var toolMarks = []string{"CACHEDIR.TAG", ".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml"}

// generated reports whether an entry is a tool's by-product, of which the person tracks nothing.
func (f *storedFolder) generated(name string, isDir bool) (bool, error) {
	if f.inGenerated {
		return true, nil
	}
	path := f.dir[len(f.repoDir):] + name
	if _, tracked := slices.BinarySearch(f.repo.Tracked, path); tracked || len(below(f.repo.Tracked, path+"/")) > 0 {
		return false, nil
	}
	if f.dir != "" && slices.Contains(environmentParts, name) && hasAny(f.entries, environmentMarks) {
		return true, nil
	}
	if !isDir || name == "__pycache__" || strings.HasSuffix(name, ".egg-info") {
		return isDir, nil
	}
	return f.holdsAny(name, toolMarks)
}

func (f *storedFolder) holdsAny(dir string, names []string) (bool, error) {
	entries, err := f.forest.Entries(tree.Find(f.entries, dir).Subtree())
	return hasAny(entries, names), err
}

func hasAny(entries []tree.Entry, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return tree.Find(entries, name).Exists() })
}

// ignoredPart returns path, or the folder above it, that an ignore rule keeps out of the work.
// It is empty for a dependency or a by-product, which nobody expects there.
func (v *view) ignoredPart(path string) (string, error) {
	if dependencies().Covers(path, false) {
		return "", nil
	}
	for part, isDir := path, false; ; part, isDir = part[:strings.LastIndexByte(part, '/')], true {
		folder, name, err := v.locate(part)
		if err != nil {
			return "", err
		}
		if folder == nil {
			continue
		}
		expected, err := folder.generated(name, isDir)
		if err == nil && !expected {
			expected, err = folder.holdsAny(name, environmentMarks)
		}
		switch {
		case err != nil || expected || folder.barred(name, isDir) || !folder.ignores(name, isDir):
			return "", err
		case isDir:
			return part + "/", nil
		}
		return part, nil
	}
}
