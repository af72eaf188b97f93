package plan

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"sbx/checkpoint"
	"sbx/checkpoint/rules"
	"sbx/internal/config"
)

// The horizon is how many tasks of a catalogue are ready at once.
const (
	leastHorizon = 3
	mostHorizon  = 5
)

func (p *Plan) readCatalog(top node) {
	top.object()
	horizon := top.at("horizon")
	if p.Horizon, _ = strconv.Atoi(cmp.Or(horizon.text(), strconv.Itoa(mostHorizon))); p.Horizon < leastHorizon || p.Horizon > mostHorizon {
		horizon.fail(`"horizon" must be a number from %d to %d, with no point`, leastHorizon, mostHorizon)
	}
	if harness := top.at("harness"); harness.present() {
		p.Harness = readHarness(harness)
	}
	for _, entry := range top.at("phases").items() {
		if len(p.Phases) == mostPhases {
			entry.fail("a plan holds at most %d phases: split it", mostPhases)
			break
		}
		phase := Phase{entry.object().at("id").text(), entry.at("title").text(), entry.at("gate").text()}
		if phase.ID == "" || p.phaseIndex(phase.ID) >= 0 {
			entry.fail(`each phase needs an "id" of its own`)
		}
		p.Phases = append(p.Phases, phase)
	}
	if len(p.Phases) == 0 {
		top.fail(`"phases" is missing: list at least one, as in "phases": [{"id": "P1"}]`)
	}
	p.readTasks(top.at("tasks"), p.readRecord)
	for _, t := range p.Tasks {
		if !t.settled() {
			t.entry.at("allowed_paths").checkPatterns()
			t.entry.at("forbidden_paths").checkPatterns()
		}
	}
}

func (p *Plan) readRecord(n node, _ int) Task {
	t := Task{
		ID: n.at("id").text(), Title: n.at("title").text(), Phase: n.at("phase").text(), Type: strings.ToLower(n.at("type").text()),
		Difficulty: n.at("difficulty").difficulty(), Dependencies: n.at("dependencies").texts(), Authority: n.at("authority").texts(),
		Allowed: n.at("allowed_paths").patterns(), Forbidden: n.at("forbidden_paths").patterns(), Deliverable: n.at("deliverable").text(),
		Acceptance: n.at("acceptance").texts(), Validation: n.at("validation").texts(), Stop: n.at("stop").text(),
		keys: statusKeys{"done", "evidence", "note"},
	}
	if t.Phase != "" && p.phaseIndex(t.Phase) < 0 {
		n.at("phase").fail(`the phase %q is not in "phases": add it there`, t.Phase)
	}
	if t.Difficulty != "" && !slices.Contains(config.Difficulties(), t.Difficulty) {
		n.at("difficulty").fail(`"difficulty" must be one of %q`, config.Difficulties())
	}
	for _, file := range t.Documents() {
		if !filepath.IsLocal(file) {
			n.at("authority").fail("the document %q must be a path inside the project", file)
		}
	}
	return t
}

func (n node) patterns() []string {
	patterns := n.texts()
	for i, text := range patterns {
		patterns[i], _ = config.ParsePattern(text) // a task that is settled may keep one that selects nothing
	}
	return patterns
}

func (n node) checkPatterns() {
	for _, text := range n.texts() {
		if _, err := config.ParsePattern(text); err != nil {
			n.fail("%v", err)
		}
	}
}

// only refuses other keys where a misspelt one would switch a gate off.
func (n node) only(keys ...string) node {
	for _, m := range n.object().members() {
		if !slices.Contains(keys, nameOf(m)) {
			node{m.Name, "", n.r}.fail("the key %q is unknown here: write one of %q", nameOf(m), keys)
		}
	}
	return n
}

func readHarness(n node) Harness {
	n.only("roles", "regression", "boundaries", "gates")
	h := Harness{Regression: n.at("regression").flag(), Boundaries: n.at("boundaries").flag()}
	for _, entry := range n.at("roles").items() {
		r := Role{entry.only("name", "tools", "prompt").at("name").text(), entry.at("tools").texts(), entry.at("prompt").text()}
		if _, twice := h.Role(r.Name); twice || !slices.Contains([]string{Scoper, Implementer, Reviewer}, r.Name) {
			entry.fail(`a role's "name" is %s, %s or %s, each at most once`, Scoper, Implementer, Reviewer)
		}
		if slices.ContainsFunc(r.Tools, func(tool string) bool { return !slices.Contains(Tools(), tool) }) {
			entry.at("tools").fail("the tools are %q", Tools())
		}
		h.Roles = append(h.Roles, r)
	}
	for _, entry := range n.at("gates").items() {
		entry.only("name", "paths", "command", "review").at("paths").checkPatterns()
		g := Gate{entry.at("name").text(), entry.at("paths").patterns(), entry.at("command").text(), entry.at("review").text()}
		if g.Name == "" || g.Command+g.Review == "" {
			entry.fail(`a gate needs a "name", and a "command" or a "review"`)
		}
		h.Gates = append(h.Gates, g)
	}
	return h
}

func (p *Plan) phaseIndex(id string) int {
	return slices.IndexFunc(p.Phases, func(phase Phase) bool { return phase.ID == id })
}

// TasksOf returns the tasks of a phase.
func (p *Plan) TasksOf(phase string) []Task {
	return slices.DeleteFunc(slices.Clone(p.Tasks), func(t Task) bool { return t.Phase != phase })
}

// IsLast reports whether no other task of its phase is still to be done. A list is one phase.
func (p *Plan) IsLast(t Task) bool {
	return !slices.ContainsFunc(p.Tasks, func(other Task) bool { return other.Phase == t.Phase && other.ID != t.ID && !other.settled() })
}

// Milestone returns the criteria of a task's whole phase, if the harness has boundaries and the task is the last to be done in it.
func (p *Plan) Milestone(t Task) (criteria string) {
	if !p.Harness.Boundaries || !p.IsLast(t) {
		return ""
	}
	for _, t := range slices.DeleteFunc(p.TasksOf(t.Phase), Task.Retired) {
		criteria += t.Criteria() + "\n"
	}
	return criteria
}

// Judges reports whether the gate applies to these edits.
func (g Gate) Judges(edits []checkpoint.Edit) bool {
	paths := rules.NewPatterns(g.Paths...)
	return len(g.Paths) == 0 || slices.ContainsFunc(edits, func(e checkpoint.Edit) bool { return paths.Covers(e.Path, false) || paths.Covers(e.Path, e.Link) })
}

// Documents returns the files that the task cites as its authority.
func (t Task) Documents() (files []string) {
	for _, cited := range t.Authority {
		file, _, _ := strings.Cut(cited, "#")
		files = append(files, path.Clean(strings.TrimSpace(file)))
	}
	return files
}

// Missing names the fields that a record lacks. Two may be empty but must be there, so that a misspelt key shows.
func (t Task) Missing() (fields []string) {
	isOwners := t.Type == OwnerType
	for _, field := range []struct {
		name string
		has  bool
	}{
		{"phase", t.Phase != ""}, {"type", t.Type != ""}, {"dependencies", t.Dependencies != nil}, {"authority", len(t.Authority) > 0},
		{"allowed_paths", len(t.Allowed) > 0 || isOwners}, {"forbidden_paths", t.Forbidden != nil || isOwners}, {"deliverable", t.Deliverable != ""},
		{"acceptance", len(t.Acceptance) > 0}, {"validation", len(t.Validation) > 0 || isOwners}, {"stop", t.Stop != "" || isOwners},
	} {
		if !field.has {
			fields = append(fields, field.name)
		}
	}
	return fields
}
