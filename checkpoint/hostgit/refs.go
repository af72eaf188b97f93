package hostgit

import (
	"context"
	"strings"
)

// Resolve returns the id that name stands for, or "".
func (g Git) Resolve(ctx context.Context, name string) (string, error) {
	id, _, err := g.answer(ctx, "rev-parse", "-q", "--verify", name)
	return id, err
}

// Contains reports whether commit is in the history of head. It is not if either is empty or gone.
func (g Git) Contains(ctx context.Context, head, commit string) (bool, error) {
	if head == "" || commit == "" {
		return false, nil
	}
	if id, err := g.Resolve(ctx, commit+"^{commit}"); id == "" {
		return false, err
	}
	_, contained, err := g.answer(ctx, "merge-base", "--is-ancestor", commit, head)
	return contained, err
}

// Keeps reports whether any ref has commit in its history.
func (g Git) Keeps(ctx context.Context, commit string) (bool, error) {
	if id, err := g.Resolve(ctx, commit+"^{commit}"); id == "" {
		return false, err
	}
	ref, err := g.Output(ctx, "for-each-ref", "--count=1", "--contains="+commit)
	return ref != "", err
}

// A Branch is one of the person's branches.
type Branch struct {
	Commit string
	InUse  bool // it is checked out, or stands for another ref
}

// Branches returns all branches by their short names.
func (g Git) Branches(ctx context.Context) (map[string]Branch, error) {
	out, err := g.Output(ctx, "for-each-ref", "--format=%(refname:strip=2)%00%(objectname)%00%(symref)%(worktreepath)%00", "refs/heads")
	branches := map[string]Branch{}
	for rest := fields(out); len(rest) >= 3; rest = rest[3:] {
		branches[strings.TrimPrefix(rest[0], "\n")] = Branch{rest[1], rest[2] != ""}
	}
	return branches, err
}

// Move sets ref to commit, or deletes it if that is empty. It fails unless ref is at from; an empty from means absent.
func (g Git) Move(ctx context.Context, ref, from, commit, reason string) error {
	g = g.with("GIT_COMMITTER_NAME="+Name, "GIT_COMMITTER_EMAIL="+Email)
	if commit == "" {
		return g.Run(ctx, nil, nil, "update-ref", "-d", ref, from)
	}
	return g.Run(ctx, nil, nil, "update-ref", "-m", reason, ref, commit, from)
}

// The identity in commits where the person has none, and in the agent's git folder.
const (
	Name  = "sbx"
	Email = "sbx@localhost"
)
