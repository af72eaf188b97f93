package checkpoint

import (
	"maps"
	"slices"
	"strings"

	"sbx/checkpoint/gitobj"
	"sbx/checkpoint/hostgit"
	"sbx/checkpoint/store"
	"sbx/checkpoint/tree"
)

// A draft moves work from the tree that it was done on, which may have the person's
// uncommitted edits, onto a commit.
type draft struct {
	*publisher
	work    work
	base    *view                   // the person's tree
	parent  map[string]hostgit.File // the commit's files, with those of beneath
	objects *hostgit.Objects        // the person's

	beneath map[string]hostgit.File // the person's edits that the work cannot do without
	final   map[string]hostgit.File // the work, as it stands on parent
	leftOff []string                // work that no commit of this repository can hold
	undone  []string                // the person's uncommitted changes that the work throws away

	arrivals map[store.ID]bool
}

// newDraft looks only at the work's own paths of parent, unless the draft replays the agent's commits, which may have others.
func (p *publisher) newDraft(w work, parent string, objects *hostgit.Objects, replays bool) (_ *draft, err error) {
	d := &draft{publisher: p, work: w, objects: objects, parent: map[string]hostgit.File{}, beneath: map[string]hostgit.File{}, final: map[string]hostgit.File{}}
	if d.base, err = p.view(p.state.Lineage.Base, nil); err != nil {
		return nil, err
	}
	var paths []string
	for _, c := range w.changes {
		paths = append(paths, p.repo.Prefix+c.Path)
	}
	if replays {
		paths = nil
	} else if len(paths) == 0 {
		return d, nil
	}
	if err := d.readParent(parent, paths); err != nil {
		return nil, err
	}
	d.arrivals = w.arrivals()
	for _, c := range w.changes {
		if err := d.add(c); err != nil {
			return nil, err
		}
	}
	return d, nil
}

// readParent learns what parent has at the repository's paths, or at all of them if none is given.
func (d *draft) readParent(parent string, paths []string) error {
	files, err := d.own.Files(d.ctx, parent, paths...)
	for path, file := range files {
		path, inProject := strings.CutPrefix(path, d.repo.Prefix)
		if _, known := d.parent[path]; inProject && !known {
			d.parent[path] = file
		}
	}
	return err
}

// fitsABranch reports whether a commit of the person's repository can hold the change.
func (w work) fitsABranch(c tree.Change) (bool, error) {
	side := w.to
	if !c.New.Exists() {
		side = w.from
	}
	conversion, err := conversionAt(side, c.Path)
	return conversion != gitobj.Foreign, err
}

func (d *draft) add(c tree.Change) error {
	if fits, err := d.work.fitsABranch(c); !fits || err != nil {
		d.leftOff = append(d.leftOff, c.Path)
		return err
	}
	file, err := d.fileIn(d.work.to, c.Path)
	if err != nil {
		return err
	}
	placed, clean, err := d.place(c.Path, file)
	undoes := false
	if err == nil && clean {
		undoes, err = d.undoes(c, file, placed)
	}
	// Where taking back one file's edit is all the work, that edit was the fault.
	isTheFix := len(d.work.changes) == 1 && c.New.Exists()
	if undoes && !isTheFix {
		d.undone = append(d.undone, c.Path)
	}
	if err == nil && (!clean || undoes && isTheFix) {
		d.beneath[c.Path], err = d.fileIn(d.work.from, c.Path)
		d.parent[c.Path], placed = d.beneath[c.Path], file
	}
	if !placed.Same(d.parent[c.Path]) {
		d.final[c.Path] = placed
	}
	return err
}

// fileIn returns the file at path in a tree, as git would add it on top of parent.
func (d *draft) fileIn(v *view, path string) (hostgit.File, error) {
	e, err := d.forest.Lookup(v.root, path)
	if err != nil {
		return hostgit.File{}, err
	}
	return d.convert(v, path, gitMode(e), d.content(e))
}

func (d *draft) convert(v *view, path string, mode uint32, raw gitobj.Content) (hostgit.File, error) {
	conversion, err := conversionAt(v, path)
	if err != nil {
		return hostgit.File{}, err
	}
	if committed := d.parent[path]; conversion == gitobj.AutoText && committed.Regular() {
		content, err := d.committedContent(committed)
		if err != nil {
			return hostgit.File{}, err
		}
		if spared, err := gitobj.IsCRLFText(content); err != nil {
			return hostgit.File{}, err
		} else if spared {
			conversion = gitobj.Verbatim
		}
	}
	return d.blob(mode, raw, conversion)
}

func (d *draft) committedContent(file hostgit.File) (gitobj.Content, error) {
	if file.Content.Write != nil {
		return file.Content, nil
	}
	return d.objects.Content(gitobj.KindBlob, file.ID)
}

// place returns what the branch should have at path, where the workspace has file.
func (d *draft) place(path string, file hostgit.File) (_ hostgit.File, clean bool, err error) {
	committed := d.parent[path]
	before, err := d.fileIn(d.work.from, path)
	if err != nil || file.Same(before) || file.Same(committed) {
		return committed, true, err
	}
	persons, err := d.fileIn(d.base, path)
	if err != nil {
		return file, false, err
	}
	regular := before.Regular() && committed.Regular() && file.Regular()
	if regular && file.Mode == before.Mode {
		file.Mode = committed.Mode
	}
	// With no uncommitted edit at this path, all that differs is the work.
	if committed.ID == before.ID || committed.ID == persons.ID || committed.ID == file.ID {
		return file, true, nil
	}
	if !regular {
		return file, false, nil
	}
	ours, err := d.committedContent(committed)
	if err != nil || file.ID == before.ID {
		return hostgit.File{Mode: file.Mode, ID: committed.ID, Content: ours}, true, err
	}
	text, clean, err := d.mergeText(d.ctx, before.Content, ours, file.Content)
	if !clean {
		return file, false, err
	}
	file, err = d.blob(file.Mode, gitobj.Bytes(text), gitobj.Verbatim)
	return file, true, err
}

// write puts the draft upon parent, beginning with the given commits of the agent's. It returns "" if there is no work.
func (d *draft) write(parent string, commits []hostgit.Commit, h Handover) (string, error) {
	rest, err := d.remainder(commits)
	if err != nil {
		return "", err
	}
	if len(rest) > 0 {
		commits = append(commits, hostgit.Commit{Message: commitMessage(h.Subject, h.Body), Files: rest})
	}
	if len(commits) == 0 {
		return "", nil
	}
	last := &commits[len(commits)-1]
	last.Message = withTrailers(last.Message, slices.Concat(h.Trailers, recordTrailer(h.RecordHead)))
	if len(d.beneath) > 0 {
		commits = slices.Insert(commits, 0, hostgit.Commit{Files: d.beneath, Message: commitMessage(
			"Your own changes, which the work builds on",
			"These were in your folder but not in the commit below. The work changes the\nsame files, and does not apply without them.")})
	}
	return d.publisher.write(parent, commits...)
}

// remainder returns what is left of the work after the agent's commits.
func (d *draft) remainder(commits []hostgit.Commit) (map[string]hostgit.File, error) {
	rest := maps.Clone(d.final)
	committed := map[string]hostgit.File{}
	for _, c := range commits {
		maps.Copy(committed, c.Files)
	}
	for path, file := range committed {
		stands, err := d.isIndexOnly(path, file)
		if err != nil {
			return nil, err
		}
		if rest[path] = d.wanted(path); stands || rest[path].Same(file) {
			delete(rest, path)
		}
	}
	return rest, nil
}

// wanted returns what the work leaves at path.
func (d *draft) wanted(path string) hostgit.File {
	if file, isWork := d.final[path]; isWork {
		return file
	}
	return d.parent[path]
}

// isIndexOnly reports whether file is what `git rm --cached` or `git add --renormalize` makes of
// the one that is wanted at path. Neither changes the workspace, so only commits show them.
func (d *draft) isIndexOnly(path string, file hostgit.File) (bool, error) {
	want := d.wanted(path)
	if want.Mode == 0 || want.Same(file) {
		return false, nil
	}
	folder, name, err := d.work.to.locate(path)
	if folder == nil || err != nil {
		return false, err
	}
	if _, isWork := d.final[path]; file.Mode == 0 {
		return !isWork && folder.ignores(name, false), nil
	}
	conversion := folder.conversion(name)
	if !want.Regular() || conversion == gitobj.Verbatim || conversion == gitobj.Foreign {
		return false, nil
	}
	content, err := d.committedContent(want)
	if err != nil {
		return false, err
	}
	added, err := d.blob(want.Mode, content, conversion)
	return added.Same(file), err
}

// carry adds to the work those of an earlier task's changes that are index-only, and that parent lacks.
func (d *draft) carry(parent string, changed map[string]hostgit.File) error {
	if len(changed) == 0 {
		return nil
	}
	if err := d.readParent(parent, slices.Collect(maps.Keys(changed))); err != nil {
		return err
	}
	for path, file := range changed {
		if path, inProject := strings.CutPrefix(path, d.repo.Prefix); inProject {
			if stands, err := d.isIndexOnly(path, file); err != nil {
				return err
			} else if stands {
				d.final[path] = file
			}
		}
	}
	return nil
}
