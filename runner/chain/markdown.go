package chain

import (
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"sbx/internal/lazy"
	"sbx/runner/markdown"
	"sbx/runner/plan"
)

// A page is a Markdown file.
type page struct {
	file     string
	raw      []string
	lines    []string // as raw, but that those of code blocks and front matter are empty
	headings []heading
	names    map[string]bool // by which its sections can be cited
}

// A heading opens a section, which runs from its line to the line end.
type heading struct {
	line, end, level int
	number, title    string
}

var (
	underline   = lazy.Regexp(`^ {0,3}(={3,}|-{3,})\s*$`)
	numbered    = lazy.Regexp(`^[*_§]*(\d+(?:\.\d+)*)[.):]?\s+(.*)`)
	fence       = lazy.Regexp("^\\s*(`{3,}|~{3,})[^`]*$")
	ruler       = lazy.Regexp(`^[\s|:]*-[\s|:-]*$`)
	codeSpan    = lazy.Regexp("`+([^`]+)`+")
	opensWithID = lazy.Regexp(`^[|\s*_]*[A-Z]+\d+\b`)
)

// page reads a file once. It is nil after a finding.
func (a *audit) page(file string) *page {
	if p, known := a.pages[file]; known {
		return p
	}
	a.pages[file] = nil
	if data := a.data(file); data != nil {
		if text, err := plan.Decode(file, data); !a.failed(file, err) {
			a.pages[file] = parsePage(file, text)
		}
	}
	return a.pages[file]
}

func parsePage(file, text string) *page {
	p := &page{file: file, raw: strings.Split(norm.NFC.String(text), "\n"), names: map[string]bool{}}
	p.lines = strings.Split(strings.ReplaceAll(strings.Join(p.raw, "\n"), "\u00a0", " "), "\n")
	clear(p.lines[:markdown.FrontMatter(p.raw)])
	var open []int // the headings whose sections go on
	fenced := ""
	for i, line := range p.lines {
		h := heading{line: i + 1, end: len(p.lines)}
		if mark := fence().FindStringSubmatch(line); mark != nil || fenced != "" {
			if p.lines[i] = ""; fenced == "" {
				fenced = mark[1]
			} else if mark != nil && strings.HasPrefix(mark[1], fenced) {
				fenced = ""
			}
		} else if level, title := markdown.Heading(line); level > 0 {
			h.level, h.title = level, title
		} else if i > 0 && underline().MatchString(line) && p.opensParagraph(i-1) {
			h.line, h.level, h.title, p.lines[i] = i, 1+min(1, strings.Count(line, "-")), strings.TrimSpace(p.lines[i-1]), ""
		}
		if h.level == 0 {
			continue
		}
		for ; len(open) > 0 && p.headings[open[len(open)-1]].level >= h.level; open = open[:len(open)-1] {
			p.headings[open[len(open)-1]].end = h.line - 1
		}
		p.names[anchor(h.title)] = true
		if found := numbered().FindStringSubmatch(h.title); found != nil {
			h.number, h.title = found[1], found[2]
			p.names["§"+h.number], p.names[anchor(h.title)] = true, true
		}
		open, p.headings = append(open, len(p.headings)), append(p.headings, h)
	}
	return p
}

func (p *page) opensParagraph(i int) bool {
	line := strings.TrimSpace(p.lines[i])
	return line != "" && !strings.ContainsAny(line[:1], "#|>-*") && (i == 0 || strings.TrimSpace(p.lines[i-1]) == "")
}

func (p *page) at(line int) place { return place{p.file, line} }

// section returns the heading with that title. One of a section map comes before any namesake.
func (p *page) section(title string) (found heading, has bool) {
	isMapped := func(h heading) bool { return h.number != "" && !strings.Contains(h.number, ".") }
	for _, h := range p.headings {
		if anchor(h.title) == anchor(title) && (!has || isMapped(h) && !isMapped(found)) {
			found, has = h, true
		}
	}
	return found, has
}

// has reports whether name is the number, the title or the link anchor of a section.
func (p *page) has(name string) bool {
	if number := strings.Trim(name, "§ "); strings.Trim(number, "0123456789.") == "" {
		return p.names["§"+number]
	}
	return anchor(name) != "" && p.names[anchor(name)]
}

func (p *page) isEmpty(h heading) bool {
	return len(words(strings.Join(p.raw[h.line:h.end], " "))) == 0
}

func (h heading) holds(line int) bool { return line >= h.line && line <= h.end }

// A row is a line of a table's body.
type row struct {
	place
	cells []string
}

// cell returns a cell without its emphasis.
func (r row) cell(i int) string {
	if i >= len(r.cells) {
		return ""
	}
	return strings.Trim(r.cells[i], "*_` \t")
}

// rows returns those of the tables between two lines, without their headers. A header that opens with an id is a row.
func (p *page) rows(after, end int) (rows []row) {
	inTable := false
	for i := after; i < end; i++ {
		line := strings.TrimSpace(p.lines[i])
		isRuler := func(i int) bool {
			return i < end && strings.Contains(p.lines[i], "|") && ruler().MatchString(p.lines[i])
		}
		inTable = isRuler(i) || inTable && strings.Contains(line, "|")
		if isRuler(i) || isRuler(i+1) && !opensWithID().MatchString(line) || !inTable && !strings.HasPrefix(line, "|") || strings.Trim(line, "| \t") == "" {
			continue
		}
		rows = append(rows, row{p.at(i + 1), markdown.Cells(strings.ReplaceAll(line, `\|`, "/"))})
	}
	return rows
}

// list splits a cell at its commas. A dash or "none" stands for no item.
func list(cell string) (items []string) {
	for item := range strings.FieldsFuncSeq(cell, func(r rune) bool { return r == ',' || r == ';' }) {
		if item = strings.Trim(item, "*`\"“” \t"); !slices.Contains([]string{"", "none", "na"}, anchor(item)) {
			items = append(items, item)
		}
	}
	return items
}

// words returns a text's words, in one case and one Unicode form.
func words(text string) []string {
	return strings.FieldsFunc(strings.ToLower(norm.NFC.String(text)), func(r rune) bool { return !unicode.In(r, unicode.L, unicode.N, unicode.M) })
}

func anchor(text string) string { return strings.Join(words(text), "") }
