package chain

import (
	"slices"
	"strings"

	"sbx/internal/lazy"
	"sbx/internal/render"
	"sbx/runner/markdown"
	"sbx/runner/plan"
)

// How an entry of the register stands.
const (
	blocking   = "blocking"
	deferrable = "deferrable"
	answered   = "answered"
)

// An entry is something that a design does not specify.
type entry struct {
	row
	id, question, status string
}

var entryID = lazy.Regexp(`\bU\d+\b`)

func (p *page) register() (entries []entry) {
	h, _ := p.section(registerTitle)
	for _, r := range p.rows(h.line, h.end) {
		status := append(words(r.cell(2)), "")[0]
		if slices.ContainsFunc(r.cells, func(cell string) bool { return anchor(cell) == blocking }) { // a source may have other columns
			status = blocking
		}
		entries = append(entries, entry{r, r.cell(0), r.cell(1), status})
	}
	return entries
}

// designs returns the documents that can have a glossary and a register.
func (a *audit) designs() (pages []*page) {
	files := a.Sources
	if len(files) == 0 {
		files = []string{DesignFile}
	}
	for _, file := range files {
		if p := a.page(file); p != nil {
			pages = append(pages, p)
		}
	}
	return pages
}

func (a *audit) entries(status string) (entries []entry) {
	for _, p := range a.designs() {
		entries = append(entries, slices.DeleteFunc(p.register(), func(e entry) bool { return e.status != status })...)
	}
	return entries
}

func (e entry) refusal() plan.Finding {
	return plan.Finding{File: e.file, Line: e.line, Cause: e.id + " is blocking, so nothing is planned until it is settled: " + e.question}
}

func (e entry) exchange() Exchange {
	return Exchange{Entry: e.id, Question: render.Line(e.question, 2000) + ` (this blocks the plan: answer it, or say "defer" to plan without it)`}
}

func (a *audit) checkRegister(p *page) {
	entries, lines, earlier := p.register(), map[string]int{}, map[string]entry{}
	if a.before != nil {
		for _, was := range slices.Backward(a.before.register) {
			earlier[was.id] = was
		}
	}
	h, _ := p.section(registerTitle)
	for i := h.line; i < h.end; i++ {
		a.require(markdown.Item(p.lines[i]) == "", p.at(i+1), "an entry must be a table row, such as `| U1 | the question | blocking |`")
	}
	for _, e := range entries {
		switch {
		case e.id == "" || entryID().FindString(e.id) != e.id || e.question == "":
			a.fail(e.place, "an entry needs an id and a question, as in `| U1 | the question | blocking |`")
		case lines[e.id] > 0:
			a.fail(e.place, "%s is also on line %d: give each its own id", e.id, lines[e.id])
		case !slices.Contains([]string{blocking, deferrable, answered}, e.status):
			a.fail(e.place, "the third cell of %s must be %s, %s or %s", e.id, blocking, deferrable, answered)
		case a.before != nil:
			a.checkSettling(e, earlier[e.id])
		}
		lines[e.id] = e.line
	}
	if a.before == nil {
		return
	}
	for _, was := range a.before.register {
		a.require(lines[was.id] > 0, p.at(max(1, h.line)), "the entry %s was removed: keep it, and change only its status", was.id)
	}
}

// checkSettling lets only the person's word close an entry, or make one less than blocking.
func (a *audit) checkSettling(e, was entry) {
	var said Exchange
	for _, exchange := range a.interview() {
		if exchange.Entry == e.id {
			said = exchange
		}
	}
	switch {
	case e.status == was.status || e.status == blocking:
	case e.status == deferrable:
		a.require(was.status != blocking || said.defers(), e.place, "%s was blocking, and the person has not deferred it: work their answer in, or leave it blocking", e.id)
	case said.defers():
		a.fail(e.place, "the person deferred %s, so it is deferrable and not answered", e.id)
	case said.Answer == "":
		a.require(was.status != blocking && a.citesAnswer(strings.Join(e.cells, " ")), e.place,
			"%s is marked answered, but names no answer of the person's: mark it blocking, and sbx asks them", e.id)
	}
}
