package plan

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"sbx/checkpoint"
)

func parse(t *testing.T, file, text string) *Plan {
	t.Helper()
	p, err := Parse(file, []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func equal(t *testing.T, got any, want string) {
	t.Helper()
	if fmt.Sprint(got) != want {
		t.Errorf("got  %q\nwant %q", fmt.Sprint(got), want)
	}
}

func features(names string) string {
	var entries []string
	for name := range strings.FieldsSeq(names) {
		entries = append(entries, `{"description": "`+name+`", "passes": false}`)
	}
	return "[" + strings.Join(entries, ",\n") + "]"
}

func TestAMarkChangesOnlyItsOwnBytesHoweverTheFileWasSaved(t *testing.T) {
	const before = "{\"v\": 1.0, \"features\": [ // mía\n  {\n    \"id\": 7,\n    \"descripcion\": \"A\\u00f1ade é\",\n    \"pasa\": false,\n    \"x\": {}\n  }\n]}"
	after := strings.NewReplacer("false", "true", "{}", "{},\n    \"evidencia\": \"`a <b` exited 0 in a run\"").Replace(before)
	for name, save := range map[string]func(string) string{
		"plain":   func(s string) string { return s },
		"Windows": func(s string) string { return "\ufeff" + strings.ReplaceAll(s, "\n", "\r\n") + "\r\n\r\n" },
		"tabs":    func(s string) string { return strings.ReplaceAll(s, "  ", "\t") },
		"one line": func(s string) string {
			return strings.NewReplacer("// mía", "", "\n", "", "  ", "", ": ", ":").Replace(s)
		},
		"UTF-16": func(s string) string {
			s, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)
			return s
		},
	} {
		t.Run(name, func(t *testing.T) {
			p, err := parse(t, RootList, save(before)).Pass("7", []string{"a <b"}, "a run")
			if err != nil {
				t.Fatal(err)
			}
			equal(t, string(p.Bytes()), save(after))
			equal(t, p.Tasks[0].Deliverable+fmt.Sprint(p.Tasks[0].Commands()), "Añade é[a <b]")
		})
	}
}

func TestAMalformedFileGetsItsLineAndCause(t *testing.T) {
	for _, c := range []struct{ file, text, want string }{
		{RootList, "[\n{\"a\" 1}]", ":2: this is not JSON"},
		{RootList, "", ":1: this is not JSON"},
		{RootList, "[\n\n\"caf\xe9\"]", ":3: this is not UTF-8"},
		{RootList, "{}", `under "features"`},
		{RootList, "[]", "empty"},
		{RootList, "[\n1]", ":2: each item of the file must be an object"},
		{RootList, "[{\"description\": \"a\",\n\"passes\": \"true\"}]", `:2: "passes" must be true or false`},
		{RootList, "[{\"description\": \"a\", \"passes\": false,\n\"passes\": true}]", `:2: the key "passes" is there twice`},
		{RootList, `[{"description": "a", "passes": false, "pasa": true}]`, "either"},
		{RootList, "[{\"id\": 1, \"description\": \"a\", \"passes\": false},\n{\"id\": \"1\", \"description\": \"b\", \"passes\": false}]", ":2: the id 1 is also on line 1"},
		{RootList, strings.Repeat("[", MaxFile), "brackets"},
		{RootList, features(strings.Repeat("a ", MaxTasks+1)), "at most"},
		{CatalogFile, `{"horizon": 6}`, "from 3 to 5"},
		{CatalogFile, `{"horizon": 3.0}`, "with no point"},
		{CatalogFile, `{"harness": {"regresion": true}}`, `"regresion" is unknown`},
		{CatalogFile, `{"phases": [{"id": "P"}], "tasks": [{"id": "T", "phase": "Q"}]}`, `the phase "Q"`},
		{CatalogFile, `{"phases": [{"id": "P"}], "tasks": [{"id": "T", "authority": ["../x"]}]}`, "inside the project"},
		{CatalogFile, `{"phases": [{"id": "P"}], "tasks": [{"id": "T", "forbidden_paths": ["src\\x"]}]}`, "selects nothing"},
		{CatalogFile, `{"phases": [{"id": "P"}], "tasks": [{"id": "T", "forbidden_paths": ["*.{pem,key}"]}]}`, "selects nothing"},
	} {
		if _, err := Parse(c.file, []byte(c.text)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.60q gives %v, want %q", c.text, err, c.want)
		}
	}
}

func TestOnlyAppendedFeaturesAreAdmitted(t *testing.T) {
	p := parse(t, RootList, features("a b c"))
	for _, c := range []struct{ later, kept, refused string }{
		{strings.ReplaceAll(features("a b c"), "\n", "\n\n\t"), "a b c", ""},
		{features("a b c d"), "a b c d", ""},
		{strings.Replace(features("a b c d"), "false", "true", 1), "a b c d", "F1 was marked"},
		{strings.Replace(features("a b c d"), "false}]", "true}]", 1), "a b c", "F4 was marked"},
		{strings.Replace(features("a b c d"), "false}]", `false, "dependencies": ["F4"]}]`, 1), "a b c", "cycle"},
		{strings.Replace(features("a b c"), "false", `false, "note": "Retired: hard"`, 1), "a b c", "F1 was given a note"},
		{strings.Replace(features("a b c"), "false", `false, "check": "true"`, 1), "a b c", "F1 was reworded"},
		{features("a c"), "a b c", "F2 (b) was deleted"},
		{features("a b"), "a b c", "F3 (c) was deleted"},
		{features("a c b d"), "a b c", "F2 was moved"},
		{features("d a b c"), "a b c", "F1 was moved"},
		{"[", "a b c", "not JSON"},
	} {
		admitted, refused := p.Admit([]byte(c.later))
		equal(t, strings.ReplaceAll(string(admitted.Bytes()), "\n", ""), strings.ReplaceAll(features(c.kept), "\n", ""))
		if got := strings.Join(refused, "; "); !strings.Contains(got, c.refused) || c.refused == "" && got != "" {
			t.Errorf("%s: refused %q, want %q", c.later, got, c.refused)
		}
	}
}

func TestTheHorizonRefillsFromTheCatalogueAndStopsAtTheGate(t *testing.T) {
	var records []string
	for i, phase := range "PPPPPQ" {
		records = append(records, fmt.Sprintf(`{"id": %d, "phase": "%c", "type": "code", "dependencies": %s, "authority": "d", "allowed_paths": "x",
			"forbidden_paths": [], "deliverable": "x", "acceptance": "x", "validation": "true", "stop": "x"}`, i+1, phase, map[bool]string{true: "[2]", false: "[]"}[i == 0]))
	}
	p := parse(t, CatalogFile, `{"horizon": 3, "phases": [{"id": "P"}, {"id": "Q"}], "tasks": [`+strings.Join(records, ",")+`]}`)
	documents := map[string]string{"d": "sum"}
	facts := Facts{Documents: documents}
	equal(t, p.Status(facts).Ready, "[]")
	facts.Approval = Approval{Sum: p.Sum(), Documents: documents}
	for _, want := range []string{"[2 3 4]", "[1 3 4]", "[3 4 5]", "[4 5]", "[5]"} {
		equal(t, p.Status(facts).Ready, want)
		p, _ = p.Pass(p.Status(facts).Next, []string{"true"}, "a run")
	}
	equal(t, fmt.Sprint(p.Status(facts).Ready, p.Status(facts).Gate.ID), "[]P")
	facts.Approval.Pass(p, "P")
	equal(t, p.Status(facts).Ready, "[6]")
	redone, _ := p.Pass("1", []string{"true"}, "another run")
	equal(t, redone.Status(facts).Ready, "[]")
	eased := parse(t, CatalogFile, strings.ReplaceAll(string(p.Bytes()), `"true"`, `":"`))
	equal(t, eased.Status(facts).Unapproved, "true")
}

func TestARegressionComesBeforeAnyPriority(t *testing.T) {
	p := parse(t, RootList, `[{"description": "a", "passes": false}, {"description": "b", "passes": false, "priority": "P2"},
		{"description": "c", "passes": false, "priority": "high"}, {"description": "d", "passes": true}]`)
	p, _ = p.Regress("F4", "it broke")
	equal(t, p.Status(Facts{}).Ready, "[F4 F3 F2 F1]")
}

func TestAnAuthorityDocumentIsKeptWhateverSignsItsNameHas(t *testing.T) {
	for _, file := range []string{"docs/a b.md", "docs/[a]*?.md", `docs/a\b.md`} {
		bounds := (&Plan{File: CatalogFile}).Bounds(Task{}, map[string]string{file: "a sum"})
		equal(t, bounds.Outside([]checkpoint.Edit{{Path: file}, {Path: "docs/ab.md"}}), "["+file+"]")
	}
}

func TestALogGrowsInItsOwnForm(t *testing.T) {
	log := []byte("\ufeffa\r\n")
	added, only := Growth(log, []byte("a\né\n"))
	grown, _ := Extend("log", log, added)
	equal(t, fmt.Sprint(only, string(grown)), "true\ufeffa\r\né\r\n")
	_, only = Growth(log, []byte("b\na\n"))
	equal(t, only, "false")
}

func TestASummaryNamesItsCommandOrItsBlockage(t *testing.T) {
	for summary, want := range map[string]string{"Done. Verify: make e2e": "make e2e", "**Verify:** `a | b`.\nBye": "a | b", "I could not verify: sorry": ""} {
		equal(t, NamedCommand(summary), want)
	}
	for summary, want := range map[string]string{"No.\nBlocked: Tool: npm hangs": "tool-failure", "Blocked: nothing": ""} {
		state, _ := Blockage(summary)
		equal(t, state, want)
	}
}

func FuzzAdmitNeverLosesAFeature(f *testing.F) {
	f.Add([]byte(features("a b c")))
	f.Fuzz(func(t *testing.T, data []byte) {
		p := parse(t, RootList, features("a b"))
		admitted, _ := p.Admit(data)
		if !strings.HasPrefix(string(admitted.Bytes()), strings.TrimSuffix(features("a b"), "]")) || admitted.Status(Facts{}).Done > 0 {
			t.Errorf("%q became %q", data, admitted.Bytes())
		}
	})
}

func TestAPassWithNoCommandIsPointedOut(t *testing.T) {
	p, err := Parse(RootList, []byte(`[{"description": "a", "passes": true, "check": "x"}, {"description": "b", "passes": true}]`))
	if err != nil {
		t.Fatal(err)
	}
	if got := p.Status(Facts{}).String(); !strings.Contains(got, "a regression in F2:") {
		t.Error(got)
	}
}

func TestASweepStopsAtTheFirstCommandThatWouldFailAlone(t *testing.T) {
	for _, c := range []struct{ commands, want string }{
		{"cd /; x=1; exit 0|test -z \"$x\"|cat|echo it\\'s; exec true", ".... true"},
		{"true|false\ntrue|true", ". false"},
		{"exit 7|exit 8", ". false"},
		{"true|echo 'open|true", ". false"},
	} {
		shell := exec.Command("/bin/sh", "-s")
		shell.Stdin = strings.NewReader(Sweep(Suite{"exit 7"}, slices.Collect(slices.Chunk(strings.Split(c.commands, "|"), 1))))
		out, err := shell.Output()
		equal(t, fmt.Sprintf("%s %t", out, err == nil), c.want)
	}
}

func TestOnlyASettledTaskMayHaveADeadPattern(t *testing.T) {
	const catalog = `{"phases": [{"id": "P"}], "harness": {"gates": [{"name": "g", "command": "true", "paths": [%q]}]},
		"tasks": [{"id": "T", %q: ["./a", "*.{b,c}"], %s}]}`
	for _, c := range []struct{ gate, status, want string }{
		{"a", `"done": true`, "<nil>"},
		{"a", `"note": "retired: no need"`, "<nil>"},
		{"a", `"done": false`, `:2: "*.{b,c}" selects nothing`},
		{"a//b", `"done": true`, `:1: "a//b" selects nothing`},
	} {
		for _, key := range []string{"allowed_paths", "forbidden_paths"} {
			p, err := Parse(CatalogFile, fmt.Appendf(nil, catalog, c.gate, key, c.status))
			if !strings.Contains(fmt.Sprint(err), c.want) {
				t.Errorf("%s with %s gives %v, want %s", key, c.status, err, c.want)
			} else if err == nil { // the approval's sum covers them
				equal(t, strings.Join(append(p.Tasks[0].Allowed, p.Tasks[0].Forbidden...), " "), "/a *.{b,c}")
			}
		}
	}
}
