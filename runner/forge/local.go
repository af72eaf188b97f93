package forge

import (
	"bytes"
	"context"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"sbx/checkpoint/hostgit"
	"sbx/internal/record"
	"sbx/internal/render"
)

// maxPack bounds a push, which is held in memory.
const maxPack = 512 << 20

// Local is the person's repository.
type Local struct {
	Git hostgit.Git
	Dir string
	Own []string // the commits that the run has handed back; no others may leave
}

// Granted returns the forge of the first remote, origin before others, on which limits grant pull requests.
func (l Local) Granted(ctx context.Context, limits []record.Limit) (f Forge, found bool, err error) {
	settings, err := l.Git.Output(ctx, "-C", l.Dir, "config", "--local", "--list", "-z")
	for setting := range strings.SplitSeq(settings, "\x00") {
		key, address, _ := strings.Cut(setting, "\n")
		name, isRemote := strings.CutPrefix(key, "remote.")
		name, isURL := strings.CutSuffix(name, ".url")
		if !isRemote || !isURL || found && name != "origin" {
			continue
		}
		host, repository := splitRemote(address)
		for _, limit := range limits {
			authority, pattern, _ := strings.Cut(strings.ToLower(limit.Target), "/")
			matches, _ := path.Match(pattern, strings.ToLower(repository))
			if named, _, _ := strings.Cut(authority, ":"); limit.Outlet != record.PullRequests || named != host || !matches {
				continue
			}
			f, found = Forge{Host: authority, Repository: repository, Remote: name}, true
			if i := slices.IndexFunc(limit.Into, func(branch string) bool { return !strings.Contains(branch, "*") }); i >= 0 {
				f.Base = limit.Into[i]
			}
			break
		}
	}
	return f, found, err
}

// splitRemote reads a URL, or USER@HOST:PATH.
func splitRemote(address string) (host, repository string) {
	if !strings.Contains(address, "://") {
		address = "ssh://" + strings.Replace(address, ":", "/", 1)
	}
	u, err := url.Parse(address)
	if err != nil {
		return "", ""
	}
	return strings.ToLower(u.Hostname()), strings.TrimSuffix(strings.Trim(u.Path, "/"), ".git")
}

func (l Local) run(ctx context.Context, input string, args ...string) ([]byte, error) {
	var out bounded
	err := l.Git.Run(ctx, strings.NewReader(input), &out, append([]string{"-C", l.Dir}, args...)...)
	return out.data.Bytes(), err
}

// holds reports whether earlier is in the history of commit.
func (l Local) holds(ctx context.Context, commit, earlier string) bool {
	_, err := l.run(ctx, "", "merge-base", "--is-ancestor", earlier, commit)
	return err == nil
}

// pack returns the objects that lead from theirs, where known here, to the request's commit.
func (l Local) pack(ctx context.Context, r Request, theirs []string) ([]byte, error) {
	known, err := l.run(ctx, strings.Join(theirs, "\n")+"\n", "cat-file", "--batch-check=%(objectname)")
	if err != nil {
		return nil, err
	}
	revisions := []string{r.Commit + "\n"}
	for line := range strings.Lines(string(known)) {
		if !strings.Contains(line, " ") { // else it is missing
			revisions = append(revisions, line)
		}
	}
	leaving, err := l.run(ctx, strings.Join(revisions, "^"), "rev-list", "--stdin", "--parents")
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(leaving)) {
		if ids := strings.Fields(line); !l.owns(ctx, ids[0], ids[1:]) {
			return nil, refuse("beneath the work are changes of yours that the forge lacks, as in commit %.12s: to publish them, push %s yourself", ids[0], r.Branch)
		}
	}
	return l.run(ctx, strings.Join(revisions, "^"), "pack-objects", "--revs", "--stdout", "--quiet")
}

// owns counts in the merge by which a hand-back joins earlier work to the person's newer commits.
func (l Local) owns(ctx context.Context, commit string, parents []string) bool {
	return slices.Contains(l.Own, commit) || len(parents) == 2 && slices.Contains(l.Own, parents[1]) && !l.holds(ctx, "HEAD", commit)
}

type bounded struct{ data bytes.Buffer }

func (b *bounded) Write(data []byte) (int, error) {
	if b.data.Len()+len(data) > maxPack {
		return 0, fmt.Errorf("the push is over %s: push the branch yourself", render.Size(maxPack))
	}
	return b.data.Write(data)
}
