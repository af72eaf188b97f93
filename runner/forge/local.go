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
	"sbx/checkpoint/rules"
	"sbx/internal/record"
	"sbx/internal/render"
)

// maxPack bounds a push, which is held in memory.
const maxPack = 512 << 20

// Local is the person's repository.
type Local struct {
	Git    hostgit.Git
	Dir    string
	Hidden []string // gitignore patterns of what must not leave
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

// pack returns the objects that lead from theirs, where known here, to commit.
func (l Local) pack(ctx context.Context, commit string, theirs []string) ([]byte, error) {
	run := func(input string, args ...string) ([]byte, error) {
		var out bounded
		err := l.Git.Run(ctx, strings.NewReader(input), &out, append([]string{"-C", l.Dir}, args...)...)
		return out.data.Bytes(), err
	}
	known, err := run(strings.Join(theirs, "\n")+"\n", "cat-file", "--batch-check=%(objectname)")
	if err != nil {
		return nil, err
	}
	revisions := commit + "\n"
	for line := range strings.Lines(string(known)) {
		if !strings.Contains(line, " ") { // else it is missing
			revisions += "^" + line
		}
	}
	touched, err := run(revisions, "log", "--stdin", "--no-show-signature", "--format=", "--name-only", "--no-renames", "--relative", "--root", "--diff-merges=combined", "-z")
	if err != nil {
		return nil, err
	}
	hidden := rules.NewPatterns(l.Hidden...)
	for file := range strings.SplitSeq(string(touched), "\x00") {
		if file != "" && hidden.Covers(file, false) {
			return nil, refuse("beneath the work are commits of yours that the forge lacks, and they touch the hidden path %s: push them yourself first", render.Name(file))
		}
	}
	return run(revisions, "pack-objects", "--revs", "--stdout", "--quiet")
}

type bounded struct{ data bytes.Buffer }

func (b *bounded) Write(data []byte) (int, error) {
	if b.data.Len()+len(data) > maxPack {
		return 0, fmt.Errorf("the push is over %s: push the branch yourself", render.Size(maxPack))
	}
	return b.data.Write(data)
}
