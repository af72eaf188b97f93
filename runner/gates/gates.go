// Package gates holds the decisions about a task that need no supervisor: which changes
// are tests, when work has stalled, whether a measure moved, and which model plays a role.
package gates

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"sbx/checkpoint"
	"sbx/checkpoint/rules"
)

// Rounds is how often work may fail its gates on one route.
const Rounds = 3

// Bounds say where work may change files, in gitignore patterns. With no Allowed, it may wherever it is not Forbidden.
type Bounds struct{ Allowed, Forbidden []string }

// Outside returns the paths of the edits that the bounds do not permit.
func (b Bounds) Outside(edits []checkpoint.Edit) []string {
	allowed, forbidden := rules.NewPatterns(b.Allowed...), rules.NewPatterns(b.Forbidden...)
	return Paths(edits, func(e checkpoint.Edit) bool {
		return covers(forbidden, e) || len(b.Allowed) > 0 && !allowed.Covers(e.Path, false)
	})
}

// covers allows for a link, which can stand in for a folder.
func covers(patterns rules.Patterns, e checkpoint.Edit) bool {
	return patterns.Covers(e.Path, false) || e.Link && patterns.Covers(e.Path, true)
}

// Paths returns the sorted paths of the edits that pick selects.
func Paths(edits []checkpoint.Edit, pick func(checkpoint.Edit) bool) (paths []string) {
	for _, e := range edits {
		if pick(e) {
			paths = append(paths, e.Path)
		}
	}
	slices.Sort(paths)
	return paths
}

// Any selects every edit.
func Any(checkpoint.Edit) bool { return true }

// Sum is the same for the same edits.
func Sum(edits []checkpoint.Edit) string {
	lines := make([]string, len(edits))
	for i, e := range edits {
		lines[i] = e.Path + "\x00" + e.Version
	}
	slices.Sort(lines)
	return fmt.Sprintf("%.12x", sha256.Sum256([]byte(strings.Join(lines, "\x00"))))
}
