package watch

import (
	"fmt"
	"strings"
	"unicode"

	"golang.org/x/text/width"

	"sbx/internal/render"
)

// A style is the parameters of a terminal's SGR sequence.
type style string

const (
	plain    style = ""
	bold     style = "1"
	faint    style = "2"
	reversed style = "7"
	red      style = "31"
	green    style = "32"
	yellow   style = "33"
	cyan     style = "36"
)

// A span is text in one style. It is made safe when it is drawn, so it may be the agent's.
type span struct {
	style style
	text  string
}

type line []span

func styled(s style, format string, args ...any) span { return span{s, fmt.Sprintf(format, args...)} }

// draw returns l in at most so many columns.
func (l line) draw(columns int, colour bool) string {
	var out strings.Builder
	for _, s := range l {
		text := strings.NewReplacer("\t", "    ", "\n", " ").Replace(render.Text(s.text))
		for i, r := range text {
			if columns -= columnsOf(r); columns < 1 {
				text = text[:i] + "…"
				break
			}
		}
		if colour && s.style != plain {
			text = "\x1b[" + string(s.style) + "m" + text + "\x1b[m"
		}
		if out.WriteString(text); columns < 1 {
			break
		}
	}
	return out.String()
}

func columnsOf(r rune) int {
	switch kind := width.LookupRune(r).Kind(); {
	case unicode.Is(unicode.Mn, r):
		return 0
	case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
		return 2
	}
	return 1
}
