package checkpoint

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/checkpoint/store"
	"sbx/checkpoint/tree"
)

// personsRef names the person's HEAD in the agent's git folder, so that `git log person` works there.
const personsRef = "refs/remotes/person/HEAD"

// freshenAgentGit adds the person's newer commits to the agent's git folder in next, and moves the agent's
// branch to them where that loses nothing. It edits the stored tree, so git never runs on the agent's folder.
func (w *Workspace) freshenAgentGit(ctx context.Context, next *state) error {
	gitDir, err := w.agentGit(next.Trees)
	if err != nil || gitDir == (store.ID{}) || next.Lineage.Head == w.state.Lineage.Head || next.Lineage.Head == "" || w.origin.top().Format != next.Setup.GitFormat {
		return err
	}
	agentHead, err := w.headOf(gitDir)
	if err != nil {
		return err
	}
	told, err := w.readGitFile(gitDir, personsRef)
	if err != nil {
		return err
	}
	git, err := w.git()
	if err != nil {
		return err
	}
	rules, err := w.cloneRules("", next.Lineage.Base)
	if err != nil {
		return err
	}
	rules.Have = slices.DeleteFunc([]string{agentHead, string(bytes.TrimSpace(told))}, func(id string) bool { return !next.Setup.GitFormat.Valid(id) })
	return w.withScratch(func(scratch string) error {
		dir := filepath.Join(scratch, "git")
		head, err := git.Clone(ctx, w.origin.top(), dir, rules)
		if head == "" || err != nil {
			return err
		}
		behind, err := git.Own(dir).Borrowing(w.origin.top()).Contains(ctx, head, agentHead)
		if err != nil {
			return err
		}
		news := gitNews{run: w.run, ctx: ctx, dir: dir, into: gitDir, edits: map[string]tree.Entry{}}
		if err := news.addHistory(head); err != nil {
			return err
		}
		if moves, err := news.mayMove(next, behind || agentHead == "", agentHead); err != nil {
			return err
		} else if moves {
			if err := news.moveBranch(head); err != nil {
				return err
			}
			next.Handed.AgentHead = head
		}
		return news.writeTo(next)
	})
}

// gitNews are the edits that bring an agent's git folder up to a new clone.
type gitNews struct {
	*run
	ctx   context.Context
	dir   string   // the clone
	into  store.ID // the agent's git folder
	edits map[string]tree.Entry
}

func (n *gitNews) put(path string, content []byte) (err error) {
	n.edits[path], err = n.forest.WithContent(n.ctx, touched(tree.Entry{Mode: unix.S_IFREG | 0o644}, tree.Entry{}), content)
	return err
}

// addHistory adds the packs, the shallow ends and the tags that the agent's folder lacks.
func (n *gitNews) addHistory(head string) error {
	packs, err := n.forest.Folder(filepath.Join(n.dir, "news"), os.DevNull, tree.Private).Scan(n.ctx, nil)
	if err != nil {
		return err
	}
	files, err := n.forest.Entries(packs)
	if err != nil {
		return err
	}
	for _, file := range files {
		n.edits["objects/pack/"+file.Name] = file
	}
	ends, had, err := n.newLines("shallow")
	if len(ends) > 0 && err == nil {
		err = n.put("shallow", slices.Concat(had, []byte(strings.Join(ends, ""))))
	}
	refs, _, unread := n.newLines("packed-refs")
	for _, line := range refs {
		if id, ref, _ := strings.Cut(strings.TrimSpace(line), " "); strings.HasPrefix(ref, "refs/tags/") {
			err = errors.Join(err, n.put(ref, []byte(id+"\n")))
		}
	}
	return errors.Join(err, unread, n.put(personsRef, []byte(head+"\n")))
}

// newLines returns the lines of a file of the clone that the agent's lacks, and what that holds.
func (n *gitNews) newLines(name string) (lines []string, had []byte, err error) {
	text, err := os.ReadFile(filepath.Join(n.dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, nil
	}
	had, unread := n.readGitFile(n.into, name)
	known := slices.Sorted(strings.Lines(string(had)))
	return slices.DeleteFunc(slices.Collect(strings.Lines(string(text))), func(line string) bool {
		_, found := slices.BinarySearch(known, line)
		return found
	}), had, errors.Join(err, unread)
}

// mayMove reports whether the agent's branch and index hold nothing that only they have.
func (n *gitNews) mayMove(next *state, behind bool, agentHead string) (bool, error) {
	if !behind { // as after a squash or a rebase
		untaken, err := n.workSince(next.Lineage.Base, next.passedTrees())
		if err != nil || len(untaken.changes) > 0 || agentHead != next.Handed.AgentHead {
			return false, err
		}
	}
	for _, unfinished := range []string{"MERGE_HEAD", "CHERRY_PICK_HEAD", "BISECT_LOG", "rebase-merge", "rebase-apply"} {
		if e, err := n.forest.Lookup(n.into, unfinished); e.Exists() || err != nil {
			return false, err
		}
	}
	// An ignored file is work only while the agent's index has it.
	with, err := n.workSince(next.Lineage.Base, next.Trees)
	if err != nil {
		return false, err
	}
	unstaged, err := n.view(next.Trees[workTree], nil)
	if err != nil {
		return false, err
	}
	for _, c := range with.changes {
		if counts, err := unstaged.counts(c.Path); !counts || err != nil {
			return false, err
		}
	}
	return true, nil
}

func (n *gitNews) moveBranch(head string) error {
	text, err := n.readGitFile(n.into, "HEAD")
	index, unread := os.ReadFile(filepath.Join(n.dir, "index"))
	if err := errors.Join(err, unread); err != nil {
		return err
	}
	ref := strings.TrimPrefix(string(bytes.TrimSpace(text)), "ref: ")
	if !strings.HasPrefix(ref, "refs/heads/") || !fs.ValidPath(ref) || len(ref) > 200 || strings.ContainsRune(ref, 0) {
		ref = "HEAD"
	}
	return errors.Join(n.put(ref, []byte(head+"\n")), n.put("index", index))
}

func (n *gitNews) writeTo(next *state) error {
	id, err := n.forest.Edit(n.into, n.edits, n.into)
	if next.Trees = maps.Clone(next.Trees); err != nil || n.opts.InPlace {
		next.Trees[gitTree] = id
		return err
	}
	folder, err := n.forest.Lookup(next.Trees[workTree], ".git")
	if err != nil {
		return err
	}
	folder.ID = id
	next.Trees[workTree], err = n.forest.Edit(next.Trees[workTree], map[string]tree.Entry{".git": folder}, next.Trees[workTree])
	return err
}
