package trace

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"sbx/checkpoint/hostgit"
	"sbx/internal/lazy"
)

var (
	servesLine   = lazy.Regexp(`(?im)^serves:(.*)`)
	verifiedLine = lazy.Regexp(`(?im)^verified:[ \t]*\S`)
)

// CheckCommit checks the message of one commit.
func (r *Report) CheckCommit(name, message string) {
	r.Commits++
	r.require(verifiedLine().MatchString(message), name, "it has no `Verified:` line that says how")
	ids := IDs(strings.Join(servesLine().FindAllString(message, -1), " "))
	r.require(len(ids) > 0, name, "it has no `Serves:` line with an id")
	for _, id := range ids {
		status, isDecision := r.statuses[id]
		r.require(r.Defines(id), name, "it serves %s, which is not defined", id)
		r.require(!isDecision || status == accepted, name, "it serves %s, which is not accepted", id)
	}
}

// CheckFolder checks the project in dir, and the commits in a range if one is given.
func CheckFolder(ctx context.Context, dir, commits string) (*Report, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return nil, err
	}
	r := Check(os.DirFS(dir))
	if commits != "" {
		r.checkCommits(ctx, dir, commits)
	}
	return r, nil
}

// checkCommits leaves out merges.
func (r *Report) checkCommits(ctx context.Context, dir, commits string) {
	git, err := hostgit.Find(dir)
	log := ""
	if err == nil {
		log, err = git.Output(ctx, "-C", dir, "log", "-z", "--no-merges", "--no-show-signature", "--format=%h %B", "--end-of-options", commits, "--")
	}
	if err != nil {
		r.broken(commits, "git cannot read it: %v", err)
		return
	}
	r.require(log != "", commits, "it holds no commits")
	for commit := range strings.FieldsFuncSeq(log, func(r rune) bool { return r == 0 }) {
		id, message, _ := strings.Cut(commit, " ")
		r.CheckCommit("commit "+id, message)
	}
}
