package trace

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"sbx/internal/lazy"
	"sbx/runner/markdown"
)

const accepted = "accepted"

// A decision is one file in decisions/.
type decision struct {
	file     string
	keys     map[string]string
	serves   []string
	sections map[string][]string // the items of each list, by its heading in lower case
}

var (
	decisionName = lazy.Regexp(`^(D\d{4})-[a-z0-9-]+\.md$`)
	evidenceKind = lazy.Regexp(`(?i)^[*_]*(measured|calculation|simulation|proof|prototype|test|source)[*_]*\s*:`)
)

func (r *Report) readDecisions(root fs.FS) (decisions []decision) {
	entries, err := fs.ReadDir(root, decisionsFolder)
	r.require(err == nil || errors.Is(err, fs.ErrNotExist), decisionsFolder, "it cannot be read: %v", err)
	const maxTotal = 32 << 20
	total := 0
	for _, entry := range entries {
		if entry.IsDir() || path.Ext(entry.Name()) != ".md" || entry.Name() == "README.md" {
			continue
		}
		file := path.Join(decisionsFolder, entry.Name())
		text, err := readText(root, file)
		if total += len(text); total > maxTotal {
			r.broken(decisionsFolder, "its files must stay under %d MiB in all", maxTotal>>20)
			break
		}
		d := parseDecision(file, text)
		switch name := decisionName().FindStringSubmatch(entry.Name()); {
		case name == nil:
			r.broken(file, "its name must be like D0001-short-title.md")
		case err != nil:
			r.broken(file, "%v", err)
		case d.keys["id"] != name[1]:
			r.broken(file, "its id is %q, and its name says %s", d.keys["id"], name[1])
		case r.Defines(name[1]):
			r.broken(file, "another decision has the id %s", name[1])
		default:
			r.statuses[name[1]], decisions = d.keys["status"], append(decisions, d)
		}
	}
	return decisions
}

func parseDecision(file, text string) decision {
	d := decision{file: file, keys: map[string]string{}, sections: map[string][]string{}}
	lines := strings.Split(text, "\n")
	if taken := markdown.FrontMatter(lines); taken > 0 {
		for _, line := range lines[1 : taken-1] {
			line, _, _ = strings.Cut(line, " #")
			if key, value, found := strings.Cut(line, ":"); found {
				d.keys[strings.TrimSpace(key)] = strings.TrimSpace(value)
			}
		}
		lines = lines[taken:]
	}
	if list, isList := strings.CutPrefix(d.keys["serves"], "["); isList {
		for item := range strings.SplitSeq(strings.TrimSuffix(list, "]"), ",") {
			if item = strings.TrimSpace(item); item != "" {
				d.serves = append(d.serves, item)
			}
		}
	} else {
		d.serves = IDs(list)
	}
	section := ""
	for _, line := range lines {
		if level, title := markdown.Heading(line); level > 0 {
			section = strings.ToLower(title)
		} else if item := markdown.Item(line); item != "" {
			d.sections[section] = append(d.sections[section], item)
		}
	}
	return d
}

func (r *Report) checkDecision(d decision) {
	status, door := d.keys["status"], d.keys["door"]
	r.require(slices.Contains([]string{"proposed", accepted, "superseded", "rejected"}, status), d.file,
		"its status is %q: write proposed, accepted, superseded or rejected", status)
	r.require(door == "one-way" || door == "two-way", d.file, "its door is %q: write one-way or two-way", door)
	r.require(len(d.serves) > 0, d.file, "it serves nothing: list ids under `serves`")
	for _, id := range d.serves {
		r.require(r.Defines(id), d.file, "it serves %s, which is not defined", id)
	}
	least := 2
	if door == "one-way" {
		least = 3
	}
	r.require(len(d.sections["options"]) >= least, d.file, "it lists fewer than %d options", least)
	r.require(len(d.sections["evidence"]) >= 2, d.file, "it lists fewer than 2 items of evidence")
	kinds := map[string]bool{}
	for _, item := range d.sections["evidence"] {
		if kind := evidenceKind().FindStringSubmatch(item); kind != nil {
			kinds[strings.ToLower(kind[1])] = true
		} else {
			r.broken(d.file, "evidence must open with Measured, Calculation, Simulation, Proof, Prototype, Test or Source, and a colon: %s", item)
		}
	}
	r.require(len(kinds) != 1 || !kinds["source"], d.file, "all its evidence is from sources: measure or try something")
	if door == "one-way" {
		r.require(len(kinds) >= 2, d.file, "a one-way decision needs two kinds of evidence")
		r.require(len(d.sections["exit"]) > 0, d.file, "a one-way decision needs an item under Exit")
		r.require(status != accepted || d.keys["approved_by"] != "", d.file, "an accepted one-way decision needs `approved_by`")
	}
	r.require(status != accepted || d.keys["revisit"] != "", d.file, "an accepted decision needs `revisit`")
	_, replaced := r.statuses[d.keys["superseded_by"]]
	r.require(status != "superseded" || replaced, d.file, "it is superseded by %s, which is no decision", cmp.Or(d.keys["superseded_by"], "nothing"))
}
