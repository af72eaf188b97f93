package chain

import (
	"slices"
	"strings"

	"sbx/runner/plan"
)

func (a *audit) roadmap() []row {
	p := a.page(RoadmapFile)
	if p == nil {
		return nil
	}
	rows := p.rows(0, len(p.lines))
	a.require(len(rows) > 0, p.at(1), "there is no phase: write a table of id, title, gate and sources")
	return rows
}

func (a *audit) checkRoadmap() {
	rows := a.roadmap()
	lines, cited := map[string]int{}, map[string]bool{}
	for _, r := range rows {
		id, sources := r.cell(0), list(r.cell(3))
		if id == "" || r.cell(1) == "" || r.cell(2) == "" || len(sources) == 0 {
			a.fail(r.place, "a phase needs four cells: id, title, what the person looks at in its gate, and sources")
			continue
		}
		a.require(lines[id] == 0, r.place, "%s is also on line %d: give each its own id", id, lines[id])
		lines[id] = r.line
		for _, source := range sources {
			cited[a.checkCitation(r.place, id, source)] = true
		}
	}
	if len(rows) == 0 {
		return
	}
	text := strings.Join(a.page(RoadmapFile).lines, "\n")
	for _, source := range a.Sources {
		a.require(cited[source] || strings.Contains(text, source), rows[0].place, "no phase draws on %s: cite it, or say below the table why it calls for no work", source)
	}
}

// checkPhases holds a catalogue to the roadmap.
func (a *audit) checkPhases(p *plan.Plan) {
	var mapped, listed []string
	for _, r := range a.roadmap() {
		mapped = append(mapped, r.cell(0))
	}
	for _, phase := range p.Phases {
		listed = append(listed, phase.ID)
	}
	a.require(slices.Equal(mapped, listed), place{p.File, 1}, "the phases must be those of %s, in its order: %s", RoadmapFile, strings.Join(mapped, ", "))
}
