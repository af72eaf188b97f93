package watch

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The keys that are no character.
const (
	keyUp, keyDown         = "\x1b[A", "\x1b[B"
	keyPageUp, keyPageDown = "\x1b[5~", "\x1b[6~"
	keyEnter, keyEscape    = "\r", "\x1b"
	keyBack, keyClear      = "\x7f", "\x15"
	keyInterrupt           = "\x03"
	pasteBegins, pasteEnds = "\x1b[200~", "\x1b[201~"
)

// A view is what is on the screen, and what a key does there.
type view struct {
	*Board
	open   *feed  // nil while the runs are listed
	cursor string // the id of a row; empty for the first, whichever that is
	pager  *pager
	prompt *prompt
	told   span
	pasted bool // the keys that now arrive were not typed

	// do carries out what a key asked for, without holding up the screen.
	do func(action)
}

// An action returns the change to the view that shows its result.
type action func() func(*view)

type pager struct {
	lines       []line
	top, height int
}

type prompt struct {
	label, text string
	accept      func(text string) action
	oneKey      bool // y accepts, and any other key declines
}

func (v *view) sections() []section {
	if v.open == nil {
		return v.overview()
	}
	return v.open.sections(v.Describe)
}

// rows returns all that the cursor can reach, and where it is.
func (v *view) rows() (rows []row, at int) {
	for _, s := range v.sections() {
		rows = append(rows, s.rows...)
	}
	return rows, max(0, slices.IndexFunc(rows, func(r row) bool { return r.id == v.cursor }))
}

// pick returns the row under the cursor if it fits, and else the newest that does.
func (v *view) pick(fits func(row) bool) (row, bool) {
	rows, at := v.rows()
	if len(rows) == 0 || !fits(rows[at]) {
		if at = slices.IndexFunc(rows, fits); at < 0 {
			return row{}, false
		}
	}
	return rows[at], true
}

// frame returns so many lines, the last of which says what the keys do.
func (v *view) frame(columns, height int) []line {
	var lines []line
	keys := "↑↓ move  enter open  s stop  q quit"
	if v.pager != nil {
		v.pager.height = height - 1
		lines, keys = slices.Clip(v.pager.lines[v.pager.top:]), "↑↓ space scroll  q back"
	} else {
		if v.open != nil {
			lines, keys = v.open.heading(columns), "↑↓ move  d diff  a allow  o override  s stop  q quit"
		}
		cursor := ""
		if rows, at := v.rows(); len(rows) > 0 {
			cursor = rows[at].id
		}
		lines = append(lines, arrange(v.sections(), cursor, height-1-len(lines))...)
	}
	foot := []line{{{faint, keys}}}
	if v.prompt != nil {
		foot = v.prompt.lines(columns)
		foot = foot[max(0, len(foot)-height):]
	} else if v.told.text != "" {
		foot = []line{{v.told}}
	}
	room := max(0, height-len(foot))
	lines = lines[:min(len(lines), room)]
	return slices.Concat(lines, make([]line, room-len(lines)), foot)
}

// press reports whether the view stays open.
func (v *view) press(key string) bool {
	v.told = span{}
	switch {
	case key == keyInterrupt:
		return false
	case key == pasteBegins || key == pasteEnds:
		v.pasted = key == pasteBegins
	case v.pasted:
		v.paste(key)
	case v.prompt != nil:
		v.answer(key)
	case v.pager != nil && (key == "q" || key == keyEscape):
		v.pager = nil
	case v.pager != nil:
		v.pager.top = max(0, min(v.pager.top+stride(key, v.pager.height), len(v.pager.lines)-v.pager.height))
	case (key == "q" || key == keyEscape) && v.Many && v.open != nil:
		v.cursor, v.open = v.open.run.ID, nil
	case key == "q":
		return false
	case stride(key, 10) != 0:
		if rows, at := v.rows(); len(rows) > 0 {
			v.cursor = rows[max(0, min(at+stride(key, 10), len(rows)-1))].id
		}
	default:
		v.steer(key)
	}
	return true
}

// paste takes text for a prompt, and never as keys: its second line could otherwise allow a host or stop the run.
func (v *view) paste(key string) {
	switch first, _ := utf8.DecodeRuneInString(key); {
	case v.prompt == nil || v.prompt.oneKey:
	case unicode.IsSpace(first):
		v.prompt.text += " "
	case unicode.IsPrint(first):
		v.prompt.text += key
	}
}

func stride(key string, page int) int {
	return map[string]int{keyUp: -1, "k": -1, keyDown: 1, "j": 1, keyPageUp: -page, "b": -page, keyPageDown: page, " ": page}[key]
}

func (v *view) answer(key string) {
	p := v.prompt
	switch first, _ := utf8.DecodeRuneInString(key); {
	case p.oneKey && strings.EqualFold(key, "y"), !p.oneKey && key == keyEnter && strings.TrimSpace(p.text) != "":
		v.prompt, v.told = nil, span{faint, "working…"}
		v.do(p.accept(p.text))
	case p.oneKey, key == keyEscape, key == keyEnter:
		v.prompt = nil
	case key == keyBack || key == "\b":
		_, size := utf8.DecodeLastRuneInString(p.text)
		p.text = p.text[:len(p.text)-size]
	case key == keyClear:
		p.text = ""
	case unicode.IsPrint(first):
		p.text += key
	}
}

// lines wraps the text, since a rule's start says what is granted, and the agent chooses its length.
func (p *prompt) lines(columns int) (lines []line) {
	label, typed := p.label, []rune(p.text)
	for {
		room := max(1, columns-len(label)-3)
		if len(typed) <= room {
			return append(lines, line{{bold, label}, {plain, " " + string(typed)}, {reversed, "_"}})
		}
		lines, label, typed = append(lines, line{{bold, label}, {plain, " " + string(typed[:room])}}), "", typed[room:]
	}
}
