package chain

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"sbx/checkpoint"
	"sbx/checkpoint/rules"
	"sbx/internal/lazy"
	"sbx/runner/plan"
)

// A size is a harness that suits so many tasks.
type size string

const (
	small  size = "under 15 tasks: one loop, with no roles, regression, boundaries or gates"
	medium size = `15 to 50 tasks: the roles scoper, implementer and reviewer, and "regression": true`
	large  size = `over 50 tasks: those three roles, "regression": true and "boundaries": true`
)

func sizeFor(tasks int) size {
	switch {
	case tasks < 15:
		return small
	case tasks <= 50:
		return medium
	}
	return large
}

// sizeOf is empty for a harness that is none of the three.
func sizeOf(h plan.Harness) size {
	switch {
	case len(h.Roles)+len(h.Gates) == 0 && !h.Regression && !h.Boundaries:
		return small
	case len(h.Roles) < 3 || !h.Regression:
		return ""
	case h.Boundaries:
		return large
	}
	return medium
}

// draft returns what the catalogue has so far, and whether it could be read.
func (a *audit) draft() (plan.Draft, bool) {
	data := a.data(plan.CatalogFile)
	if data == nil {
		return plan.Draft{}, false
	}
	d, err := plan.ParseDraft(data)
	return d, !a.failed(plan.CatalogFile, err)
}

// Harness returns the catalogue's harness, as far as it can be read.
func (p Project) Harness() plan.Draft {
	d, _ := p.audit(nil).draft()
	return d
}

func (a *audit) checkHarness() {
	d, readable := a.draft()
	if !readable {
		return
	}
	at := place{plan.CatalogFile, max(1, d.Line)}
	a.require(sizeOf(d.Harness) != "", at, "the harness has none of the three sizes, which are for %s; for %s; for %s", small, medium, large)
	for _, r := range d.Harness.Roles {
		for _, tool := range needs(r) {
			a.require(r.May(tool) || tool == "edit" && r.May("write"), at, "the %s needs the tool %q, which it lacks", r.Name, tool)
		}
		for _, file := range writtenPages(r) {
			a.require(r.Name == plan.Implementer || a.Has(file), at, "the %s is to write %s, which nobody would read, since its copy is thrown away: have that said in its summary", r.Name, file)
		}
	}
	for _, g := range d.Harness.Gates {
		a.require(len(a.guarded(g)) > 0, at, `the gate %q guards nothing: its "paths" must match a file that the project has`, g.Name)
		a.require(g.Command == "" || !plan.CannotFail(g.Command), at, "the gate %q cannot fail", g.Name)
	}
	if a.before != nil && a.orders() != a.before.orders {
		a.fail(at, `the phases or the tasks were changed: this stage changes only "harness"`)
	}
}

// orders sums the catalogue up, but for its harness.
func (a *audit) orders() string {
	p := a.Project.audit(nil).catalog()
	if p == nil {
		return ""
	}
	p.Harness = plan.Harness{}
	return p.Sum()
}

// An order in a role's prompt opens a sentence, or follows "must" or the like.
var order = lazy.Regexp(`(?im)(?:^[\s*-]*|[.;:!]\s+|\b(?:then|always|must|first|should),?\s+)((?:read|search|grep|run|execute|edit|modify|fix)\b|(?:write|create|save)\b[^.;\n]*(?:\bfiles?\b|\w/|\.\w))`)

// needs returns the tools that a role's part and its prompt call for.
func needs(r plan.Role) []string {
	tools := map[string][]string{plan.Scoper: {"read"}, plan.Implementer: {"read", "write", "run"}, plan.Reviewer: {"read", "run"}}[r.Name]
	toolFor := map[string]string{
		"read": "read", "search": "search", "grep": "search", "run": "run", "execute": "run",
		"edit": "edit", "modify": "edit", "fix": "edit", "write": "write", "create": "write", "save": "write",
	}
	for _, found := range order().FindAllStringSubmatchIndex(r.Prompt, -1) {
		if tool, known := toolFor[words(r.Prompt[found[2]:found[3]])[0]]; known {
			tools = append(tools, tool)
		}
	}
	return tools
}

var pageOrder = lazy.Regexp("(?i)^(?:write|create|save)\\b(?:[^.;\\n]*? (?:to|in|into|as))? `?([\\w./-]+\\.(?:md|txt|json|log))\\b")

// writtenPages returns the files for others to read that a role's prompt has it write.
func writtenPages(r plan.Role) (files []string) {
	for _, found := range order().FindAllStringSubmatchIndex(r.Prompt, -1) {
		if page := pageOrder().FindStringSubmatch(r.Prompt[found[2]:]); page != nil {
			files = append(files, path.Clean(page[1]))
		}
	}
	return files
}

// guarded returns some of the files under a gate's paths.
func (a *audit) guarded(g plan.Gate) (files []string) {
	patterns := rules.NewPatterns(g.Paths...)
	_ = fs.WalkDir(a.Root, ".", func(name string, entry fs.DirEntry, err error) error { // what cannot be read is not guarded
		switch {
		case err != nil || entry.IsDir() && (name == ".git" || entry.Name() == "node_modules"):
			return fs.SkipDir
		case len(files) >= 200:
			return fs.SkipAll
		case !entry.IsDir() && patterns.Covers(name, false):
			files = append(files, name)
		}
		return nil
	})
	return files
}

// checkFit holds the harness against the plan that was written after it.
func (a *audit) checkFit() {
	a.checkHarness()
	p := a.catalog()
	if p == nil {
		return
	}
	at := place{plan.CatalogFile, max(1, a.Harness().Line)}
	tasks := slices.DeleteFunc(slices.Clone(p.Tasks), plan.Task.Retired)
	a.require(sizeOf(p.Harness) == sizeFor(len(tasks)), at, "the harness has the wrong size for a plan of %d, which needs that for %s", len(tasks), sizeFor(len(tasks)))
	for _, g := range p.Harness.Gates {
		files := a.guarded(g)
		a.require(slices.ContainsFunc(tasks, func(t plan.Task) bool { return reaches(p, t, g, files) }),
			at, "the gate %q can never be reached, since no task may change %s: remove it", g.Name, strings.Join(g.Paths, " "))
	}
	if sizeFor(len(tasks)) != small {
		a.checkMigrations(at, p, tasks)
	}
}

// checkMigrations wants a gate on them, where the project has some and a task may change them.
func (a *audit) checkMigrations(at place, p *plan.Plan, tasks []plan.Task) {
	var unguarded string
	for _, file := range a.guarded(plan.Gate{Paths: []string{"migrations/", "**/db/migrate/", "**/alembic/versions/"}}) {
		changes := func(t plan.Task) bool { return mayChangeOne(p, t, []checkpoint.Edit{{Path: file}}) }
		guards := func(g plan.Gate) bool { return rules.NewPatterns(g.Paths...).Covers(file, false) }
		if !slices.ContainsFunc(tasks, changes) {
			continue
		}
		if slices.ContainsFunc(p.Harness.Gates, guards) {
			return
		}
		unguarded = file
	}
	a.require(unguarded == "", at, "the plan may change migrations, such as %s, and no gate guards them: add one", unguarded)
}

func mayChangeOne(p *plan.Plan, t plan.Task, edits []checkpoint.Edit) bool {
	return t.Type != plan.OwnerType && len(t.Allowed) > 0 && len(p.Bounds(t, nil).Outside(edits)) < len(edits)
}

// reaches reports whether a task may change a file that a gate guards, or add one.
func reaches(p *plan.Plan, t plan.Task, g plan.Gate, files []string) bool {
	files = slices.Clone(files)
	for _, allowed := range t.Allowed {
		for _, guarded := range g.Paths {
			ours, theirs := sample(allowed), sample(guarded)
			files = append(files, ours, theirs, path.Join(ours, theirs), path.Join(theirs, ours), path.Join(ours, path.Base(theirs)))
		}
	}
	patterns := rules.NewPatterns(g.Paths...)
	var edits []checkpoint.Edit
	for _, file := range files {
		if patterns.Covers(file, false) {
			edits = append(edits, checkpoint.Edit{Path: file})
		}
	}
	return mayChangeOne(p, t, edits)
}

// sample makes a path that a pattern matches.
func sample(pattern string) string {
	return strings.Trim(strings.NewReplacer("**", "x", "*", "x", "?", "x").Replace(pattern), "/")
}
