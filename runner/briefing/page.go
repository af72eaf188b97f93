package briefing

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"sbx/runner/markdown"
)

// A Page is a BRIEFING.md. An answer follows its label in a list item or a table row, or stands under a heading.
type Page struct {
	lines   []string
	entries []entry
}

type entry struct {
	label, answer string
	topic         Topic
	from, to      int    // its lines, without the empty ones that follow
	lead, trail   string // what stands round the answer in those
}

type patterns struct{ bold, item, row, unseen, placeholder *regexp.Regexp }

var pattern = sync.OnceValue(func() patterns {
	const bullet = `(?:[-*+•]|\d+[.)])\s+`
	return patterns{
		bold:        regexp.MustCompile(`^\s*(?:` + bullet + `)?(?:\*\*|__)(.+?)(?:\*\*|__)\s*[:：—–]?\s*(.*)$`),
		item:        regexp.MustCompile(`^\s*(` + bullet + `)?([^:：|]{1,80}?)\s*[:：](?:\s+(.*))?$`),
		row:         regexp.MustCompile(`^\s*\|[\s*]*([^|]+?)[\s*:]*\|\s*(.*?)[\s|]*$`),
		unseen:      regexp.MustCompile("(?s)<!--.*?-->"),
		placeholder: regexp.MustCompile(`(?i)^[\s*_.?…—–-]*(?:<[^>]*>|tb[dc]|to ?do)?[\s*_.?…—–-]*$`),
	}
})

// Parse reads decoded text. Whatever is no answer is kept as it is.
func Parse(text string) *Page {
	p := &Page{}
	if text != "" {
		p.lines = strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	}
	seen := pattern().unseen.ReplaceAllStringFunc(text, func(comment string) string { return strings.Repeat("\n", strings.Count(comment, "\n")) })
	lines := strings.Split(strings.ReplaceAll(seen, "\u00a0", " "), "\n")[:len(p.lines)]
	var section Topic
	open, depth, level := false, 0, 0 // of the last entry, and of the heading that gave the section
	for i, line := range lines {
		indent := len(line) - len(strings.TrimLeft(line, " \t"))
		hashes, title := markdown.Heading(line)
		e, labelled := labelled(line)
		switch {
		case strings.TrimSpace(line) == "":
			continue
		case hashes > 0:
			if hashes <= level {
				section = ""
			}
			e, depth = entry{label: strings.TrimRight(title, ": \t#"), lead: line + "\n\n"}, -1
			if e.topic = topicOf(e.label); hashes == 1 && strings.Contains(strings.ToLower(e.label), "briefing") {
				e.topic = ""
			} else if section == "" && e.topic != "" {
				section, level = e.topic, hashes
			} else if section != "" && (e.topic == "" || section == Questions) {
				e.topic = section
			}
		case labelled && (!open || depth < 0 || indent <= depth):
			// A label of the project's own is a question that someone foresaw.
			if depth = indent; section != "" {
				e.topic = section
			} else if e.topic = topicOf(e.label); e.topic == "" {
				e.topic = Questions
			}
		default:
			if !open {
				continue
			}
			last := &p.entries[len(p.entries)-1]
			if open = depth < 0 || indent > depth || last.answer == "" || last.to == i && last.trail == ""; open {
				last.answer, last.to = strings.TrimSpace(last.answer+"\n"+strings.TrimSpace(line)), i+1
			}
			continue
		}
		if e.from, e.to, open = i, i+1, e.topic != ""; open && (e.trail == "" || i+1 == len(lines) || !strings.Contains(lines[i+1], "---")) {
			p.entries = append(p.entries, e)
		} else { // a title, or the head of a table
			open = false
		}
	}
	return p
}

// labelled reads a line that begins an answer. Plain prose with a colon in it does so only if it names a topic.
func labelled(line string) (e entry, is bool) {
	if m := pattern().bold.FindStringSubmatch(line); m != nil {
		e = entry{label: strings.TrimRight(m[1], ":：. "), answer: m[2]}
	} else if m := pattern().row.FindStringSubmatch(line); m != nil && strings.Trim(m[1], "-: ") != "" {
		e = entry{label: m[1], answer: m[2], trail: " |"}
	} else if m := pattern().item.FindStringSubmatch(line); m != nil && (m[1] != "" || len(strings.Fields(m[2])) <= 3 && topicOf(m[2]) != "") {
		e = entry{label: m[2], answer: m[3]}
	} else {
		return e, false
	}
	if e.lead = line[:strings.LastIndex(line, e.answer)]; e.answer == "" {
		e.lead = strings.TrimRight(line, " \t"+e.trail) + e.trail + " "
	}
	e.answer = strings.TrimSpace(e.answer)
	return e, true
}

func (e entry) filled() bool { return !pattern().placeholder.MatchString(e.answer) }

// About returns the page's first answer on a topic, or "".
func (p *Page) About(t Topic) string {
	if i := slices.IndexFunc(p.entries, func(e entry) bool { return e.topic == t && e.filled() }); i >= 0 {
		return p.entries[i].answer
	}
	return ""
}

func (p *Page) find(label string) int {
	return slices.IndexFunc(p.entries, func(e entry) bool { return strings.EqualFold(e.label, label) })
}

// Answer returns the answer under a label, or "".
func (p *Page) Answer(label string) string {
	if i := p.find(label); i >= 0 && p.entries[i].filled() {
		return p.entries[i].answer
	}
	return ""
}

// Set gives a label its answer, and changes no other line and no comment.
func (p *Page) Set(label, answer string) {
	label, answer = oneLine(label), oneLine(answer)
	if answer == "" || answer == oneLine(p.Answer(label)) {
		return
	}
	lines := p.lines
	if i := p.find(label); i >= 0 {
		e := p.entries[i]
		before, after := p.commentsIn(e)
		lines = slices.Replace(lines, e.from, e.to, before+e.lead+answer+e.trail+after)
	} else {
		lines = append(lines, p.opening()...)
		lines = append(lines, "- **"+strings.Replace(label+":**", "?:**", "?**", 1)+" "+answer)
	}
	*p = *Parse(strings.Join(lines, "\n") + "\n")
}

// commentsIn returns what an entry's lines hold of comments: the end of one that began above, and all the rest.
func (p *Page) commentsIn(e entry) (before, after string) {
	text := p.String()
	from, to := len(strings.Join(p.lines[:e.from], ""))+e.from, len(strings.Join(p.lines[:e.to], "\n"))
	for _, at := range pattern().unseen.FindAllStringIndex(text, -1) {
		switch {
		case at[1] <= from || at[0] >= to:
		case at[0] < from:
			before = text[from:at[1]]
		default:
			after += " " + text[at[0]:min(at[1], to)]
		}
	}
	return before, after
}

// opening returns the lines after which a new list item stands by itself, under no topic's heading.
func (p *Page) opening() []string {
	for _, line := range slices.Backward(p.lines) {
		if hashes, title := markdown.Heading(line); hashes > 0 {
			if !strings.Contains(strings.ToLower(title), "briefing") {
				return []string{"", "# The rest of the briefing", ""}
			}
			break
		}
	}
	if len(p.lines) == 0 {
		return []string{"# Briefing", ""}
	}
	if last := p.lines[len(p.lines)-1]; last == "" || strings.ContainsAny(last[:1], "-*+ ") {
		return nil
	}
	return []string{""}
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

func (p *Page) String() string { return strings.Join(p.lines, "\n") + "\n" }
