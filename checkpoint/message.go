package checkpoint

import (
	"cmp"
	"strings"

	"sbx/internal/render"
)

func oneLine(text string) string { return render.Line(text, 500) }

// commitMessage joins a subject and a body that may be the agent's.
func commitMessage(subject, body string) string {
	var text strings.Builder
	for line := range strings.Lines(render.Text(strings.ReplaceAll(cmp.Or(oneLine(subject), "Work of sbx")+"\n\n"+body, "\r\n", "\n"))) {
		// The agent's word must not pass for the supervisor's.
		if key, _, isTrailer := strings.Cut(line, ":"); isTrailer && (strings.EqualFold(key, "Verified") || strings.EqualFold(key, "Record")) {
			text.WriteString("Agent-")
		}
		text.WriteString(line)
	}
	return strings.TrimSpace(text.String()) + "\n"
}

// cleanMessage is commitMessage of a text whose first line is its subject.
func cleanMessage(text string) string {
	subject, body, _ := strings.Cut(text, "\n")
	return commitMessage(subject, strings.TrimLeft(body, "\r\n"))
}

func withTrailers(message string, trailers []string) string {
	if len(trailers) > 0 {
		message += "\n"
	}
	for _, trailer := range trailers {
		message += render.Line(trailer, 4000) + "\n"
	}
	return message
}

func recordTrailer(head string) []string {
	if head == "" {
		return nil
	}
	return []string{"Record: " + head}
}

func (l Label) commitMessage() string {
	return withTrailers(cleanMessage(l.Message), recordTrailer(l.RecordHead))
}

// saying returns l with another message.
func (l Label) saying(message string) Label {
	l.Message = message
	return l
}
