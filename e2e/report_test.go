package e2e

import (
	"fmt"
	"strings"
	"testing"

	"sbx/e2e/rig"
)

// reportedRun has five steps, of which the first and fourth change files.
func reportedRun(t *testing.T) *rig.World {
	w := rig.NewRepo(t, rig.Files{"a": "1\n2\n3\n4\n5\n"})
	w.UseModel(centsACall, rig.Sh("sed -i s/1/one/ a"), rig.Do("read", "path", "a"), rig.Sh("curl -s http://unlisted.test/page"),
		rig.Do("write", "path", "b", "content", "new\n"), rig.Done())
	w.Run("up", "--budget", "1", "--check", "test -e b", "work").Exits(0)
	return w
}

func TestPromiseOnTheRecordJoinsEachStepToWhatItDid(t *testing.T) {
	t.Parallel()
	w := reportedRun(t)
	joined := make([]string, 6)
	for _, e := range w.Log("request") {
		joined[e.Step] += fmt.Sprint(e.Verdict, " ", e.USD, ", ")
	}
	for _, e := range w.Log("gate") {
		joined[e.Step] += fmt.Sprint(e.Gate, " ", e.Passed, ", ")
	}
	for _, e := range w.Log("step") {
		joined[e.Step] += e.Tool
	}
	w.Equal("steps", strings.Join(joined, "\n"), `trial false, 
allowed 0.1, run
allowed 0.1, read
allowed 0.1, refused 0, run
allowed 0.1, write
allowed 0.1, check true, done`)
	var recorded []rig.Snapshot
	for _, e := range w.Log("snapshot") {
		recorded = append(recorded, rig.Snapshot{ID: e.Snapshot, Commit: e.Commit, Step: e.Step})
	}
	w.Equal("snapshots", recorded, w.Snapshots())
	w.Holds(w.Git("log", "-1", "--format=%B", "sbx/work"), "Record: ", "Verified: test -e b")
}

func TestPromiseOnTheRecordAChangedLineIsNoticed(t *testing.T) {
	t.Parallel()
	w := reportedRun(t)
	path := w.Status().Record
	intact := w.Read(path)
	lines := strings.SplitAfter(intact, "\n")
	for _, changed := range []string{strings.Replace(intact, "unlisted.test", "harmless.test", 1), strings.Replace(intact, lines[3], "", 1)} {
		w.Write(rig.Files{path: changed})
		w.Run("log").Exits(1).Says("the record was changed")
	}
}

func TestEachChangingStepAndNoOtherGetsASnapshotAndACommit(t *testing.T) {
	t.Parallel()
	w := reportedRun(t)
	steps, commits := []int{}, map[string]bool{}
	for _, s := range w.Snapshots() {
		steps, commits[s.Commit] = append(steps, s.Step), true
	}
	w.Equal("steps, and distinct commits", []any{steps, len(commits)}, "[[0 1 4] 3]")
	w.Run("diff", "0", "1").Exits(0).Says("+one").Omits("+new")
	w.Run("diff", "1", "4").Exits(0).Says("+new").Omits("+one")
}

func TestReportsShowTheRun(t *testing.T) {
	t.Parallel()
	w := reportedRun(t)
	w.Run("status").Exits(0).Says("state      done", "$0.50", "sbx/work", "`test -e b` passed")
	status := w.Status()
	w.Equal("status", []any{status.State, status.Step, status.Spent, status.Reserved, w.Read(status.Workspace + "/b")}, []any{"done", 5, 0.5, 0, "new\n"})
	w.Run("ls").Exits(0).Says("NAME", "work  done   5     $0.50")
	w.Run("-C", w.Root, "ls", "--all").Exits(0).Says(w.Project)
	w.Run("log").Exits(0).Says("refused GET unlisted.test:80/page", "write b: wrote 4 bytes", "1000 tokens in, 100 out, $0.10")
	w.Run("snapshots").Exits(0).Says("Step 4: write b")
	w.Run("diff", "--stat").Exits(0).Says("2 files changed")
	var changes []struct{ Path, Status string }
	w.Run("diff", "--json").Exits(0).Decode(&changes)
	w.Equal("changes", changes, "[{a modified} {b added}]")
	w.Run("diff", "99").Exits(1).Says("99")

	w.Write(rig.Files{"sbx.toml": "broken ="})
	w.Run("diff").Exits(0).Says("+new")
}

func TestApplyKeepsThePersonsEditsAndChangesNothingOnAConflict(t *testing.T) {
	t.Parallel()
	w := reportedRun(t)
	w.Write(rig.Files{"a": "uno\n2\n3\n4\n5\n"})
	w.Run("apply").Exits(1).Says("nothing was changed: a", "apply again")
	w.Equal("b was applied", w.Exists("b"), false)

	w.Write(rig.Files{"a": "1\n2\n3\n4\nfive\n"})
	var applied struct{ Files []string }
	w.Run("apply", "--json").Exits(0).Decode(&applied)
	w.Equal("applied", []any{applied.Files, w.Read("a")}, []any{"[a b]", "one\n2\n3\n4\nfive\n"})
	w.Run("apply").Exits(0).Says("already hold")
}

func TestLogFollowsARunToItsEnd(t *testing.T) {
	t.Parallel()
	w, held := rig.New(t, nil), rig.Hold(t)
	w.UseModel("", rig.Sh("echo early"), held.Then(rig.Sh("echo late")), rig.Done())
	run := w.Start("up", "work")
	held.Await()
	follower := w.Start("log", "-f")
	follower.AwaitOutput("echo early")
	held.Release()
	follower.Wait().Exits(0).Says("echo late", "done: ")
	run.Wait().Exits(0)
}

func TestMistakesGetACauseAndANextStep(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	for _, command := range []string{"up", "status", "log", "snapshots", "diff", "apply"} {
		w.Run(command).Exits(1).Says("no run yet", `sbx up "TASK"`)
		w.Run(command, "--name", "nope").Exits(1).Says(`no run named "nope"`, "sbx ls")
	}
	for line, advice := range map[string]string{
		"up work":                         "--endpoint URL",
		"up --budget lots work":           "such as 5",
		"up --budget=-1 work":             "such as 5",
		"up --max-steps 0 work":           "above zero",
		"up --max-time soon work":         "--max-time",
		"up --mode fast work":             "offline",
		"up --endpoint ftp://a.test work": "http",
		"up --name ../x work":             "cannot name a run",
		"up --continue more work":         "not both",
		"up --replay absent work":         "absent",
		"-C .. up work":                   "your whole home",
		"-C absent status":                "is not a folder",
		"stats":                           "status",
		"status work":                     "--name work",
		"stop work":                       "--name work",
		"--json status":                   "no run yet",
	} {
		w.Run(strings.Fields(line)...).Exits(1).Says(advice)
	}
	w.Run("up", " ").Exits(1).Says("the task is empty")
	w.Run("ls", "--json").Prints("[]\n")
	w.Equal("a window was made", w.Exists(".agent"), false)
}
