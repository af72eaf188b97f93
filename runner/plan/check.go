package plan

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sbx/checkpoint"
	"sbx/checkpoint/hostgit"
	"sbx/internal/render"
	"sbx/runner/gates"
)

// Bounds says where a task may change files: never in a plan or an authority document that is there.
func (p *Plan) Bounds(t Task, documents map[string]string) gates.Bounds {
	var kept []string
	for file, sum := range documents {
		if sum != "" {
			kept = append(kept, gates.Only(file))
		}
	}
	for _, file := range Files() {
		if p.IsCatalog() || file != p.File { // a list may grow
			kept = append(kept, "/"+file)
		}
	}
	slices.Sort(kept)
	return gates.Bounds{Allowed: t.Allowed, Forbidden: slices.Concat(t.Forbidden, kept)}
}

// Check is the guard alone: it finds what a version of a project has done to the plan of an earlier one that the rules forbid.
func Check(base, now Source, changed []string) ([]Finding, error) {
	old, _ := Load(base) // one that could not be read binds nothing
	p, err := Load(now)
	if wrong, is := errors.AsType[Finding](err); is {
		return []Finding{wrong}, nil
	}
	switch gone := errors.Is(err, ErrNone) || err == nil && old != nil && p.File != old.File; {
	case gone && old != nil:
		return []Finding{{File: old.File, Cause: "it was deleted"}}, nil
	case err != nil:
		return nil, err
	}
	findings := p.Unmeetable()
	var finished []Task
	for _, t := range p.Tasks {
		if was := cmp.Or(old, &Plan{}).Task(t.ID); !t.Done || t.Type == OwnerType {
			continue
		} else if was == nil || !was.Done {
			finished = append(finished, t)
		} else if was.Evidence == "" {
			continue
		}
		if t.Evidence == "" {
			findings = append(findings, Finding{p.File, t.Line, fmt.Sprintf("%s is marked with no %q: give the command and its result", t.ID, t.keys.evidence)})
		}
	}
	if old == nil {
		return findings, nil
	}
	var more []Finding
	if p.IsCatalog() {
		more, err = old.overreach(base, p, finished, changed)
	} else {
		more, err = old.rewriting(base, now, p)
	}
	return append(findings, more...), err
}

func (p *Plan) rewriting(base, now Source, later *Plan) ([]Finding, error) {
	findings := p.tampering(later)
	for _, t := range later.Tasks {
		if was := p.Task(t.ID); was != nil && was.Done && !t.Done && t.Note == "" && was.wording() == t.wording() {
			findings = append(findings, Finding{p.File, t.Line, fmt.Sprintf("%s no longer passes, and has no %q: say what broke", t.ID, t.keys.note)})
		}
	}
	beside, err := CompanionsOf(base, p.File)
	log, errBase := base(beside.Progress, MaxFile)
	grown, errNow := now(beside.Progress, MaxFile)
	if _, only := Growth(log, grown); !only {
		findings = append(findings, Finding{File: beside.Progress, Cause: "it was rewritten: keep what it held, and add at its end"})
	}
	return findings, cmp.Or(err, errBase, errNow)
}

// overreach holds a change that finishes tasks to their records as they were. One that finishes none may change the catalogue.
func (p *Plan) overreach(base Source, later *Plan, finished []Task, changed []string) (findings []Finding, err error) {
	if len(finished) == 0 {
		return nil, nil
	}
	if p.Sum() != later.Sum() {
		return []Finding{{File: p.File, Cause: "one change both finishes a task and alters the catalogue: make them two"}}, nil
	}
	documents, err := p.DocumentSums(base)
	outside := slices.DeleteFunc(slices.Clone(changed), func(file string) bool { return file == p.File || file == "STATE.md" || file == "CHOICES.md" })
	for _, t := range finished {
		if open := slices.Concat(later.OpenDependencies(t), t.Missing()); len(open) > 0 {
			findings = append(findings, Finding{p.File, t.Line, t.ID + " is marked done, but lacks " + render.Some(open)})
		}
		edits := make([]checkpoint.Edit, len(outside))
		for i, file := range outside {
			edits[i].Path = file
		}
		outside = p.Bounds(t, documents).Outside(edits)
	}
	for _, file := range outside {
		findings = append(findings, Finding{File: file, Cause: "it was changed, and is outside the allowed paths of the finished tasks"})
	}
	return findings, err
}

// CheckFolder is Check for the project in dir, a real path, against the point where it left a git ref.
// With no ref, that is HEAD if there is one.
func CheckFolder(ctx context.Context, dir, ref string) ([]Finding, error) {
	git, err := hostgit.Find(dir)
	if err != nil {
		return nil, err
	}
	ask := func(args ...string) (string, error) {
		return git.Output(ctx, append([]string{"-C", dir, "--literal-pathspecs"}, args...)...)
	}
	base, err := ask("merge-base", "--end-of-options", cmp.Or(ref, "HEAD"), "HEAD")
	if err != nil && ref != "" {
		return nil, fmt.Errorf("git finds no commit that HEAD shares with %q: check the name, and in CI fetch the whole history: %w", ref, err)
	} else if err != nil {
		return Check(func(string, int64) ([]byte, error) { return nil, nil }, Folder(dir), nil)
	}
	changed, errChanged := ask("diff", "--name-only", "--no-renames", "--relative", "-z", base, "--")
	untracked, err := ask("ls-files", "--others", "--exclude-standard", "-z")
	if err := cmp.Or(errChanged, err); err != nil {
		return nil, err
	}
	return Check(func(path string, limit int64) ([]byte, error) {
		if listed, err := ask("ls-tree", base, "--", path); !strings.HasPrefix(listed, "100") {
			return nil, err
		}
		data := bytes.NewBuffer([]byte{})
		err := git.Run(ctx, nil, data, "-C", dir, "cat-file", "blob", base+":./"+path)
		if int64(data.Len()) > limit {
			return nil, fmt.Errorf("%s is too large in %s", path, base)
		}
		return data.Bytes(), err
	}, Folder(dir), strings.FieldsFunc(changed+untracked, func(r rune) bool { return r == 0 }))
}
