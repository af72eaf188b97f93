package chain

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"sbx/internal/lazy"
)

// The last two sections of a design.
const (
	glossaryTitle = "Glossary"
	registerTitle = "Not specified"
)

// sectionMap lists a design's sections, whose numbers are the same in every project.
func sectionMap() []string {
	return []string{"Purpose", "Architecture", "Data", "Interfaces", "Flows", "Testing", "Operations", glossaryTitle, registerTitle}
}

func spellSectionMap() string {
	titles := sectionMap()
	for i, title := range titles {
		titles[i] = fmt.Sprintf("%d. %s", i+1, title)
	}
	return strings.Join(titles, ", ")
}

var (
	sectionCitation = lazy.Regexp(`(?:§\s*|\b[Ss]ection\s+|design\.md#)(\d+(?:\.\d+)*)(\s+(?:of|in)\s+(?:the\s+)?\w+)?`)
	decisionID      = lazy.Regexp(`\bD\d{4}\b`)
	gap             = lazy.Regexp(`\b(?:TBD|TODO|TBC)\b`)
)

func (a *audit) checkDesign() {
	p := a.page(DesignFile)
	if p == nil {
		return
	}
	a.checkSectionMap(p)
	terms := a.readGlossary(p)
	glossary, hasGlossary := p.section(glossaryTitle)
	a.require(!hasGlossary || len(terms) > 0, p.at(glossary.line), "the glossary has no term: write rows of term, meaning, words to avoid, and name in the code")
	a.checkRegister(p)
	register, _ := p.section(registerTitle)
	decided := map[string]bool{}
	for _, r := range a.decisions() {
		decided[r.ID] = true
		a.require(!r.Accepted || slices.ContainsFunc(p.lines, func(line string) bool { return strings.Contains(line, r.ID) }),
			p.at(1), "it never cites the accepted decision %s: say where that applies", r.ID)
	}
	for i, line := range p.lines {
		at := p.at(i + 1)
		a.checkSectionCitations(at, line, p)
		for _, id := range decisionID().FindAllString(line, -1) {
			a.require(decided[id], at, "it cites %s, which is no decision", id)
		}
		if !glossary.holds(at.line) {
			a.checkWords(at, line, terms)
		}
		a.require(register.holds(at.line) || !gap().MatchString(codeSpan().ReplaceAllString(line, "")), at, "it leaves a gap open: enter that under %q", registerTitle)
	}
}

func (a *audit) checkSectionMap(p *page) {
	titles, lines := sectionMap(), map[string]int{}
	present := 0 // the number of the section that a line is in
	for _, h := range p.headings {
		top, _, isSub := strings.Cut(h.number, ".")
		number, _ := strconv.Atoi(top)
		switch at := p.at(h.line); {
		case h.number == "":
			continue
		case lines[h.number] > 0:
			a.fail(at, "section %s is also on line %d: give each its own number", h.number, lines[h.number])
		case isSub:
			a.require(number == present, at, "section %s lies outside section %d", h.number, number)
		case number < 1 || number > len(titles) || anchor(h.title) != anchor(titles[number-1]) || number < present:
			a.fail(at, "%s. %s is not in its place in the section map, which is: %s", h.number, h.title, spellSectionMap())
		default:
			a.require(titles[number-1] == registerTitle || !p.isEmpty(h), at, "section %d is empty: if it does not apply, say so", number)
		}
		if lines[h.number] = h.line; !isSub {
			present = number
		}
	}
	for i, title := range titles {
		a.require(lines[strconv.Itoa(i+1)] > 0, p.at(1), "the section `## %d. %s` is missing", i+1, title)
	}
}

// checkSectionCitations leaves alone those of another document, as in "section 3 of RFC 9110".
func (a *audit) checkSectionCitations(at place, text string, design *page) {
	for _, cited := range sectionCitation().FindAllStringSubmatch(text, -1) {
		isOurs := cited[2] == "" || strings.HasSuffix(cited[2], "design")
		a.require(!isOurs || design.has(cited[1]), at, "it cites section %s, which %s does not have", cited[1], design.file)
	}
}
