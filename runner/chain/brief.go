package chain

import (
	"slices"
	"strings"

	"sbx/internal/lazy"
	"sbx/runner/trace"
)

func briefSections() []string { return []string{"Problem", "Users", "Goals", "Out of scope"} }

func (a *audit) checkBrief() {
	p := a.page(BriefFile)
	if p == nil {
		return
	}
	a.require(a.before == nil || len(a.interview()) > 0, p.at(1), "the person has not been interviewed: first ask in %s", QuestionsFile)
	for _, title := range briefSections() {
		h, found := p.section(title)
		a.require(found, p.at(1), "the section %q is missing", title)
		a.require(!found || !p.isEmpty(h), p.at(h.line), "the section %q is empty", title)
		if found && title == "Goals" {
			_, hasGoal := p.ledger().Row("G1")
			a.require(hasGoal, p.at(h.line), "there is no goal: write them as table rows, from `| G1 | the goal |` on")
		}
	}
}

func (p *page) ledger() trace.Ledger { return trace.ParseLedger(strings.Join(p.lines, "\n")) }

// ledger is what decisions serve: the project's own, or else the brief's goals.
func (a *audit) ledger() trace.Ledger {
	own, _ := a.Read.Text(trace.LedgerFile) // a file of that name need not be a ledger
	if ledger := trace.ParseLedger(own); len(ledger.Rows) > 0 || a.page(BriefFile) == nil {
		return ledger
	}
	return a.page(BriefFile).ledger()
}

// Goal returns the first goal of the project's own ledger, which the chain's commits serve. Most have none.
func (p Project) Goal() []string {
	own, _ := p.Read.Text(trace.LedgerFile)
	for _, r := range trace.ParseLedger(own).Rows {
		if strings.HasPrefix(r.ID, "G") {
			return []string{r.ID}
		}
	}
	return nil
}

// decisions returns the records, whatever is wrong with them.
func (a *audit) decisions() []trace.Record {
	records, _ := trace.CheckDecisions(a.Root, trace.Ledger{})
	return records
}

func (a *audit) checkDecisions() {
	records, findings := trace.CheckDecisions(a.Root, a.ledger())
	for _, f := range findings {
		a.fail(a.placeIn(f.Where, f.Reason), "%s", f.Reason)
	}
	if len(findings) == 0 && !slices.ContainsFunc(records, func(r trace.Record) bool { return r.Accepted }) {
		a.fail(place{"decisions", 0}, "no decision is accepted: record at least the choice of stack")
	}
	for _, r := range records {
		if a.before != nil && r.Accepted && r.OneWay && !slices.Contains(a.before.decisions, r) {
			a.require(a.approves(r.ApprovedBy, r.ID), a.placeIn(r.File, "approved_by"),
				"only the person approves a one-way decision: in %s, ask them for a yes or no to %s by that id, and give the id of their yes as `approved_by`", QuestionsFile, r.ID)
		}
	}
}

var recordPart = lazy.Regexp(`(?i)\b(id|status|door|serves|options|evidence|exit|approved_by)\b`)

// placeIn finds the key or the list of a decision that a reason speaks of.
func (a *audit) placeIn(file, reason string) place {
	part := strings.ToLower(recordPart().FindString(reason))
	text, _ := a.Read.Text(file) // the reason then says why it cannot be read
	return place{file, 1 + max(0, slices.IndexFunc(strings.Split(text, "\n"), func(line string) bool {
		return strings.HasPrefix(strings.ToLower(strings.TrimLeft(line, "# ")), part)
	}))}
}
