package e2e

import (
	"testing"

	"sbx/e2e/rig"
)

func TestPromiseUndoableAnyStepComesBackWithIgnoredFilesAndHome(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{".gitignore": "*.db\n", "tool": "#!/bin/sh\necho runs\n"})
	const look = "cat app.db ~/.toolrc; ./tool; ls"
	w.Shell("echo rows >app.db; echo settings >~/.toolrc").Exits(0)
	w.Shell("rm app.db ~/.toolrc; chmod -x tool; touch later").Exits(0)
	w.Write(rig.Files{"mine": "my edit"})

	var restored struct{ Before rig.Snapshot }
	w.Run("restore", "1", "--json").Exits(0).Decode(&restored)
	w.Shell(look).Prints("rows\nsettings\nruns\napp.db\nmine\ntool\n")

	w.Run("restore", restored.Before.ID).Exits(0)
	w.Shell(look).Prints("later\nmine\ntool\n")
	w.Equal("the person's files", w.Git("status", "--porcelain"), "?? mine")
}

func TestRestoreReopensATaskAndTellsTheModel(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	model := w.UseModel("", rig.Sh("echo 1 >a"), rig.Sh("echo 2 >a"), rig.Done())
	w.Run("up", "--check", "test -f a", "work").Exits(0)

	w.Run("restore", "no-such").Exits(1).Says("no-such")
	w.Equal("the state after a mistake", w.Status().State, "done")

	w.Run("restore", "1").Exits(0)
	w.Equal("what is verified", w.Status().Verified, "")
	w.Run("up").Exits(0)
	w.Holds(model.Prompts()[3], "returned the files to snapshot or step 1")
	w.Equal("the branch", w.Git("show", "sbx/work:a"), "1")
}

func TestUndoEndsACommandAndItsGuestButAMistakeEndsNothing(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"a": "0\n"})
	host := w.Start("up", "--", "sh", "-c", "echo ready; sleep 600")
	host.AwaitOutput("ready")
	w.Run("undo").Exits(1).Says("no change left")
	w.Run("restore", "99").Exits(1).Says("no snapshot")
	w.Run("restore", "0", "missing").Exits(1).Says("missing is neither")
	w.Shell("echo 1 >a").Exits(0)
	guest := w.Start("exec", "--", "sh", "-c", "echo 2 >a; echo ready; while :; do echo more >>log; sleep 0.01; done")
	guest.AwaitOutput("ready")
	w.Equal("the command has ended", host.Ended(), false)

	w.Run("undo").Exits(0).Says("Step 3", "container was ended")
	host.Wait().Exits(137).Says("returned the workspace")
	guest.Wait().Exits(137).Says("returned the workspace")
	w.Shell("cat a; ls").Prints("1\na\n")
	w.Run("audit").Exits(0)
}

func TestUndoUnderTheLoopTellsTheModelAndGoesOn(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	model := w.UseModel("", rig.Sh("echo 1 >a"), rig.Sh("echo 2 >a"), rig.Sh("echo 3 >a; touch cut; sleep 600"), rig.Hang(), rig.Sh("cat a; ls"), rig.Done())
	run := w.Start("up", "work")
	rig.Await(t, "the third step runs", func() bool { return len(model.Calls()) == 3 && w.Exists(w.Status().Workspace+"/cut") })
	w.Run("undo").Exits(0)
	rig.Await(t, "the model is asked again", func() bool { return len(model.Calls()) == 4 })
	w.Holds(model.Prompts()[3], "The person returned the files", "Undone: Step 3: run echo 3")
	w.Run("undo").Exits(0)
	run.Wait().Exits(0)
	w.Holds(model.Prompts()[4], "Undone: Step 2: run echo 2")
	w.Equal("the branch", w.Git("show", "sbx/work:a")+w.Git("ls-tree", "--name-only", "sbx/work"), "1a")
}

func TestUndoCutsACheckShortAndNothingPasses(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	w.UseModel("", rig.Sh("touch slow"), rig.Done(), rig.Sh("touch quick"), rig.Done())
	run := w.Start("up", "--check", "test -f slow && sleep 600; test -f quick", "work")
	run.AwaitOutput("running the check")
	w.Run("undo").Exits(0)
	run.Wait().Exits(0)
	w.Equal("the branch", w.Git("ls-tree", "--name-only", "sbx/work"), "quick")
}

func TestRepeatedUndosGoFurtherBackAndARestoreCanBeUndone(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"a": "0\n"})
	for _, n := range []string{"1", "2", "3", "4"} {
		w.Shell("echo " + n + " >a").Exits(0)
	}
	holds := func(want string) { t.Helper(); w.Shell("git status >/dev/null; cat a").Prints(want + "\n") }
	w.Write(rig.Files{"mine": "x"})
	holds("4")
	w.Run("undo").Exits(0).Says("Step 4")
	holds("3")
	w.Run("undo", "2").Exits(0)
	holds("1")
	w.Run("restore", "4").Exits(0)
	holds("4")
	w.Run("undo").Exits(0)
	holds("1")
	w.Run("undo", "2").Exits(1).Says("`sbx undo 1`")
	w.Run("undo", "0").Exits(1).Says("number of steps")
	w.Run("undo").Exits(0)
	holds("0")
	w.Run("undo").Exits(1).Says("no change left")
	w.Shell("cat mine").Prints("x")
}

func TestRestoreOfSomePathsLeavesTheRest(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"a": "0\n", "b": "0\n", "src/c": "0\n"})
	w.Shell("echo 0 >~/rc").Exits(0)
	w.Shell("for f in a b src/c src/new ~/rc built; do echo 1 >$f; done").Exits(0)
	for _, outside := range []string{"../a", "/etc/passwd", ""} {
		w.Run("restore", "1", "a", outside).Exits(1).Says("not in the project")
	}
	w.Run("restore", "1", w.Path("a"), "./src/", "~/rc").Exits(0).Says("a, src/c, src/new, ~/rc")
	w.Shell("cat a b src/* ~/rc; test a -nt built").Exits(0).Prints("0\n1\n0\n0\n")
}

func TestPromiseDoneMeansPassedWhateverAnEarlierCheckLeftInItsHome(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	w.UseModel("", rig.Done())
	w.Run("up", "--check", "test -f ~/planted || { touch ~/planted; exit 1; }", "work").Exits(5)
}

func TestUndoUnderAnotherAgentStartsItAgainWithWordOfIt(t *testing.T) {
	t.Parallel()
	w, _ := withOwnAgent(t, "", `case $1 in
*"returned the files"*) ask 3; echo "$1" >told ;;
*) ask 1; touch kept; ask 2; touch undone; sleep 600 ;;
esac`)
	run := w.Start("up", "--agent", "own", "--check", "test -f told", "work")
	run.AwaitOutput("step 1")
	undone := inWorkspace(w, "undone")
	rig.Await(t, "the agent waits", func() bool { return w.Exists(undone) })
	w.Run("undo").Exits(0)
	run.Wait().Exits(0)
	w.Equal("the branch", w.Git("diff", "--name-only", "main", "sbx/work"), "kept\ntold")
	w.Holds(w.Git("show", "sbx/work:told"), "That changed: undone")
}

func TestUndoTakesBackAMilestonesPass(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"PROJECT.md": ledger})
	model := w.UseModel("", rig.Sh("touch one"), rig.Done(), says("ACCEPT"), rig.Sh("touch two"),
		rig.Sh("touch again"), rig.Done(), says("ACCEPT"), rig.Sh("touch two"), rig.Done(), says("ACCEPT"))
	w.Run("up", "--max-steps", "3", "MS1, then MS2").Exits(2)
	w.Run("restore", "0").Exits(0)
	w.Run("up", "--max-steps", "20").Exits(0).Says("MS1 was undone")
	w.Holds(model.Prompts()[4], "MS1: The answer is 42")
	w.Equal("reviews", len(w.Log("review")), 3)
}
