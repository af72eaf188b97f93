package trace_test

import (
	"strings"
	"testing"
	"testing/fstest"

	"sbx/runner/trace"
)

const (
	first  = "decisions/D0001-host.md"
	second = "decisions/D0002-store.md"
)

func sound() map[string]string {
	return map[string]string{
		"PROJECT.md": `| Id | What |
|---|---|
| **G1** | Fewer queues |
| M1 | Wait | 2 min | June | stopwatch |
| M2 | Cost | 9 a month | June | the bill |
| J1 | Order a drink |
| R1 | A server | D0001 |
| R2 | A tablet | Owned |
| K1 | If nobody orders | ask why |
| MS1 | Ordering works | M1 |
`,
		first: `---
id: D0001
status: accepted # since May
serves: [M2, G1]
door: one-way
revisit: at 100 orders a day
approved_by: the owner
---
### OPTIONS
1. rent
* buy
  + borrow
## Evidence
- **Measured:** 3 ms
- source: the price list
## Exit
- export the data
`,
		second:                "---\nid: D0002\nstatus: superseded\nsuperseded_by: D0001\nserves: mostly M1\ndoor: two-way\n---\n# Options\n- a\n- b\n# Evidence\n- Test: one\n- Test: two\n",
		"decisions/README.md": "", "decisions/old/x.md": "", "decisions/notes.txt": "",
	}
}

func check(files map[string]string) *trace.Report {
	root := fstest.MapFS{}
	for name, text := range files {
		root[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return trace.Check(root)
}

func expect(t *testing.T, r *trace.Report, findings ...string) {
	t.Helper()
	if len(r.Findings) != len(findings) || r.Holds() != (len(findings) == 0) {
		t.Fatalf("want %q, got:\n%s", findings, r)
	}
	for _, finding := range findings {
		if !strings.Contains(r.String(), finding) {
			t.Errorf("want %q, got:\n%s", finding, r)
		}
	}
}

func TestASoundProjectHoldsHoweverItIsSaved(t *testing.T) {
	for _, save := range []func(string) string{
		func(text string) string { return text },
		func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", " \t\r\n") },
		func(text string) string { return "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00" },
		strings.TrimSpace,
	} {
		files := sound()
		for name, text := range files {
			files[name] = save(text)
		}
		if got := check(files).String(); got != "10 checked (8 ledger rows, 2 decisions, 0 commits), 0 broken." {
			t.Error(got)
		}
	}
}

func TestEveryRuleOfTheLedgerAndTheDecisions(t *testing.T) {
	const ledger = "PROJECT.md"
	type rule struct {
		file, old, with string
		findings        []string
	}
	breaks := func(file, old, with string, findings ...string) rule { return rule{file, old, with, findings} }
	rules := []rule{
		breaks(ledger, "| J1", "| K1", "K1 is defined twice"),
		breaks(ledger, "**G1**", "g1", "no goal", "serves G1, which is not defined"),
		breaks(ledger, "| M1 | Wait | 2 min | June | stopwatch |\n| M2", "| J2", "no measure", "serves M1", "serves M2"),
		breaks(ledger, "| K1", "| K1 x", "no course change"),
		breaks(ledger, "| MS1", "MS1", "no milestone:", "M1: no milestone moves it"),
		breaks(ledger, "| J1", "| G2", "M1: there are several goals", "M2: there are several goals"),
		breaks(ledger, "works | M1", "works | M9", "M1: no milestone moves it"),
		breaks(ledger, "works | M1", "works | XM1 MS1", "MS1: it names no measure", "M1: no milestone moves it"),
		breaks(ledger, "Owned", "disowned", "R2: it has no source"),
		breaks(ledger, "server | D0001", "server | D001", "R1: it has no source"),
		breaks(ledger, "server | D0001", "server | D0009"),
		breaks(first, "status: accepted", "status: proposed", "M2: no milestone moves it"),
		breaks(second, "id: D0002", "id: D0003", `its id is "D0003"`),
		breaks(second, "---\nid", "\n---\nid", `its id is ""`),
		breaks(second, "status: superseded", `status: "rejected"`, "its status is"),
		breaks(second, "two-way", "open", "its door is"),
		breaks(second, "mostly M1", "[]", "serves nothing"),
		breaks(second, "mostly M1", "[M1, speed, D0001]", "serves speed"),
		breaks(second, "- b\n", "b\n", "fewer than 2 options"),
		breaks(second, "- b\n", "## More\n- b\n", "fewer than 2 options"),
		breaks(first, "  + borrow\n", "", "fewer than 3 options"),
		breaks(second, "- Test: two\n", "", "fewer than 2 items of evidence"),
		breaks(second, "Test: two", "Feeling: two", "evidence must open with"),
		breaks(second, "Test: one\n- Test", "Source: one\n- Source", "all its evidence is from sources"),
		breaks(first, "source:", "measured:", "two kinds of evidence"),
		breaks(first, "- export", "export", "an item under Exit"),
		breaks(first, "approved_by: the owner", "approved_by: # nobody", "needs `approved_by`"),
		breaks(first, "revisit", "decided", "needs `revisit`"),
		breaks(second, "by: D0001", "by: G1", "superseded by G1"),
	}
	for _, empty := range []string{"", "<method>", "TBD", "todo", "?", "-", "—"} {
		rules = append(rules, breaks(ledger, "stopwatch", empty, "M1: a measure needs four cells"))
	}
	for _, r := range rules {
		t.Run(r.old+" to "+r.with, func(t *testing.T) {
			files := sound()
			if !strings.Contains(files[r.file], r.old) {
				t.Fatal("nothing to replace")
			}
			files[r.file] = strings.Replace(files[r.file], r.old, r.with, 1)
			expect(t, check(files), r.findings...)
		})
	}
}

func TestFilesThatAreMissingMisnamedOrUnreadable(t *testing.T) {
	expect(t, check(nil), "PROJECT.md: it is missing")
	expect(t, check(map[string]string{"PROJECT.md": strings.Repeat("x", trace.MaxFile+1)}), "at most 4 MiB")
	expect(t, check(map[string]string{"PROJECT.md": "caf\xe9"}), "not UTF-8")
	if r := check(map[string]string{"PROJECT.md": "# Notes"}); r.Holds() || len(r.Findings) > 0 {
		t.Errorf("with no rows: %s", r)
	}
	for name, finding := range map[string]string{"decisions/D2-x.md": "its name must be", "decisions/D0002-Store.md": "its name must be", "decisions/D0002-twin.md": "another decision has"} {
		files := sound()
		files[name] = files[second]
		r := check(files)
		if expect(t, r, finding); r.Decisions != 2 {
			t.Errorf("%s was counted", name)
		}
	}
}

func TestEveryRuleOfACommit(t *testing.T) {
	for message, findings := range map[string][]string{
		"Fix\n\nserves: M1\nSERVES: D0001\nverified: make\nMore": nil,
		"Serves: M1\nVerified:\nby hand":                         {"no `Verified:`"},
		"Serves: M1\nAgent-Verified: make":                       {"no `Verified:`"},
		"It Serves: M1\nServes: speed\nVerified: make":           {"no `Serves:`"},
		"Serves: M1\nServes: M7\nVerified: make":                 {"M7, which is not defined"},
		"Serves: D0002\nVerified: make":                          {"D0002, which is not accepted"},
	} {
		r := check(sound())
		r.CheckCommit("abc", message)
		expect(t, r, findings...)
	}
}
