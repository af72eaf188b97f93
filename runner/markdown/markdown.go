// Package markdown reads the lines of the pages that people and models write.
package markdown

import (
	"slices"
	"strings"

	"sbx/internal/lazy"
)

var (
	heading = lazy.Regexp(`^ {0,3}(#{1,6})\s+(.*?)[\s#]*$`)
	item    = lazy.Regexp(`^\s*(?:[-*+]|\d+[.)])\s+(\S.*)`)
)

// FrontMatter returns how many of a page's lines that takes, with its two fences.
func FrontMatter(lines []string) int {
	isFence := func(line string) bool { return strings.TrimSpace(line) == "---" }
	if end := slices.IndexFunc(lines[1:], isFence); isFence(lines[0]) && end >= 0 {
		return end + 2
	}
	return 0
}

// Heading reads a line that opens with hashes. The level of any other is zero.
func Heading(line string) (level int, title string) {
	if found := heading().FindStringSubmatch(line); found != nil {
		return len(found[1]), found[2]
	}
	return 0, ""
}

// Item returns the text of a list's item, or "" for any other line.
func Item(line string) string {
	if found := item().FindStringSubmatch(line); found != nil {
		return found[1]
	}
	return ""
}

// Cells splits a table's row.
func Cells(line string) []string {
	line = strings.ReplaceAll(strings.TrimSpace(line), `\|`, "\x00")
	cells := strings.Split(strings.TrimSuffix(strings.TrimPrefix(line, "|"), "|"), "|")
	for i, cell := range cells {
		cells[i] = strings.ReplaceAll(strings.TrimSpace(cell), "\x00", "|")
	}
	return cells
}
