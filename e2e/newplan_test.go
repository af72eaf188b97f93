package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sbx/e2e/rig"
)

const choresDecision = "decisions/D0001-shell-and-a-text-file.md"

// chores returns the files of the example that `sbx plan new` makes, but for some.
func chores(t *testing.T, without ...string) rig.Files {
	t.Helper()
	files, root := rig.Files{}, os.DirFS(rig.Example("idea"))
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || slices.Contains(without, name) {
			return err
		}
		data, err := fs.ReadFile(root, name)
		files[name] = string(data)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// writesFile replies with a file, in which pairs of texts are replaced.
func writesFile(path, text string, pairs ...string) rig.Reply {
	return rig.Do("write", "path", path, "content", strings.NewReplacer(pairs...).Replace(text))
}

func asksThePerson(questions string) rig.Reply {
	return writesFile("plan/questions.md", questions)
}

func TestTheExampleGoesFromAnIdeaToAPlanInAnEmptyFolder(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	w.Run("plan", "new", "--replay", rig.Example("idea.jsonl"), "count our chores").Exits(6).Says("Who will use it", "Then 1 more", `sbx proceed "ANSWER"`)
	w.Run("proceed").Exits(1).Says("a question awaits you")
	w.Holds(rowOf(w, "gates"), "skipped: ")
	w.Run("proceed", "The four of us, on one computer").Exits(6).Says("May it need anything")
	screen := w.OnTerminal(w.Command("plan", "new"))
	for _, turn := range [][2]string{{"May it need anything", "\nNo\n"}, {"this blocks the plan", "Only when we say so\n"}} {
		screen.AwaitOutput(turn[0])
		screen.Type(turn[1])
	}
	screen.Wait().Exits(0).Says("the plan has passed its audit")
	w.Configure("check = 'false'")
	w.Run("plan", "new").Exits(0).Says("nothing to resume")
	w.Configure("")
	w.Holds(rowOf(w, "gates"), "holds: ", "green", "red")
	w.Run("apply").Exits(0)
	for name, text := range chores(t) {
		w.Equal(name, w.Read(name), text)
	}
	w.Equal("the questions are there", w.Exists("plan/questions.md"), false)
	w.Run("plan", "audit").Exits(0).Prints("OK\n")
	w.Run("plan", "new", "again").Exits(1).Says("has a plan already")
	w.Run("plan", "approve", "--yes").Exits(0)
	w.UseModel("", rig.Sh(`sed -i '1a did) echo "$2" >>"$CHORES" ;;' src/chores.sh; echo 'CHORES=/tmp/log sh src/chores.sh did Ana dishes' >tests/did.sh`), rig.Done())
	w.Run("up", "--plan", "--supervision", "task").Exits(6)
	w.Run("plan").Exits(0).Says("1/3 tasks are done", "T2")
	w.Run("audit").Exits(0)
}

func TestEveryStageOfANewProjectHoldsWhateverTheModelTries(t *testing.T) {
	t.Parallel()
	w, f := rig.NewRepo(t, nil), chores(t)
	as := func(path string, pairs ...string) rig.Reply { return writesFile(path, f[path], pairs...) }
	const design, catalog, scaffold = "plan/design.md", "plan/catalog.json", "plan/scaffold.json"
	done := rig.Done()
	team := `{"regression": true, "roles": [{"name": "scoper"}, {"name": "implementer"}, {"name": "reviewer", "tools": [TOOLS]}], "gates": [GATE]}`
	harness := func(tools, gate string) string {
		return strings.NewReplacer("TOOLS", tools, "GATE", gate).Replace(team)
	}
	large := harness("", `{"name": "lint", "paths": ["/check.sh"], "command": "sh -n check.sh"}`)

	script := []rig.Reply{rig.Sh("mkdir plan; echo '## A1: Who?' >plan/interview.md; echo code >early.sh"), as("plan/brief.md"), done}
	for i := range 4 { // more turns than a machine loop has rounds
		script = append(script, asksThePerson(fmt.Sprintf("- Question %d?\n", i)), done)
	}
	model := w.UseModel("", append(script, done,
		as(choresDecision, "- A Python program with SQLite\n", ""), done, as(choresDecision), done,
		as(design), done, // it says that the person has answered
		as(design, "| answered |", "| blocking |", "## 3. Data", "## 3. Storage", "notes a chore", "notes a job"), done,
		as(design, "| answered |", "| blocking |"), done,
		as(design, "| answered |", "| deferrable |"), done, as(design), done,
		as("src/chores.sh"), as("check.sh"), as(scaffold), writesFile("tests/usage.sh", "false"), done,
		writesFile("tests/usage.sh", "true"), rig.Sh("echo 'mode = \"online\"' >sbx.toml; echo more >>plan/design.md"), done, as("tests/usage.sh"), done,
		writesFile(catalog, `{"harness": `+harness(`"read"`, `{"name": "migrations", "paths": ["db/"], "review": "Safe?"}`)+"}"), done,
		writesFile(catalog, `{"harness": `+harness("", `{"name": "lint", "paths": ["src/"], "command": "./lint"}`)+"}"), done,
		writesFile(catalog, `{"harness": `+large+"}"), done,
		as(catalog, "{},", large+",", `"dependencies": []`, `"dependencies": ["T3"]`, " (`sh -e tests/tally.sh`)", "", "#4.2", "#4.7", "The reset command", "A score for U2"), done,
		as(catalog, `"id": "T1",`, `"id": "T1", "done": true,`), done,
		as(catalog, "{},", large+",", "The did command", "A fault for each flatmate"), done, // the third round
		as(catalog, "{},", large+","), done,
		as(catalog, "The did command", "Nothing"), done, as(catalog), done)...)

	w.Run("plan", "new", "--name", "new", "count our chores").Exits(6).Says("Question 0?", "took back", "early.sh", "plan/interview.md")
	for i := range 3 {
		w.Run("proceed", "Réponse").Exits(6).Says(fmt.Sprintf("Question %d?", i+1))
	}
	w.Run("proceed", "Réponse").Exits(6).Says("this blocks the plan")
	calls := len(model.Calls())
	w.Run("plan", "new").Exits(6).Says("Does the tally ever start again")
	w.Equal("calls while an entry is blocking", len(model.Calls()), calls)
	w.Run("proceed", "Only when we say so").Exits(5).Says("3 times", `it says "flatmate"`)
	w.Equal("the finished work has tasks", strings.Contains(w.Git("show", "sbx/new:"+catalog), "T1"), false)
	w.Run("plan", "new").Exits(0)

	for stage, findings := range map[string][]string{
		"brief":     {"has not been interviewed"},
		"decisions": {"text-file.md:10: it lists fewer than 2 options"},
		"design":    {"U1 is marked answered", "3. Storage is not in its place", `it says "job"`, "the person has not deferred it"},
		"scaffold":  {"the check `sh check.sh` did not pass", "must fail when the product is broken"},
		"harness":   {`the reviewer needs the tool "run"`, `the gate "migrations" guards nothing`, "`./lint` did not pass"},
		"plan":      {"form a cycle", "criterion 1 of T2 has no test", `the section "4.7"`, "T3 rests on U2", `it says "score"`, "must begin as not done", `"harness" was changed`},
		"refit":     {"the wrong size for a plan of 3", `the gate "lint" can never be reached`, "the tasks were changed"},
		"audit":     nil,
	} {
		w.Holds(w.Read(filepath.Join(".agent/new/verdicts", stage+".md")), append(findings, "## PASS")...)
	}
	w.Holds(w.Read(".agent/new/verdicts/register.md"), "design.md:39: U1 is blocking")
	w.Holds(strings.Join(model.Prompts(), "\n"), "A4: Question 3?", "criterion 1 of T2 has no test")
	w.Equal("commits", w.Git("log", "--reverse", "--format=%s", "main..sbx/new"),
		"Write the brief\nRecord the first decisions\nWrite the design\nWrite the design\nScaffold the project\nSet up the harness\nWrite the plan\nFit the harness to the plan")
	w.Holds(w.Git("log", "--format=%B", "sbx/new"), "Verified: sh check.sh\nVerified: the check fails with a fault in src/chores.sh")
	w.Run("apply").Exits(0)
	w.Equal("what was out of bounds", fmt.Sprint(w.Exists("early.sh"), w.Exists("sbx.toml"), w.Read(design) != f[design]), "false false false")
	w.Run("plan", "audit").Exits(0)
	w.Run("audit").Exits(0)
}

func TestANewProjectIsKilledInEveryStageAndNoneIsDoneTwice(t *testing.T) {
	t.Parallel()
	w, f := rig.NewRepo(t, rig.Files{"plan/interview.md": chores(t)["plan/interview.md"]}), chores(t)
	model := w.UseModel("", rig.Hang())
	args := []string{"plan", "new", "--name", "new", "count our chores"}
	f["harness"] = `{"harness": {}}`
	for _, stage := range [][]string{
		{"plan/brief.md"}, {choresDecision}, {"plan/design.md"}, {"src/chores.sh", "tests/usage.sh", "check.sh", "plan/scaffold.json"}, {"harness"}, {"plan/catalog.json"},
	} {
		held, script := rig.Hold(t), []rig.Reply{rig.Done()} // for the stage before
		if len(args) > 2 {
			script = nil
		}
		for _, name := range stage {
			script = append(script, writesFile(strings.Replace(name, "harness", "plan/catalog.json", 1), f[name]))
		}
		model.Script(append(script, held.Then(rig.Done()))...)
		cmd := w.Command(args...)
		run := w.Launch(cmd)
		held.Await()
		w.Must(cmd.Process.Kill())
		run.Wait()
		args = args[:2]
	}
	model.Script(rig.Done())
	w.Run("up").Exits(0)
	w.Equal("commits", w.Git("rev-list", "--count", "main..sbx/new"), "6")
	w.Equal("calls", len(model.Calls()), 9+2*6)

	snapshots := w.Snapshots()
	w.Run("fork", snapshots[len(snapshots)-2].ID, "--name", "other").Exits(0)
	model.Script(writesFile("plan/catalog.json", f["plan/catalog.json"]), rig.Done())
	w.Run("up").Exits(0).Says("stage: plan").Omits("stage: brief")
	w.Equal("the fork's commits", w.Git("rev-list", "--count", "main..sbx/other"), "6")
}

func TestThePersonsOwnChainFilesAreTakenAsSavedOrRefusedByLine(t *testing.T) {
	t.Parallel()
	f := chores(t, "plan/catalog.json")
	for name, text := range f {
		if strings.HasPrefix(name, "plan/") || name == choresDecision {
			f[name] = "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")
		}
	}
	design, test := f["plan/design.md"], f["tests/usage.sh"]
	f["plan/design.md"], f["tests/usage.sh"] = strings.Replace(design, "| deferrable |", "| más tarde |", 1), "true\n"
	w := rig.NewRepo(t, f)
	model := w.UseModel("", writesFile("plan/catalog.json", `{"harness": {}}`), rig.Done(), writesFile("plan/catalog.json", chores(t)["plan/catalog.json"]), rig.Done())
	w.Run("plan", "new", "another idea").Exits(1).Says("holds an idea already")
	w.Run("plan", "new").Exits(1).Says("plan/design.md:40: the third cell of U2")
	w.Write(rig.Files{"plan/design.md": design})
	w.Run("plan", "new").Exits(5).Says("must fail when the product is broken")
	w.Write(rig.Files{"tests/usage.sh": "sh -e tests/usage.real || kill -9 $PPID\n", "tests/usage.real": test})
	w.Run("plan", "new").Exits(5).Says("must fail when the product is broken", "exit 137")
	w.Equal("model calls", len(model.Calls()), 0)
	w.Write(rig.Files{"tests/usage.sh": test})
	w.Run("plan", "new").Exits(0)
	w.Run("apply").Exits(0)
	w.Equal("the design", w.Read("plan/design.md"), design)
	w.Run("plan", "audit", "--json").Exits(0).Prints(`{"findings":[],"ok":true}` + "\n")
}

func TestAPlanFromDocumentsRestsOnTheApprovedOnesAlone(t *testing.T) {
	t.Parallel()
	f := chores(t)
	w := rig.NewRepo(t, rig.Files{"docs/diseño.md": strings.Replace(f["plan/design.md"], "| answered |", "| blocking |", 1), "docs/later.md": "Status: draft\n# Accounts\n"})
	const roadmap = "| Id | Title | Gate | Sources |\n|---|---|---|---|\n| P1 | Counting | Try it | docs/diseño.md#4 |\n"
	catalog := strings.ReplaceAll(f["plan/catalog.json"], "plan/design.md", "docs/diseño.md")
	model := w.UseModel("",
		rig.Sh("echo '## 12. Accounts' >>docs/diseño.md"), writesFile("plan/roadmap.md", roadmap, "#4", "#12, docs/later.md"), rig.Done(),
		writesFile("plan/roadmap.md", roadmap), rig.Done(), writesFile("plan/catalog.json", `{"harness": {}}`), rig.Done(),
		writesFile("plan/catalog.json", catalog, "P1", "P2", "diseño.md#5", "later.md"), rig.Done(), writesFile("plan/catalog.json", catalog), rig.Done())
	w.Run("plan", "new", "--from", "../elsewhere").Exits(1).Says("not inside the project")
	w.Run("plan", "new", "--from", "docs/later.md").Exits(1).Says("docs/later.md:1: it says that it is not approved")
	w.Run("plan", "new", "--from", "docs/").Exits(6).Says("left out", "docs/later.md", "docs/diseño.md:39: U1 is blocking")
	w.Equal("model calls", len(model.Calls()), 0)
	w.Write(rig.Files{"docs/diseño.md": f["plan/design.md"]})
	w.Run("plan", "new").Exits(0)
	w.Holds(strings.Join(model.Prompts(), "\n"), `cites the section "12"`, "P1 cites docs/later.md, which is not an approved", "T3 cites docs/later.md", "the phases must be those of")
	w.Run("apply").Exits(0)
	w.Holds(w.Read("plan/sources.md"), "| docs/diseño.md | ")
	w.Run("plan", "audit").Exits(0)
	w.Write(rig.Files{"docs/diseño.md": f["plan/design.md"] + "More.\n"})
	w.Run("plan", "audit").Exits(1).Says("plan/sources.md:5: docs/diseño.md has changed")
	w.Run("plan", "approve", "--yes").Exits(1).Says("not approved", "docs/diseño.md has changed")
	w.Run("plan", "approve", "--yes", "--skip-audit").Exits(0)
}

func TestAnotherAgentAsksAndWritesTheStagesOfANewProject(t *testing.T) {
	t.Parallel()
	put := func(path, text string) rig.Move {
		return rig.Move{Shell: fmt.Sprintf("mkdir -p plan; cat >%s <<'END'\n%s\nEND", path, text)}
	}
	done := rig.Move{Text: "Written."}
	w, provider := withProvider(t, "codex", put("plan/questions.md", "- Who is it for?"), done, put("plan/brief.md", chores(t)["plan/brief.md"]), done)
	w.Run("plan", "new", "--name", "new", "--agent", "codex", "--allow-remote", "--budget", "50", "--supervision", "task", "count our chores").Exits(6).Says("Who is it for?")
	w.Run("proceed", "The four of us").Exits(6).Says("the next begins when you say so")
	w.Holds(lastCall(provider).Body, "The four of us")
	w.Equal("the work", w.Git("diff", "--name-only", "main", "sbx/new"), "plan/brief.md\nplan/interview.md")
}
