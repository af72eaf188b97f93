package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"sbx/internal/render"
)

// Outline words all that approving the catalogue would order.
func (p *Plan) Outline(f Facts) string {
	lines := []string{p.File + " orders this. Its commands run only in a container."}
	add := func(indent, format string, args ...any) {
		lines = append(lines, indent+render.Line(fmt.Sprintf(format, args...), 4000))
	}
	for _, t := range p.Tasks {
		add("", "%s (%s, %s)  %s", t.ID, t.Phase, t.Type, t.Name())
		switch {
		case t.settled():
			add("    ", "counts as %s already: %s", map[bool]State{true: Done, false: Retired}[t.Done], t.Evidence+t.Note)
		case len(t.Missing()) > 0:
			add("    ", "is not started, since it lacks %s", strings.Join(t.Missing(), ", "))
		case t.Type != OwnerType:
			add("    ", "may change %s; must pass `%s`", strings.Join(t.Allowed, " "), strings.Join(t.Validation, "`, `"))
		}
	}
	for _, g := range p.Harness.Gates {
		add("", "gate %s, on %s: %s", g.Name, strings.Join(g.Paths, " "), strings.TrimSpace(g.Command+" "+g.Review))
	}
	for _, file := range slices.Sorted(maps.Keys(f.Documents)) {
		switch sum := f.Documents[file]; {
		case sum == "":
			add("", "authority: %s, which is not there", file)
		case f.Approval.Sum != "" && sum != f.Approval.Documents[file]:
			add("", "authority: %s, which has changed", file)
		default:
			add("", "authority: %s", file)
		}
	}
	return strings.Join(lines, "\n")
}
