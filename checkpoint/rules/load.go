package rules

import (
	"bytes"
	"fmt"
)

// What may be in force in one folder. A compiled rule takes many times its text, and each is tried on each file.
const (
	maxBytes = 8 << 20
	maxLines = 100_000
)

// A Load is the size of the files of rules in a folder and in those above it.
type Load struct{ bytes, lines int }

// Add counts the file at path, and fails if that is too much.
func (l *Load) Add(path string, text []byte) error {
	l.bytes, l.lines = l.bytes+len(text), l.lines+bytes.Count(text, []byte("\n"))
	if l.bytes > maxBytes || l.lines > maxLines {
		return fmt.Errorf("with %q, the rules for one folder pass %d MiB or %d lines: shorten or remove it", path, maxBytes>>20, maxLines)
	}
	return nil
}

// Share returns about how much of the limits l takes, as a fraction.
func (l Load) Share() float64 { return float64(l.bytes)/maxBytes + float64(l.lines)/maxLines }
