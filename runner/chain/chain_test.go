package chain

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/unicode/norm"

	"sbx/runner/plan"
)

const decisionFile = "decisions/D0001-shell-and-a-text-file.md"

type files map[string]string

func example(t *testing.T) files {
	t.Helper()
	all, root := files{}, os.DirFS("../../examples/idea")
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(root, name)
		all[name] = string(data)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func (f files) project() Project {
	root := fstest.MapFS{}
	for name, text := range f {
		root[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return Project{Root: root, Read: func(path string, _ int64) ([]byte, error) {
		if file := root[path]; file != nil {
			return file.Data, nil
		}
		return nil, nil
	}}
}

func (f files) edit(t *testing.T, file, old, with string) files {
	t.Helper()
	if !strings.Contains(f[file], old) {
		t.Fatalf("%s lacks %q", file, old)
	}
	f[file] = strings.Replace(f[file], old, with, 1)
	return f
}

// expect requires no finding, or one that holds want.
func expect(t *testing.T, findings []plan.Finding, want string) {
	t.Helper()
	if got := fmt.Sprint(findings); want == "" && len(findings) > 0 || !strings.Contains(got, want) {
		t.Errorf("found %s, want %q", got, want)
	}
}

func savedForms() map[string]func(string) string {
	return map[string]func(string) string{
		"clean":           func(s string) string { return s },
		"CRLF":            func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"BOM":             func(s string) string { return "\ufeff" + s },
		"trailing blanks": func(s string) string { return strings.ReplaceAll(s, "\n", " \t\n") },
		"split accents":   norm.NFD.String,
		"UTF-16": func(s string) string {
			s, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)
			return s
		},
	}
}

func TestEachFaultIsFoundAtItsLineHoweverTheFilesAreSaved(t *testing.T) {
	const catalog = plan.CatalogFile
	for _, c := range []struct{ file, old, with, want string }{
		{BriefFile, "", "", ""},
		{BriefFile, "## Users", "## People", `brief.md:1: the section "Users" is missing`},
		{BriefFile, "## Users", "Users\n-----", ""},
		{BriefFile, "## Out of", "##\u00a0Out\u00a0of", ""},
		{BriefFile, "| G1 |", "| one |", "brief.md:9: there is no goal"},
		{BriefFile, "Accounts, reminders, and anything that needs a network.", "-", `brief.md:15: the section "Out of scope" is empty`},
		{decisionFile, "door: two-way", "door: open", `text-file.md:4: its door is "open"`},
		{decisionFile, "G2]", "G9]", "text-file.md:5: it serves G9"},
		{decisionFile, "status: accepted", "status: proposed", "no decision is accepted"},
		{DesignFile, "## 3. Data", "## 3. Storage", "design.md:9: 3. Storage is not in its place"},
		{DesignFile, "## 7. Operations", "## Operations", "`## 7. Operations` is missing"},
		{DesignFile, "### 4.2", "### 4.1", "design.md:16: section 4.1 is also on line 13"},
		{DesignFile, "### 4.2", "### 5.2", "section 5.2 lies outside section 5"},
		{DesignFile, "(§3)", "(§3.4)", "design.md:14: it cites section 3.4"},
		{DesignFile, "(§3)", "(see section 12)", "it cites section 12"},
		{DesignFile, "(§3)", "(section 12 of RFC 4180)", ""},
		{DesignFile, "as D0001", "as D0002", "design.md:7: it cites D0002, which is no decision"},
		{DesignFile, "as D0001", "as one", "never cites the accepted decision D0001"},
		{DesignFile, "Keep count", "TBD: keep count", "design.md:4: it leaves a gap open"},
		{DesignFile, "notes a chore", "notes CORVÉES", `design.md:20: it says "corvées", where the glossary has "chore"`},
		{DesignFile, "reads the tally", "reads the league-table", `it says "league table"`},
		{DesignFile, "notes a chore", "notes a `job`, or is jobless,", ""},
		{DesignFile, "## 7.", "```\n## 12. A job\n```\n## 7.", ""},
		{DesignFile, "| job, corvée |", "| member |", `design.md:33: "member" is in the glossary already`},
		{DesignFile, " | `tally` |", " |", "design.md:34: a row of the glossary needs four cells"},
		{DesignFile, "| deferrable |", "| later |", "design.md:40: the third cell of U2"},
		{DesignFile, "| deferrable |", "| **Blocking** |", "design.md:40: U2 is blocking"},
		{DesignFile, "| U2 | Should a hard chore count double? | deferrable |", "U2 | Double? | blocking", "U2 is blocking"},
		{DesignFile, "| deferrable |", "| deferrable | blocking |", "U2 is blocking"},
		{DesignFile, "| Id | Question | Status |", "| U3 | No header? | blocking |", "U3 is blocking"},
		{DesignFile, "### 4.2 The tally", "### 4.2 Glossary", ""},
		{DesignFile, "specified\n| Id | Question | Status |\n|---|---|---|\n| U1 | Does the tally ever start again from zero? | answered |\n" +
			"| U2 | Should a hard chore count double? | deferrable |", "Specified", ""},
		{DesignFile, "| U2 |", "| U1 |", "U1 is also on line 39"},
		{DesignFile, "| U2 |", "\n- U2 |", "design.md:41: an entry must be a table row"},
		{DesignFile, "## 8. Glossary", "## 8. Glossary\nNone.\n## Words", "the glossary has no term"},
		{DesignFile, "`sh check.sh` runs each script in `tests/`.", "", "design.md:23: section 6 is empty"},
		{DesignFile, "job, corvée", strings.Repeat("job, ", mostTerms), "design.md:32: a glossary holds at most"},
		{DesignFile, "user, flatmate", "chores", `design.md:33: "chores" is a term`},
		{DesignFile, "| U2 |", "| two |", "design.md:40: an entry needs an id"},
		{catalog, `"phases": [`, `"phases": [{"id": "P0"}, `, "the phase P0 has no task"},
		{catalog, `"dependencies": []`, `"dependencies": ["T3"]`, "catalog.json:5: T1: its dependencies form a cycle"},
		{catalog, " (`sh -e tests/tally.sh`)", "", "catalog.json:12: criterion 1 of T2 has no test"},
		{catalog, "(`sh -e tests/tally.sh`)", "(`sh other.sh`)", "criterion 1 of T2 has no test"},
		{catalog, "did.sh`)\"],\n      \"validation\": [\"sh -e tests/did.sh", "did.sh || true`)\"],\n      \"validation\": [\"sh -e tests/did.sh || true", "criterion 1 of T1 has no test"},
		{catalog, `, "sh check.sh"]`, "]", "T1 lacks the project's check"},
		{catalog, "design.md#4.2", "design.md#4.3", `catalog.json:12: T2 cites the section "4.3"`},
		{catalog, "design.md#4.2", "design.md#42", `T2 cites the section "42"`},
		{catalog, "design.md#4.2", "design.md#42-the-tally", ""},
		{catalog, "design.md#4.2", "spec.md", "T2 cites plan/spec.md, which is not there"},
		{catalog, "design.md#4.2", "design.md#9", "T2 cites what plan/design.md does not specify"},
		{catalog, "The tally command", "Double counts, as in U2", "T2 rests on U2"},
		{catalog, "The tally command", "The scores", `it says "scores", where the glossary has "tally"`},
		{catalog, "The tally command", "What §11 says", "it cites section 11"},
		{catalog, `, "stop": "The tally is T2"`, "", "T1 lacks stop"},
		{catalog, `"type": "code",`, `"type" "code",`, "catalog.json:6: this is not JSON"},
		{catalog, `"harness": {}`, `"harness": {"regression": true}`, "catalog.json:2: the harness has none of the three sizes"},
	} {
		for form, save := range savedForms() {
			t.Run(cmp.Or(c.want, c.with)+"/"+form, func(t *testing.T) {
				f := example(t).edit(t, c.file, c.old, c.with)
				for name, text := range f {
					f[name] = save(text)
				}
				expect(t, f.project().Audit(), c.want)
			})
		}
	}
}

func TestAFileThatIsNoTextGetsItsLine(t *testing.T) {
	expect(t, example(t).edit(t, DesignFile, "corvée", "corv\xe9e").project().Audit(), "design.md:32: this is not UTF-8")
}

// sized returns the example with so many tasks, under a harness.
func sized(t *testing.T, tasks int, h plan.Harness) files {
	t.Helper()
	f := example(t)
	p, err := plan.Parse(plan.CatalogFile, []byte(f[plan.CatalogFile]))
	if err != nil {
		t.Fatal(err)
	}
	for p.Harness = h; len(p.Tasks) < tasks; {
		next := p.Tasks[0]
		next.ID = fmt.Sprint("T", len(p.Tasks)+1)
		p.Tasks = append(p.Tasks, next)
	}
	data, _ := json.Marshal(p)
	f[plan.CatalogFile], f["db/migrations/1.sql"] = string(data), "create table chore"
	return f
}

func team(change func(*plan.Harness)) plan.Harness {
	h := plan.Harness{Regression: true, Roles: []plan.Role{{Name: plan.Scoper}, {Name: plan.Implementer}, {Name: plan.Reviewer}}}
	change(&h)
	return h
}

func TestTheHarnessIsSizedToThePlan(t *testing.T) {
	harnesses := []plan.Harness{{}, team(func(*plan.Harness) {}), team(func(h *plan.Harness) { h.Boundaries = true })}
	for tasks, fitting := range map[int]int{14: 0, 15: 1, 50: 1, 51: 2} {
		for i, h := range harnesses {
			p := sized(t, tasks, h).project()
			expect(t, p.Audit(), map[bool]string{false: fmt.Sprint("the wrong size for a plan of ", tasks)}[i == fitting])
			if stage := p.Position().Stage; stage != map[bool]Stage{false: Refit}[i == fitting] {
				t.Errorf("with %d tasks and harness %d the chain is at %q", tasks, i, stage)
			}
		}
	}
}

func TestGatesAndRolesMustBeAbleToWork(t *testing.T) {
	gate := func(command string, paths ...string) plan.Harness {
		return team(func(h *plan.Harness) { h.Gates = []plan.Gate{{Name: "g", Paths: paths, Command: command}} })
	}
	role := func(i int, prompt string, tools ...string) plan.Harness {
		return team(func(h *plan.Harness) { h.Roles[i].Prompt, h.Roles[i].Tools = prompt, tools })
	}
	for _, c := range []struct {
		harness plan.Harness
		want    string
	}{
		{gate("lint", "src/"), ""},
		{gate("lint", "*.sql"), ""},
		{gate("lint", "db/migrations/"), "can never be reached"},
		{gate("lint", "tokens/"), "guards nothing"},
		{gate("lint"), "guards nothing"},
		{gate("echo fine", "src/"), "cannot fail"},
		{role(1, "", "read", "run"), `the implementer needs the tool "write"`},
		{role(2, "", "read"), `the reviewer needs the tool "run"`},
		{role(0, "Read the design, then run `sh check.sh`.", "read"), `the scoper needs the tool "run"`},
		{role(0, "Write the brief to notes/brief.md.", "read"), `the scoper needs the tool "write"`},
		{role(2, "Run the tests. Then write your verdict to `notes/verdict.md`."), "is to write notes/verdict.md, which nobody would read"},
		{role(2, "Write a test in tests/try.sh and run it. Write down what in plan/design.md it misses."), ""},
		{role(1, "Write notes/how.md."), ""},
		{role(0, "Write a short brief. Never edit or run anything. Fixtures are in tests.", "read"), ""},
	} {
		expect(t, sized(t, 20, c.harness).project().Audit(), c.want)
	}
}

func TestMigrationsThatThePlanMayChangeNeedAGate(t *testing.T) {
	for paths, want := range map[string]string{"src/migrations/": "", "tests/": "no gate guards them"} {
		f := sized(t, 20, team(func(h *plan.Harness) { h.Gates = []plan.Gate{{Name: "g", Paths: []string{paths}, Command: "lint"}} }))
		f["src/migrations/1.sql"] = "create table member"
		expect(t, f.project().Audit(), want)
	}
}

func TestOnlyTheLastAnswerAboutADecisionApprovesIt(t *testing.T) {
	p := files{}.project()
	p.Unfiled = []Exchange{{1, "", "D0001?", "Yes"}, {2, "", "D0002?", "Yes."}, {3, "", "Still D0001?", "No"}}
	if a := p.audit(nil); a.approves("A1", "D0001") || a.approves("A2", "D0003") || !a.approves("A2", "D0002") {
		t.Error("a yes counts for another decision, or after a no")
	}
}

func TestAStageIsHeldToWhatItBeganWith(t *testing.T) {
	blocked := example(t).edit(t, DesignFile, "| answered |", "| blocking |").project().Baseline()
	const oneWay = "door: one-way\napproved_by: %s\nserves: [G1]\nrevisit: never\n---\n## Exit\n- port it\n## Options\n- a third\n"
	for _, c := range []struct {
		stage                       Stage
		file, old, with, said, want string
	}{
		{Brief, BriefFile, "", "", "", "has not been interviewed"},
		{Design, DesignFile, "", "", "Never", ""},
		{Design, DesignFile, "", "", "", "U1 is marked answered, but names no answer"},
		{Design, DesignFile, "", "", "Defer it", "the person deferred U1"},
		{Design, DesignFile, "| answered |", "| deferrable |", "Defer.", ""},
		{Design, DesignFile, "| answered |", "| deferrable |", "Who knows", "the person has not deferred it"},
		{Design, DesignFile, "| U1 |", "| U3 |", "Never", "the entry U1 was removed"},
		{Decisions, decisionFile, "door: two-way\nserves: [G1, G2]\nrevisit: when the log has 100,000 lines\n---\n", fmt.Sprintf(oneWay, "the person"), "Yes", "only the person approves"},
		{Decisions, decisionFile, "door: two-way\nserves: [G1, G2]\nrevisit: when the log has 100,000 lines\n---\n", fmt.Sprintf(oneWay, "A7"), "Yes", ""},
		{Decisions, decisionFile, "door: two-way\nserves: [G1, G2]\nrevisit: when the log has 100,000 lines\n---\n", fmt.Sprintf(oneWay, "A7"), "No, not yes", "only the person approves"},
		{Decisions, decisionFile, "door: two-way\nserves: [G1, G2]\nrevisit: when the log has 100,000 lines\n---\n", fmt.Sprintf(oneWay, "A7"), "OK, but not that", "only the person approves"},
		{Decisions, decisionFile, "door: two-way\nserves: [G1, G2]\nrevisit: when the log has 100,000 lines\n---\n", fmt.Sprintf(oneWay, "A7"), "OK.", ""},
		{Scaffolding, ScaffoldFile, "src/chores.sh", "tests/usage.sh", "", "scaffold.json:1: the fault must go into the product"},
		{Scaffolding, ScaffoldFile, "src/chores.sh", "check.sh", "", "the fault must go into the product"},
		{Scaffolding, ScaffoldFile, "src/chores.sh", "../x", "", "the fault must go into the product"},
		{Scaffolding, ScaffoldFile, "src/chores.sh", "src/absent.sh", "", "is no file of the project"},
		{Scaffolding, ScaffoldFile, "usage:", "absent", "", `"old" must be text that src/chores.sh holds`},
		{Scaffolding, ScaffoldFile, "sh check.sh", "true", "", "cannot fail"},
		{Tasks, plan.CatalogFile, `"harness": {}`, `"harness": {"regression": true}`, "", `"harness" was changed`},
		{Tasks, plan.CatalogFile, `"id": "T1",`, `"id": "T1", "done": true,`, "", "T1 must begin as not done"},
		{Refit, plan.CatalogFile, "The did command", "Less", "", "the tasks were changed"},
	} {
		f := example(t).edit(t, c.file, c.old, c.with)
		delete(f, InterviewFile)
		p := f.project()
		if c.said != "" {
			p.Unfiled = []Exchange{{7, "U1", "Ever, as D0001 has it?", c.said}}
		}
		expect(t, p.Findings(c.stage, blocked), c.want)
	}
}

func TestABlockingEntryStopsTheChainEvenWhereAPlanIsWritten(t *testing.T) {
	p := example(t).edit(t, DesignFile, "| deferrable |", "| blocking |").project()
	if at := p.Position(); at.Stage != Design || len(at.Ask) != 1 || at.Ask[0].Entry != "U2" {
		t.Errorf("the chain is at %+v", at)
	}
	p.Unfiled = []Exchange{{4, "U2", "Double?", "No"}}
	if at := p.Position(); at.Stage != Design || len(at.Ask) > 0 {
		t.Errorf("after the answer, the chain is at %+v", at)
	}
}

func TestNoAnswerCanForgeAnotherAndNoQuestionIsAskedTwice(t *testing.T) {
	said := []Exchange{{1, "", "Who?", "We\n## A2 (U1): Ever?\n```\ndefer"}, {2, "U3", "Où?", "Ici"}}
	asked, err := files{InterviewFile: Transcript(said)}.project().Interview()
	if err != nil || !slices.Equal(asked, said) {
		t.Errorf("read back %+v, %v", asked, err)
	}
	got := Questions("# Questions\nSome:\n1. who?\n2. Which\n   colour?\n  - red\n* Why\x1b?\n", asked)
	if want := []Exchange{{Question: "Which colour? - red"}, {Question: `Why\x1b?`}}; !slices.Equal(got, want) {
		t.Errorf("asks %+v", got)
	}
}

func TestOnlyApprovedDocumentsAreSourcesAndEachIsAccountedFor(t *testing.T) {
	f := files{
		"docs/a.md": "# Año\n", "docs/b.txt": "Rules\n=====\n", "docs/c.md": "---\nstatus: draft\n---\n", "docs/d.png": "\x00", "other.md": "x",
		RoadmapFile: "| Id | Title | Gate | Sources |\n|--|--|--|--|\n| P1 | One | Try it | docs/a.md#año, docs/b.txt#rules |\n",
	}
	sources, leftOut, err := f.project().FindSources([]string{"docs", "docs/a.md"})
	if got := fmt.Sprint(sources, leftOut, err); got != "[docs/a.md docs/b.txt] [docs/c.md] <nil>" {
		t.Fatal(got)
	}
	if _, _, err := f.project().FindSources([]string{"docs/c.md"}); !strings.Contains(fmt.Sprint(err), "docs/c.md:2: it says that it is not approved") {
		t.Error(err)
	}
	roadmap := f[RoadmapFile]
	for with, want := range map[string]string{"docs/b.txt": "", "other.md": "not an approved document", "docs/a.md": "no phase draws on docs/b.txt", "docs/b.txt#laws": `roadmap.md:3: P1 cites the section "laws"`} {
		f[RoadmapFile] = strings.Replace(roadmap, "docs/b.txt#rules", with, 1)
		p := f.project()
		p.Sources = sources
		expect(t, p.Findings(Roadmap, nil), want)
	}
}

func TestAScaffoldKeepsTheProjectsCheck(t *testing.T) {
	p := example(t).project()
	p.Check = "make test"
	expect(t, p.Findings(Scaffolding, nil), "the project's check is `make test`")
}

func TestARoadmapAndItsManifestAreAudited(t *testing.T) {
	const head, row = "| Id | Title | Gate | Sources |\n|--|--|--|--|\n", "| P9 | One | Try it | plan/design.md |\n"
	const manifest = "| Document | Sum |\n|--|--|\n| plan/design.md | 0 |\n"
	for _, c := range []struct{ roadmap, manifest, want string }{
		{head, manifest, "there is no phase"},
		{head + "| P1 | One |\n", manifest, "roadmap.md:3: a phase needs four cells"},
		{head + row + row, manifest, "roadmap.md:4: P9 is also on line 3"},
		{head + row, manifest, "the phases must be those of"},
		{head + row, manifest, "sources.md:3: plan/design.md has changed"},
		{head + row, "# Sources\n", "it lists no document"},
	} {
		f := example(t)
		f[RoadmapFile], f[SourcesFile] = c.roadmap, c.manifest
		expect(t, f.project().Audit(), c.want)
	}
	if _, _, err := (files{"docs/a#b.md": "x"}).project().FindSources([]string{"docs"}); !strings.Contains(fmt.Sprint(err), "cannot be cited") {
		t.Error(err)
	}
}
