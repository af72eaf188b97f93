package checkpoint

import (
	"cmp"
	"io"
	"path"
	"slices"
	"strings"

	"sbx/checkpoint/gitobj"
	"sbx/checkpoint/rules"
	"sbx/checkpoint/store"
	"sbx/checkpoint/tree"
)

// A storedFolder is a folder of a stored tree, with the rules in force there.
type storedFolder struct {
	scope
	entries    []tree.Entry
	attributes rules.Attributes // without the repository's own file, which beats them all
	effective  rules.Attributes

	inGenerated bool // it is a by-product, or lies in one; only a view sets this
}

// topFolder opens the top of a stored tree.
func (r *run) topFolder(root store.ID, also []string) (*storedFolder, error) {
	s := r.topScope(also)
	return openFolder(s, rules.Attributes{}.With(true, s.repo.Attributes...), root)
}

func (f *storedFolder) open(name string) (*storedFolder, error) {
	return openFolder(f.enter(name), f.attributes, tree.Find(f.entries, name).Subtree())
}

func openFolder(s scope, attributes rules.Attributes, id store.ID) (*storedFolder, error) {
	entries, err := s.forest.Entries(id)
	if err != nil {
		return nil, err
	}
	text, err := s.forest.ReadFile(id, ".gitignore")
	if err = cmp.Or(err, s.load.Add(s.dir+".gitignore", text)); err != nil {
		return nil, err
	}
	s.readIgnore(text)
	text, err = s.forest.ReadFile(id, ".gitattributes")
	if err = cmp.Or(err, s.load.Add(s.dir+".gitattributes", text)); err != nil {
		return nil, err
	}
	top := s.origin.top()
	attributes = attributes.With(top.Prefix+s.dir == "", rules.File{Text: string(text), Dir: s.dir})
	return &storedFolder{s, entries, attributes, attributes.With(true, top.InfoAttributes), false}, nil
}

// conversion says what git would do to the file name on adding it for the first time.
func (f *storedFolder) conversion(name string) gitobj.Conversion {
	attribute := f.effective.Of(f.dir, name)
	filtered := slices.Contains(f.repo.Filters, attribute["filter"])
	encoding := strings.ToLower(attribute["working-tree-encoding"])
	switch {
	case filtered && attribute["filter"] == "lfs":
		return gitobj.LFS
	case filtered || attribute["ident"] == rules.Set || !slices.Contains([]string{"", rules.Unset, "utf-8", "utf8"}, encoding):
		return gitobj.Foreign
	}
	text := attribute["text"]
	if !slices.Contains([]string{rules.Set, rules.Unset, "auto", "input"}, text) {
		text = attribute["crlf"]
	}
	switch {
	case text == rules.Unset:
		return gitobj.Verbatim
	case text != "auto" && (text == rules.Set || text == "input" || attribute["eol"] == "lf" || attribute["eol"] == "crlf"):
		return gitobj.Text
	case text == "auto" || f.repo.Enabled("core.autocrlf"):
		return gitobj.AutoText
	}
	return gitobj.Verbatim
}

// gitMode returns the mode that git gives e, or zero if git keeps no such thing as a blob.
func gitMode(e tree.Entry) uint32 {
	switch {
	case e.Executable():
		return gitobj.ModeExecutable
	case e.IsFile():
		return gitobj.ModeFile
	case e.IsLink() && !strings.EqualFold(e.Name, ".gitmodules"):
		return gitobj.ModeLink
	}
	return 0
}

func (r *run) content(e tree.Entry) gitobj.Content {
	return gitobj.Content{Size: e.Size, Write: func(out io.Writer) error { return r.forest.Copy(out, e) }}
}

// A view answers questions about the paths of one stored tree.
type view struct {
	root    store.ID
	folders map[string]*storedFolder // nil for one that git would not look into
	held    float64                  // the rules in folders, as a share of what one folder may have
}

func (r *run) view(root store.ID, also []string) (*view, error) {
	top, err := r.topFolder(root, also)
	return &view{root: root, folders: map[string]*storedFolder{"": top}}, err
}

// locate returns the folder of a path that may or may not exist, and the name in it.
// The folder is nil if git would not look into it.
func (v *view) locate(file string) (folder *storedFolder, name string, err error) {
	dir, name := path.Split(file)
	folder, known := v.folders[dir]
	if known {
		return folder, name, nil
	}
	parent, dirName, err := v.locate(dir[:len(dir)-1])
	if parent != nil && parent.counts(dirName, true) {
		if folder, err = parent.open(dirName); err == nil {
			v.makeRoom(folder.load.Share() - parent.load.Share())
			folder.inGenerated, err = parent.generated(dirName, true)
		}
	}
	if err == nil {
		v.folders[dir] = folder
	}
	return folder, name, err
}

// makeRoom forgets the folders that were opened, once their compiled rules take too much memory together.
func (v *view) makeRoom(share float64) {
	if v.held += share; v.held > 2 {
		v.folders, v.held = map[string]*storedFolder{"": v.folders[""]}, 0
	}
}

// counts reports whether `git add -A` would add a file at path, if it looked into nested
// repositories too, and passed over the by-products that the project forgot to ignore.
func (v *view) counts(path string) (bool, error) {
	folder, name, err := v.locate(path)
	if folder == nil || err != nil || !folder.counts(name, false) {
		return false, err
	}
	stray, err := v.stray(path)
	return !stray, err
}

// stray reports whether path is a by-product that no rule ignores. One that is ignored counts only if it was added by force.
func (v *view) stray(path string) (bool, error) {
	folder, name, err := v.locate(path)
	if folder == nil || err != nil || folder.ignores(name, false) {
		return false, err
	}
	return folder.generated(name, false)
}

// work is the difference between two trees as far as it can leave the workspace.
type work struct {
	from, to *view
	changes  []tree.Change // of files and links alone
	unfit    []tree.Change // files that were written, but do not count
}

// workSince compares the tree from with the workspace of a snapshot.
func (r *run) workSince(from store.ID, to trees) (w work, err error) {
	staged, err := r.stagedPaths(to, false)
	if err != nil {
		return w, err
	}
	if w.from, err = r.view(from, staged); err != nil {
		return w, err
	}
	if w.to, err = r.view(to[workTree], staged); err != nil {
		return w, err
	}
	changes, err := r.forest.Diff(from, to[workTree], gitobj.IsGitName)
	if err != nil {
		return w, err
	}
	for _, c := range changes {
		counts := true
		for v, side := range map[*view]*tree.Entry{w.from: &c.Old, w.to: &c.New} {
			if gitMode(*side) == 0 {
				*side = tree.Entry{}
			} else if counts {
				if counts, err = v.counts(c.Path); err != nil {
					return w, err
				}
			}
		}
		if counts && !c.Old.Same(c.New) {
			w.changes = append(w.changes, c)
		} else if !counts && c.New.Exists() {
			w.unfit = append(w.unfit, c)
		}
	}
	return w, nil
}

// ignored returns the files and folders that were written, and that only an ignore rule keeps out of the work.
func (w work) ignored() ([]string, error) {
	var parts []string
	for _, c := range w.unfit {
		if part, err := w.to.ignoredPart(c.Path); err != nil {
			return nil, err
		} else if part != "" {
			parts = append(parts, part)
		}
	}
	return slices.Compact(parts), nil
}

func (w work) paths() []string {
	paths := make([]string, len(w.changes))
	for i, c := range w.changes {
		paths[i] = c.Path
	}
	slices.Sort(paths)
	return paths
}
