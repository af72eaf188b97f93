package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sbx/checkpoint/hostgit"
	"sbx/internal/record"
)

// Traced returns the names of the runs that have step commits in a store, whatever else is left of them.
func Traced(store string) (names []string) {
	for _, repository := range stepRepositories(store) {
		refs, _ := os.ReadDir(filepath.Join(repository, "refs", "heads")) // absent before the first commit
		for _, ref := range refs {
			if !strings.HasSuffix(ref.Name(), ".lock") {
				names = append(names, ref.Name())
			}
		}
	}
	return names
}

func stepRepositories(store string) []string {
	names, _ := fs.Glob(os.DirFS(store), "*.git") // the pattern is sound
	for i, name := range names {
		names[i] = filepath.Join(store, name)
	}
	return names
}

// RecordHeads returns the heads in the Record: trailers of a run's step commits, and of the commits that it
// handed back. It needs no lock, and uses whatever is left of the run. Created may be zero.
func RecordHeads(ctx context.Context, o Options, created time.Time) (heads []record.Head, err error) {
	repositories := stepRepositories(o.Store)
	if len(repositories) == 0 && created.IsZero() {
		return nil, nil
	}
	git, err := hostgit.Find(o.Project)
	if err != nil {
		return nil, err
	}
	for _, repository := range repositories {
		found, unread := trailers(ctx, git.Own(repository), stepCommit, "rev-list", "--ignore-missing", "refs/heads/"+o.Name)
		heads, err = append(heads, found...), errors.Join(err, unread)
	}
	commits, unread := handedCommits(o, created)
	if len(commits) == 0 || unread != nil {
		return heads, errors.Join(err, unread)
	}
	if git.Run(ctx, nil, nil, "-C", o.Project, "rev-parse", "--git-dir") != nil { // the repository is gone
		return heads, errors.Join(err, ctx.Err())
	}
	found, unread := trailers(ctx, git, "your repository's commit", append([]string{"-C", o.Project, "rev-list", "--no-walk", "--ignore-missing"}, commits...)...)
	return append(found, heads...), errors.Join(err, unread)
}

// handedCommits returns the arguments by which git finds what the run handed back. A branch may come from a clone or
// from another run of that name, and so may the commits beneath it. So names count only once the journal is gone.
func handedCommits(o Options, created time.Time) (commits []string, err error) {
	all, err := everHanded(o.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		if created.IsZero() {
			return nil, nil
		}
		branch := "refs/heads/sbx/" + o.Name
		return []string{fmt.Sprint("--max-age=", created.Unix()), branch, branch + "-wip"}, nil
	}
	for _, h := range all {
		commits = append(commits, h.Done.Commit, h.WIP.Commit)
	}
	slices.Sort(commits)
	return slices.DeleteFunc(slices.Compact(commits), func(id string) bool { return id == "" }), err
}

const stepCommit = "step commit"

// trailers reads commits in the raw format, which shows a parent even where thinning has dropped it.
func trailers(ctx context.Context, git hostgit.Git, what string, revList ...string) (heads []record.Head, err error) {
	out, err := git.Output(ctx, append(revList, "--encoding=UTF-8", "--format=raw", "--")...)
	for commit := range strings.SplitSeq("\n"+out, "\ncommit ") {
		// A run that failed to start leaves its first commit behind, and no record.
		if what == stepCommit && !strings.Contains(commit, "\nparent ") {
			continue
		}
		for line := range strings.Lines(commit) {
			if text, isTrailer := strings.CutPrefix(line, "    Record: "); isTrailer {
				if head, ok := record.ParseHead(strings.TrimSpace(text), fmt.Sprintf("%s %.12s", what, commit)); ok {
					heads = append(heads, head)
				}
			}
		}
	}
	return heads, err
}
