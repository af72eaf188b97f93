package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"sbx/internal/config"
)

// wording is all of a task that must never change.
func (t Task) wording() string { return t.entry.canonical(t.keys.done, t.keys.evidence, t.keys.note) }

// tampering finds the features of p that a later version has deleted, moved or reworded.
func (p *Plan) tampering(later *Plan) (findings []Finding) {
	places, known := map[string][]int{}, map[string]bool{}
	for i, t := range later.Tasks {
		places[t.wording()] = append(places[t.wording()], i)
	}
	for _, t := range p.Tasks {
		known[t.wording()] = true
	}
	gone := 0
	for i, t := range p.Tasks {
		at, same := places[t.wording()], later.Task(t.ID)
		switch {
		case slices.Contains(at, i) || slices.Contains(at, i-gone) && gone > 0:
		case len(at) > 0 && len(later.Tasks) >= len(p.Tasks)-gone:
			findings = append(findings, Finding{p.File, later.Tasks[at[0]].Line, t.ID + " was moved: keep the order, and add new features at the end"})
		case len(at) == 0 && same != nil && !known[same.wording()]:
			findings = append(findings, Finding{p.File, same.Line, t.ID + " was reworded: keep it as it was, and add a new feature"})
		default:
			gone++
			findings = append(findings, Finding{File: p.File, Cause: fmt.Sprintf(`%s (%s) was deleted: keep it, with a note that begins "Retired:"`, t.ID, t.Name())})
		}
	}
	return findings
}

// Admit returns the list with the features that a worker's version of its file appends, none of them
// passing or retired, and says what else that version changed.
func (p *Plan) Admit(data []byte) (admitted *Plan, refused []string) {
	if string(data) == string(p.Bytes()) {
		return p, nil
	}
	if data == nil {
		return p, []string{p.File + " was removed"}
	}
	later, err := Parse(p.File, data)
	if err != nil {
		return p, []string{err.Error()}
	}
	for _, f := range p.tampering(later) {
		refused = append(refused, f.Error())
	}
	if len(refused) > 0 {
		return p, refused
	}
	var added []Task
	for i, t := range later.Tasks {
		old := Task{}
		if i < len(p.Tasks) {
			old = p.Tasks[i]
		}
		switch marked := t.Done != old.Done || t.Evidence != old.Evidence; {
		case marked:
			refused = append(refused, t.ID+" was marked, which only the supervisor does")
		case t.Note != old.Note && (i < len(p.Tasks) || t.Retired() || t.Regressed()):
			refused = append(refused, t.ID+" was given a note, which only the person and the supervisor do")
		case i >= len(p.Tasks):
			added = append(added, t)
		}
	}
	if admitted, err = p.appended(added); err != nil {
		return p, append(refused, err.Error())
	}
	if unmet := admitted.Unmeetable(); len(unmet) > len(p.Unmeetable()) {
		return p, append(refused, unmet[len(unmet)-1].Error())
	}
	return admitted, refused
}

// Unstarted returns what keeps a new list from being a fair start.
func (p *Plan) Unstarted() []Finding {
	findings := p.Unmeetable()
	for _, t := range p.Tasks {
		if t.settled() || t.Evidence != "" {
			findings = append(findings, Finding{p.File, t.Line, t.ID + " must begin as not passing, with no evidence, and not retired"})
		}
		if len(t.Acceptance) == 0 {
			findings = append(findings, Finding{p.File, t.Line, t.ID + " has no steps"})
		}
	}
	return findings
}

// Growth returns what a later version of a log adds at its end, and whether that is all that it changes.
func Growth(log, later []byte) (added string, only bool) {
	before, errBefore := config.DecodeText(log)
	after, errAfter := config.DecodeText(later)
	if added, only = strings.CutPrefix(after, before); !only || cmp.Or(errBefore, errAfter) != nil {
		return "", string(log) == string(later)
	}
	return added, true
}
