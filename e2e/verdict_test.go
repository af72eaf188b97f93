package e2e

import (
	"os"
	"strings"
	"testing"

	"sbx/e2e/rig"
)

const wholeBriefing = `# Briefing
- **Goal:** answers
- **Delegated:** all but the name
- **Access:** none
- **Standing limits:** nothing is published
- **Budget:** a dollar
- **Confidentiality:** public
- **Reporting:** at the end
- **Which language?** English
`

// rowOf returns one row of the verdict table, as "result: evidence".
func rowOf(w *rig.World, id string, args ...string) string {
	w.T.Helper()
	var report struct {
		Rows []struct{ ID, Result, Evidence string }
	}
	w.Run(append([]string{"report", "--json"}, args...)...).Decode(&report)
	for _, row := range report.Rows {
		if row.ID == id {
			return row.Result + ": " + row.Evidence
		}
	}
	w.T.Fatalf("the report has no row %q", id)
	return ""
}

func TestTheReportFollowsARunFromAPauseToTwelveRowsThatHold(t *testing.T) {
	t.Parallel()
	w := testedProject(t, "PROJECT.md", ledger, "BRIEFING.md", wholeBriefing)
	w.Approve("check = './check'")
	w.UseModel("price = { input = 0, output = 10 }\nreply = 100\n", // a tenth of a cent a call
		chooseADatabase(), rig.Do("state", "content", "Chose a database.\nNext: write the answer\n"),
		rig.Sh("echo 42 >answer; echo printed-$((6 * 7)); curl -s http://refused.example.test/"), rig.Done(), says("ACCEPT"))
	w.Run("up", "--name", "work", "--budget", "0.002", "Build MS1").Exits(4)
	w.Run("override", "C1", "use SQLite").Exits(0)
	w.Run("report").Exits(1).Says(
		"Run work is paused on its budget at step 2", "$0.002 of $0.002", "The next step is 3", "cheaper or local model",
		"sbx up --budget USD --name work", "Next: write the answer", "no work has passed under the override of C1")

	w.Run("up", "--budget", "1").Exits(0)
	w.Run("report").Exits(0).Says("passed: MS1", "Requests to refused.example.test were refused", "8 holds, 0 broken, 4 skipped of 12 items.\n")
	w.Run("prove").Exits(0)
	done := w.Run("report", "--html", "../report.html").Exits(0)
	w.Equal("the last line", last(strings.Split(strings.TrimSpace(done.Stdout), "\n")), "12 holds, 0 broken, 0 skipped of 12 items.")
	w.Holds(w.Read("../report.html"), "printed-42", `diff answer\n@@ -1,1 +1,1 @@\n-0\n+42\n`, "use SQLite")
	info, err := os.Stat(w.Path("../report.html"))
	w.Must(err)
	w.Equal("the page's mode", info.Mode(), "-rw-------")

	w.Shell("echo 43 >answer").Exits(0)
	w.Holds(rowOf(w, "gates"), "skipped: no gate has passed what changed")

	record := w.Status().Record
	w.Write(rig.Files{record: strings.Replace(w.Read(record), "Postgres", "Postgrex", 1)})
	w.Run("report", "--html", "../report.html").Exits(1).Says("does not verify", "\n0 holds, ")
	w.Write(rig.Files{record: w.Read(record) + "not a line\n"})
	w.Run("report").Exits(1).Says("\n0 holds, ")
	w.Must(os.Remove(record))
	w.Run("report").Exits(1).Says("\n0 holds, ")
}

func TestTheReportOfARunThatWentWrong(t *testing.T) {
	t.Parallel()
	w := testedProject(t, "BRIEFING.md", "# Briefing\n- **Goal:** answers\n- **Budget:** tbd\n")
	w.Run("report").Exits(1).Says("no run yet")
	w.Approve("check = './check'\nroutes = 1")
	w.UseModel("", chooseADatabase(), rig.Done())
	w.Run("up", "--supervision", "action", "work \x1b[2J").Exits(6)
	w.Run("report").Says("sbx proceed --name").Omits("\x1b")
	w.Run("proceed").Exits(6)
	w.Run("supervise", "unattended").Exits(0)
	w.Run("proceed").Exits(5)
	w.Run("report").Exits(1).Says("nothing has passed a gate", "sbx up --continue HINT", "3 broken")
	w.Holds(rowOf(w, "briefing"), "broken: BRIEFING.md does not answer: decisions, access, standing limits, budget")
	w.Holds(rowOf(w, "choices"), "broken: the run waited for your yes to C1")
	w.Holds(rowOf(w, "gates"), "broken: the model said 3 times")

	w.Must(os.Symlink("answer", w.Path("link.html")))
	w.Run("report", "--html", "link.html").Exits(1).Says("name of a file")
	w.Run("report", "--html", "absent/report.html").Exits(1).Says("no folder")
	w.Equal("what the link leads to", w.Read("answer"), "0\n")
}

func TestTheReportCountsACommandUnderACheckAndNoClaimWithoutOne(t *testing.T) {
	t.Parallel()
	w := testedProject(t)
	w.Run("up", "--check", "./check", "--", "sh", "-c", "echo 42 >answer").Exits(0)
	w.Holds(rowOf(w, "gates"), "holds: check passed for the command at step 1")
	w.UseModel("", rig.Sh("touch a"), rig.Done())
	w.Run("up", "--check", "", "work").Exits(0)
	w.Holds(rowOf(w, "gates"), "skipped: there was no gate")
}

func TestTheReportOfARunOnAPlan(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"init.sh": "true\n", "progress.md": "# Log\n", "feature_list.json": `[
		{"description": "There is an a", "steps": ["look"], "check": "test -e a", "passes": false},
		{"description": "Nothing is amiss", "steps": ["look"], "check": "true", "passes": false}]`})
	w.UseModel("", rig.Sh("touch a"), rig.Done(), rig.Sh("touch b"), rig.Done(), says("ACCEPT"))
	w.Run("up", "--plan", "--max-steps", "2").Exits(2)
	w.Run("report", "--html", "../report.html").Exits(0).Says("1/2 of the plan; passed: F1", "sbx up --max-steps N")
	w.Holds(w.Read("../report.html"), "Nothing is amiss")
	w.Run("up", "--max-steps", "9").Exits(0)
	w.Run("report").Exits(0).Says("2/2 of the plan; passed: F1, F2")
	w.Holds(rowOf(w, "gates"), "holds: ", "validation passed for F1 at step 2, F2")
}
