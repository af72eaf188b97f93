package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"sbx/checkpoint/gitobj"
	"sbx/checkpoint/rules"
	"sbx/checkpoint/tree"
)

// Mirror makes the gates' folder equal to a snapshot's workspace, but with the paths that
// the gitignore patterns in protect select as the person had them at the import or the last Sync,
// and with what the run built dated long ago.
func (w *Workspace) Mirror(ctx context.Context, id string, protect []string) (Mirrored, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	target, err := w.find(id)
	if err != nil {
		return Mirrored{}, err
	}
	edits, reverted, err := w.reverts(target.Trees, rules.NewPatterns(protect...))
	if err != nil {
		return Mirrored{}, err
	}
	if err := w.backdate(target.Trees, edits); err != nil {
		return Mirrored{}, err
	}
	if w.opts.InPlace {
		edits[".git"] = tree.Entry{Mode: unix.S_IFDIR | 0o755, ID: target.Trees[gitTree]}
	}
	want, err := w.forest.Edit(target.Trees[workTree], edits, w.state.Lineage.Seen)
	if err != nil {
		return Mirrored{}, err
	}
	dir := w.path("gate")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return Mirrored{}, err
	}
	gate := w.forest.Folder(dir, dir+".stat", tree.Disposable)
	if err := errors.Join(fill(ctx, gate, without(agentDir), want), gate.SaveCache()); err != nil {
		return Mirrored{}, fmt.Errorf("fill the gates' folder: %w", err)
	}
	return Mirrored{dir, reverted}, nil
}

// backdate adds edits that make the ignored files which the run wrote older than any source. Otherwise
// make would test a program built from other text, as after a backup was moved back into place.
func (w *Workspace) backdate(t trees, edits map[string]tree.Entry) error {
	all, err := w.workSince(w.state.Lineage.Seen, t)
	if err != nil {
		return err
	}
	longAgo := time.Date(1990, time.January, 1, 0, 0, 0, 0, time.UTC).UnixNano() // zip holds nothing before 1980
	for _, c := range all.unfit {
		part, err := all.to.ignoredPart(c.Path)
		if err != nil {
			return err
		}
		if _, reverted := edits[c.Path]; part != "" && !reverted {
			c.New.MTime = longAgo
			edits[c.Path] = c.New
		}
	}
	return nil
}

// reverts returns the edits that take back changes to protected paths, and those of the paths that are worth naming.
func (w *Workspace) reverts(t trees, protect rules.Patterns) (edits map[string]tree.Entry, named []string, err error) {
	edits = map[string]tree.Entry{}
	if len(protect) == 0 {
		return edits, nil, nil
	}
	// The person's ignore rules say what is only a by-product, so that the agent cannot keep a change unnamed.
	persons, err := w.view(w.state.Lineage.Seen, nil)
	if err != nil {
		return nil, nil, err
	}
	changes, err := w.forest.Diff(persons.root, t[workTree], gitobj.IsGitName)
	if err != nil {
		return nil, nil, err
	}
	for _, c := range changes {
		// A link can stand in for a protected folder.
		standsIn := c.New.IsLink() && protect.Covers(c.Path, true)
		if !protect.Covers(c.Path, c.Old.IsDir() || c.New.IsDir()) && !standsIn {
			continue
		}
		edits[c.Path] = touched(c.Old, c.New)
		counts, err := persons.counts(c.Path)
		if err != nil {
			return nil, nil, err
		}
		if gitMode(c.Old) != 0 || counts && gitMode(c.New) != 0 {
			named = append(named, c.Path)
		}
	}
	slices.Sort(named)
	return edits, named, nil
}
