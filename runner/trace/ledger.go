package trace

import (
	"slices"
	"strings"

	"sbx/internal/lazy"
	"sbx/runner/markdown"
)

// A Row is a line of a table in the ledger that defines an id.
type Row struct {
	ID    string
	Cells []string // those after the id
}

// Text is what the row says.
func (r Row) Text() string { return strings.Join(r.Cells, " | ") }

// IsMilestone reports whether the row is one.
func (r Row) IsMilestone() bool { return kindOf(r.ID) == "MS" }

// A Ledger is the rows of PROJECT.md.
type Ledger struct {
	Rows     []Row
	index    map[string]int
	repeated []string
}

var (
	rowID       = lazy.Regexp(`^(?:MS|[GMJRK])\d+$`)
	placeholder = lazy.Regexp(`(?i)^(?:|<.*>|tbd|todo|\?|-|—)$`)
	owned       = lazy.Regexp(`(?i)\bowned\b`)
)

// ParseLedger finds the rows in the text of PROJECT.md.
func ParseLedger(text string) Ledger {
	l := Ledger{index: map[string]int{}}
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(strings.TrimSpace(line), "|") {
			continue
		}
		cells := markdown.Cells(line)
		id := strings.Trim(cells[0], "* ")
		if _, taken := l.index[id]; taken {
			l.repeated = append(l.repeated, id)
		} else if rowID().MatchString(id) {
			l.index[id], l.Rows = len(l.Rows), append(l.Rows, Row{id, cells[1:]})
		}
	}
	return l
}

// Row returns the row that defines id.
func (l Ledger) Row(id string) (Row, bool) {
	if i, defined := l.index[id]; defined {
		return l.Rows[i], true
	}
	return Row{}, false
}

// Criteria words a row together with the rows that it mentions.
func (l Ledger) Criteria(row Row) string {
	lines := []string{row.ID + ": " + row.Text()}
	for _, id := range IDs(row.Text()) {
		if other, defined := l.Row(id); defined && id != row.ID {
			lines = append(lines, id+": "+other.Text())
		}
	}
	return strings.Join(lines, "\n")
}

func (r *Report) checkLedger(decisions []decision) {
	for _, id := range r.ledger.repeated {
		r.broken(LedgerFile, "%s is defined twice", id)
	}
	counts, pursued := map[string]int{}, map[string]bool{}
	for _, row := range r.ledger.Rows {
		if counts[kindOf(row.ID)]++; row.IsMilestone() {
			for _, id := range IDs(row.Text()) {
				pursued[id] = true
			}
		}
	}
	for _, d := range decisions {
		for _, id := range d.serves {
			pursued[id] = pursued[id] || d.keys["status"] == accepted
		}
	}
	for _, needed := range [][2]string{{"G", "goal"}, {"M", "measure"}, {"K", "course change"}, {"MS", "milestone"}} {
		r.require(r.Rows == 0 || counts[needed[0]] > 0, LedgerFile, "it has no %s: add a row %s1", needed[1], needed[0])
	}
	isGoal := func(id string) bool { return kindOf(id) == "G" && r.Defines(id) }
	for _, row := range r.ledger.Rows {
		switch text := row.Text(); kindOf(row.ID) {
		case "M":
			filled := slices.DeleteFunc(slices.Clone(row.Cells), placeholder().MatchString)
			r.require(len(filled) >= 4, row.ID, "a measure needs four cells filled in: what, target, deadline and method")
			r.require(counts["G"] < 2 || slices.ContainsFunc(IDs(text), isGoal), row.ID, "there are several goals, and it names none of them")
			r.require(pursued[row.ID], row.ID, "no milestone moves it, and no accepted decision serves it")
		case "MS":
			r.require(mentions(text, "M"), row.ID, "it names no measure that it moves")
		case "R":
			r.require(mentions(text, "D") || owned().MatchString(text), row.ID, "it has no source: name a decision, or write `owned`")
		}
	}
}
