// Package trace checks that a project's ledger, its decisions and its commits lead back to a goal.
package trace

import (
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"sbx/internal/config"
	"sbx/internal/lazy"
	"sbx/internal/render"
)

// The files that are checked.
const (
	LedgerFile      = "PROJECT.md"
	decisionsFolder = "decisions"
)

// MaxFile bounds the ledger and each decision.
const MaxFile = 4 << 20

// A Finding is one thing that is broken.
type Finding struct {
	Where  string `json:"where"`
	Reason string `json:"reason"`
}

// A Report is the result of a check.
type Report struct {
	Rows      int       `json:"rows"`
	Decisions int       `json:"decisions"`
	Commits   int       `json:"commits"`
	Findings  []Finding `json:"findings"`

	ledger   Ledger
	statuses map[string]string // of the decisions, by id
}

// Check checks the ledger and the decisions of the project in root.
func Check(root fs.FS) *Report {
	r := &Report{Findings: []Finding{}, statuses: map[string]string{}}
	text, err := readText(root, LedgerFile)
	if err != nil {
		r.broken(LedgerFile, "%v", err)
	}
	r.ledger = ParseLedger(text)
	decisions := r.readDecisions(root)
	r.Rows, r.Decisions = len(r.ledger.Rows), len(decisions)
	r.checkLedger(decisions)
	for _, d := range decisions {
		r.checkDecision(d)
	}
	return r
}

// Holds reports whether there was something to check, and nothing is broken.
func (r *Report) Holds() bool { return r.Rows > 0 && len(r.Findings) == 0 }

// Defines reports whether id is a row of the ledger, or a decision.
func (r *Report) Defines(id string) bool {
	_, isDecision := r.statuses[id]
	_, isRow := r.ledger.Row(id)
	return isDecision || isRow
}

// String has a line for each finding, and then the totals.
func (r *Report) String() string {
	var text strings.Builder
	for _, f := range r.Findings {
		fmt.Fprintf(&text, "broken   %s: %s\n", render.Line(f.Where, 200), render.Line(f.Reason, 500))
	}
	fmt.Fprintf(&text, "%d checked (%s, %s, %s), %d broken.",
		r.Rows+r.Decisions+r.Commits, render.Count(r.Rows, "ledger row"), render.Count(r.Decisions, "decision"), render.Count(r.Commits, "commit"), len(r.Findings))
	return text.String()
}

func (r *Report) broken(where, format string, args ...any) {
	const mostFindings = 1000
	if len(r.Findings) < mostFindings {
		r.Findings = append(r.Findings, Finding{where, fmt.Sprintf(format, args...)})
	}
}

func (r *Report) require(holds bool, where, format string, args ...any) {
	if !holds {
		r.broken(where, format, args...)
	}
}

func readText(root fs.FS, name string) (string, error) {
	switch info, err := fs.Stat(root, name); {
	case err != nil:
		return "", fmt.Errorf("it is missing or cannot be read: %w", err)
	case !info.Mode().IsRegular() || info.Size() > MaxFile:
		return "", fmt.Errorf("it must be a plain file of at most %d MiB", MaxFile>>20)
	}
	file, err := root.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, MaxFile))
	if err != nil {
		return "", err
	}
	return config.DecodeText(data)
}

var anyID = lazy.Regexp(`\b(?:(?:MS|[GMJRK])\d+|D\d{4})\b`)

// IDs returns the ids that text mentions, each once.
func IDs(text string) (ids []string) {
	seen := map[string]bool{}
	for _, id := range anyID().FindAllString(text, -1) {
		if !seen[id] {
			seen[id], ids = true, append(ids, id)
		}
	}
	return ids
}

func kindOf(id string) string { return strings.TrimRight(id, "0123456789") }

func mentions(text, kind string) bool {
	return slices.ContainsFunc(IDs(text), func(id string) bool { return kindOf(id) == kind })
}
