package forge

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sbx/checkpoint/gitobj"
	"sbx/checkpoint/hostgit"
	"sbx/internal/paths"
	"sbx/internal/render"
	"sbx/internal/scratch"
)

// after returns, oldest first, the commits up to head that came after some work, and whether they are all that tip lacks.
func (l Local) after(ctx context.Context, beneath Work, head, tip string) (commits []string, alone bool, err error) {
	parents, err := l.parents(ctx, head+"\n^"+tip+"\n")
	for id := head; parents[id] != nil; {
		onIt := slices.DeleteFunc(slices.Clone(parents[id]), func(parent string) bool { return !l.has(ctx, parent, beneath) })
		if len(onIt) == 0 {
			break
		}
		if len(parents[id]) == 1 {
			commits = append(commits, id)
		}
		id = onIt[max(0, slices.IndexFunc(onIt, func(parent string) bool { return parents[parent] != nil }))]
	}
	maps.DeleteFunc(parents, func(_ string, of []string) bool { return len(of) > 1 })
	slices.Reverse(commits)
	return commits, len(commits) == len(parents), err
}

// A conflict lists the paths in which commits do not apply.
type conflict []string

func (c conflict) Error() string { return "it conflicts in " + render.Some(c) }

// rebase makes commits anew on tip, with git's plumbing alone, and returns the last. Given a head that
// must stay in the history, it merges tip into that instead, from the point where the commits begin.
func (l Local) rebase(ctx context.Context, commits []string, tip, head string) (_ string, err error) {
	repo, err := l.Git.Inspect(ctx, l.Dir)
	if err != nil {
		return "", err
	}
	dir, remove, err := scratch.Folder()
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, remove()) }()
	git, err := l.Git.Init(dir, repo.Format)
	if err != nil {
		return "", err
	}
	git = git.WritingTo(repo)
	if head != "" {
		c, err := pick(ctx, git, tip, commits[0]+"^", head)
		if err != nil {
			return "", err
		}
		return git.Write(ctx, head, hostgit.Commit{Committer: repo.Signature(), Message: "Merge the earlier work as it was taken\n", Files: c.Files, Merges: tip})
	}
	for _, id := range commits {
		c, err := pick(ctx, git, id, id+"^", tip)
		if c.Committer = repo.Signature(); err == nil && len(c.Files) > 0 {
			tip, err = git.Write(ctx, tip, c)
		}
		if err != nil {
			return "", err
		}
	}
	return tip, nil
}

// pick returns a commit with all that it changes since from, as that would be on another parent.
func pick(ctx context.Context, git hostgit.Git, id, from, onto string) (c hostgit.Commit, err error) {
	raw, errRaw := git.Output(ctx, "cat-file", "commit", id)
	header, message, _ := strings.Cut(raw, "\n\n")
	_, header, _ = strings.Cut(header, "\nauthor ")
	c.Author, _, _ = strings.Cut(header, "\n")
	c.Message = message + "\n"
	c.Files, err = git.Changed(ctx, from, id)
	names := slices.Sorted(maps.Keys(c.Files))
	before, errBefore := git.Files(ctx, from, names...)
	theirs, errTheirs := git.Changed(ctx, from, onto)
	if err := errors.Join(errRaw, err, errBefore, errTheirs); err != nil {
		return c, err
	}
	if len(theirs) > 0 {
		c.Message = qualified(c.Message, id)
	}
	var conflicts conflict
	for _, path := range names {
		clean := true
		switch their, changed := theirs[path]; {
		case !changed:
			clean = c.Files[path].Mode == 0 || !clashes(path, theirs)
		case their.Same(c.Files[path]):
			delete(c.Files, path)
		default:
			if c.Files[path], clean, err = merge(ctx, git, before[path], their, c.Files[path]); err != nil {
				return c, err
			}
		}
		if !clean {
			conflicts = append(conflicts, path)
		}
	}
	if conflicts != nil {
		return c, conflicts
	}
	return c, nil
}

// qualified returns the message of a commit that comes to lie on other files than those with which it was verified.
func qualified(message, id string) string {
	var text strings.Builder
	for line := range strings.Lines(message) {
		if strings.HasPrefix(line, "Verified: ") {
			line = fmt.Sprintf("%s (on %.12s, before a rebase)\n", strings.TrimSuffix(line, "\n"), id)
		}
		text.WriteString(line)
	}
	return text.String()
}

// clashes reports whether others has a file where path needs a folder, or the other way round.
func clashes(path string, others map[string]hostgit.File) bool {
	for other, file := range others {
		if file.Mode != 0 && (paths.Within(path, other) || paths.Within(other, path)) {
			return true
		}
	}
	return false
}

func merge(ctx context.Context, git hostgit.Git, base, theirs, ours hostgit.File) (merged hostgit.File, clean bool, err error) {
	var texts [3]bounded
	for i, file := range []hostgit.File{base, theirs, ours} {
		if !file.Regular() {
			return merged, false, nil
		}
		if err := git.Run(ctx, nil, &texts[i], "cat-file", "blob", file.ID); err != nil {
			return merged, false, err
		}
	}
	text, clean, err := git.MergeText(ctx, []byte(texts[0].data.String()), []byte(texts[1].data.String()), []byte(texts[2].data.String()))
	if merged = (hostgit.File{Mode: ours.Mode, Content: gitobj.Bytes(text)}); ours.Mode == base.Mode {
		merged.Mode = theirs.Mode
	}
	return merged, clean, err
}
