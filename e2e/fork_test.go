package e2e

import (
	"testing"

	"sbx/e2e/rig"
)

func TestAForkWorksBesideARunningFirstRun(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	held := rig.Hold(t)
	model := w.UseModel("", rig.Sh("echo 1 >a; echo 1 >~/rc"), rig.Sh("echo 2 >a; echo 2 >~/rc"), held.Then(rig.Done()), rig.Sh("cat a ~/rc >b"), rig.Done())
	first := w.Start("up", "work")
	held.Await()
	w.Run("fork", "1").Exits(1).Says("--name")
	w.Run("fork", "1", "--name", "work").Exits(1).Says("is taken")
	w.Run("fork", "9", "--name", "other").Exits(1).Says("no snapshot")
	w.Run("fork", "1", "--name", "other").Exits(0).Says("sbx up --name other")
	w.Run("up").Exits(0)
	w.Holds(model.Prompts()[3], "began as a copy of another at its step 1")
	w.Equal("the first run", w.Status("--name", "work").State, "running")
	held.Release()
	first.Wait().Exits(0)
	w.Equal("the branches", w.Git("show", "sbx/work:a", "sbx/other:a", "sbx/other:b"), "2\n1\n1\n1")
	w.Run("audit", "--all").Exits(0)
}

func TestNeitherAForkNorARestoreBringsBackWhatIsWithheld(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"data/rows": "secret-marked", "open": "open-marked"})
	const class, far = "confidential.'data/**' = 'machine'\n", "network.allow = ['docs.test']"
	const look = "grep -rho '[a-z]*-marked' . ~; git log -p | grep secret-"
	w.Configure(class)
	w.Run("exec", "--name", "near", "--", "sh", "-c", "cp data/rows ~/copy").Exits(0)
	had := w.Snapshots()[1].ID
	w.Configure(class + far)
	w.Run("fork", "1", "--name", "near-fork").Exits(0)
	w.Shell(look).Exits(125).Says("could then travel too far")

	w.Run("exec", "--name", "far", "--", "touch", "x").Exits(0)
	w.Configure("")
	w.Run("restore", had).Exits(1).Says("no snapshot")
	w.Run("restore", "0", "data").Exits(1).Says("neither")
	w.Run("restore", "0").Exits(0)
	w.Shell(look).Prints("open-marked\n")
	w.Run("fork", "0", "--name", "far-fork").Exits(0)
	w.Shell(look).Prints("open-marked\n")
}

func TestD4NoUndoForkOrRmGivesMoneyBack(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	model := w.UseModel(centsACall, rig.Sh("echo 1 >a"), rig.Sh("echo 2 >a"), rig.Done())
	w.Run("up", "--budget", "0.2", "work").Exits(4)
	w.Run("undo").Exits(0)
	w.Run("up").Exits(4)
	w.Run("fork", "0", "--name", "other").Exits(0)
	w.Run("rm", "--force", "work").Exits(0)
	w.Run("up").Exits(4)
	w.Equal("model calls", len(model.Calls()), 2)
	w.Holds(rowOf(w, "budget"), "holds: $0.00 of $0.20, beside $0.20")
	w.Run("report", "--name", "work", "--html", "../report.html").Exits(0).Says("paused on its budget", "the run was removed", "$0.20 of $0.20").Omits("sbx diff")
}

func TestAForkOfARunInPlaceWorksInACopy(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"a": "0\n"})
	w.Run("up", "--in-place", "--", "sh", "-c", "echo 1 >a").Exits(0)
	w.Shell("echo 2 >a").Exits(0)
	w.Run("fork", "1", "--name", "other").Exits(0)
	w.Shell("cat a; git status --short; echo 3 >a").Exits(0).Prints("1\n M a\n")
	w.Equal("the folder", w.Read("a"), "2\n")
	w.Equal("the branch", w.Git("show", "sbx/other-wip:a"), "3")
}

func TestAForkOfAHarnessRunHandsBackItsOwnTree(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"a": "0\n"})
	model := rig.NewModel(t, rig.Sh("echo 1 >a"), rig.Sh("echo 2 >a; touch later"), rig.Done(), rig.Sh("cp a b"), rig.Done())
	w.Run(inPlace(w, "--endpoint", model.Endpoint())...).Exits(0)
	head := w.Git("rev-parse", "HEAD")
	w.Run("fork", "1", "--name", "other").Exits(0)
	w.Run("up").Exits(0)
	w.Equal("the folder", w.Read("a")+w.Git("rev-parse", "HEAD"), "2\n"+head)
	w.Equal("the branch", w.Git("show", "sbx/other:a", "sbx/other:b"), "1\n1")
	w.Equal("its work", w.Git("diff", "--name-status", "HEAD", "sbx/other", "--", "a", "b", "later"), "M\ta\nA\tb\nD\tlater")
	w.Run("apply").Exits(0)
	w.Equal("the later step's file is there", w.Exists("later"), false)
}

func TestAForkKeepsItsSupervision(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	w.UseModel("", rig.Sh("touch first"), rig.Sh("touch unasked"), rig.Done())
	w.Run("up", "--supervision", "action", "work").Exits(6)
	w.Run("fork", "0", "--name", "other").Exits(0)
	w.Run("up").Exits(6).Says("| touch unasked")
}

func TestAForksChoiceIsOverriddenBeforeItStarts(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	model := w.UseModel("", chooseADatabase(), rig.Done())
	w.Run("up", "work").Exits(0)
	w.Run("fork", "0", "--name", "other").Exits(0)
	w.Run("override", "C1", "use SQLite").Exits(0).Says("pending")
	w.Run("up").Exits(0).Says("the override of C1 is applied")
	w.Holds(last(model.Prompts()), "Override: use SQLite")
	w.Lacks(w.Read(workChoices), "Override: use SQLite")
}
