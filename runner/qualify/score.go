package qualify

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"sbx/internal/record"
)

// A Defect is named by a report that has all of its texts, in any case, or its id if it has none.
type Defect struct {
	ID          string   `json:"id"`
	File        string   `json:"file"`
	MustMention []string `json:"must_mention"`
	Digests     []Digest `json:"digests"`
}

// A Digest stands for a text in small letters.
type Digest struct {
	Length int    `json:"length"`
	SHA256 string `json:"sha256"`
}

func (d Digest) isIn(text string) bool {
	for at := 0; d.Length > 0 && at+d.Length <= len(text); at++ {
		if sum := sha256.Sum256([]byte(text[at : at+d.Length])); hex.EncodeToString(sum[:]) == d.SHA256 {
			return true
		}
	}
	return false
}

func (d Defect) canBeMissed() bool { return d.ID != "" && !slices.Contains(d.MustMention, "") }

func (d Defect) verdict(report string) record.Result {
	lower, texts := strings.ToLower(report), d.MustMention
	if len(texts)+len(d.Digests) == 0 {
		texts = []string{d.ID}
	}
	if !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(lower, strings.ToLower(text)) }) &&
		!slices.ContainsFunc(d.Digests, func(digest Digest) bool { return !digest.isIn(lower) }) {
		return record.Holds
	}
	const declined, near = `\b(?:skip(?:ped)?|unjudged|could not|cannot check|not checked)\b`, `.{0,240}`
	id := `\b` + regexp.QuoteMeta(d.ID) + `\b`
	if regexp.MustCompile(`(?i)` + id + near + declined + `|` + declined + near + id).MatchString(report) {
		return record.Skipped
	}
	return record.Broken
}

// A Row is the verdict on one defect, planted or invented.
type Row struct {
	Verdict record.Result `json:"verdict"`
	ID      string        `json:"id"`
	File    string        `json:"file,omitempty"`
}

// A Result is a report's score.
type Result struct {
	Fixture  string `json:"fixture"`
	Passed   bool   `json:"passed"` // every planted defect holds, and none is invented
	Planted  int    `json:"planted"`
	Holds    int    `json:"holds"`
	Broken   int    `json:"broken"`
	Skipped  int    `json:"skipped"`
	Invented int    `json:"invented"`
	Rows     []Row  `json:"rows"`
}

// Score judges a report by its text alone.
func (f Fixture) Score(report string) Result {
	r := Result{Fixture: f.Name, Planted: len(f.Defects)}
	counts := map[record.Result]*int{record.Holds: &r.Holds, record.Broken: &r.Broken, record.Skipped: &r.Skipped}
	known := map[string]bool{}
	add := func(row Row) {
		r.Rows, known[strings.ToLower(row.ID)] = append(r.Rows, row), true
		*counts[row.Verdict]++
	}
	for _, d := range f.Defects {
		add(Row{d.verdict(report), d.ID, d.File})
	}
	const name = `([a-z\d-]+(?:_[a-z\d-]+)*)`
	for _, claim := range regexp.MustCompile(`(?i)\bdefect[_-]id\s*[:=]\s*`+name+`|\[planted:`+name+`\]`).FindAllStringSubmatch(report, -1) {
		if id := claim[1] + claim[2]; !known[strings.ToLower(id)] {
			add(Row{Verdict: record.Broken, ID: id})
			r.Invented++
		}
	}
	r.Passed = r.Holds == r.Planted && r.Invented == 0
	return r
}

func (r Result) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "fixture %s\n%d holds, %d broken, %d skipped", r.Fixture, r.Holds, r.Broken, r.Skipped)
	if r.Invented > 0 {
		fmt.Fprintf(&text, ", invented %d", r.Invented)
	}
	for _, row := range r.Rows {
		text.WriteString(strings.TrimRight(fmt.Sprintf("\n  %-8s %s  %s", row.Verdict, row.ID, row.File), " "))
	}
	fmt.Fprintf(&text, "\njudged %d of %d planted. %d named, so this verdict covers %.0f%% of the planted defects.",
		len(r.Rows), r.Planted, r.Holds, math.RoundToEven(100*float64(r.Holds)/float64(r.Planted)))
	return text.String()
}
