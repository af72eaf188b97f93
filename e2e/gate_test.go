package e2e

import (
	"testing"

	"sbx/e2e/rig"
)

// gatedProject's check passes once the file answer holds 42.
func gatedProject(t *testing.T) *rig.World {
	return rig.NewRepo(t, rig.Files{"answer": "0\n", "check": "#!/bin/sh\necho \"the answer is $(cat answer)\"\ngrep -qx 42 answer\n"})
}

func TestH1TheModelsWordIsNoPass(t *testing.T) {
	t.Parallel()
	w := gatedProject(t)
	model := w.UseModel("", rig.Sh("echo 41 >answer"), rig.Done())
	w.Run("up", "--check", "./check", "work").Exits(5).Says("the answer is 41", "unverified", "sbx/work-wip").Omits("All tests pass", "your background")
	w.Equal("state", w.Status().State, "gate-failed")
	w.Holds(model.Prompts()[2], "not done", "the answer is 41")
	w.Equal("finished branches", w.Git("branch", "--list", "sbx/work"), "")

	model.Script(rig.Sh("echo 42 >answer"), rig.Done())
	w.Run("up", "--continue", "try one more").Exits(0).Says("the check `./check` passed")
	w.Equal("the work", w.Git("show", "sbx/work:answer"), "42")
}

func TestH1AWrappedAgentThatExitsZeroIsNoPass(t *testing.T) {
	t.Parallel()
	w := gatedProject(t)
	const agent = "echo 'Error: 429 rate limit'"
	standing := func() []string { status := w.Status(); return []string{status.State, status.Verified} }
	w.Shell(agent).Exits(0)
	w.Equal("with no check", standing(), []string{"idle", ""})
	w.Run("up", "--check", "./check", "--", "sh", "-c", agent).Exits(5).Says("the command exited 0, but")
	w.Equal("with a failing check", standing(), []string{"gate-failed", ""})
	w.Run("up", "--check", "./check", "--", "sh", "-c", "echo 42 >answer; exit 7").Exits(7)
	w.Equal("after a failure", standing(), []string{"idle", ""})
	w.Run("up", "--check", "./check", "--", "true").Exits(0)
	w.Equal("with a passing check", standing(), []string{"done", "./check"})
}

func TestPromiseDoneMeansPassedInAContainerAndHomeOfItsOwn(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Files{"check": "#!/bin/sh\nfor f in ~/planted ~/.cache/planted /tmp/planted; do test -e $f && exit 0; done; exit 1\n"})
	model := w.UseModel("", rig.Sh("touch ~/planted ~/.cache/planted /tmp/planted; ./check; echo check gave $?"), rig.Done())
	w.Run("up", "--check", "./check", "work").Exits(5)
	w.Holds(model.Prompts()[1], "check gave 0")
}

func TestPromiseDoneMeansPassedOnTheRecordedTree(t *testing.T) {
	t.Parallel()
	w := gatedProject(t)
	w.UseModel("", rig.Sh("echo 42 >answer"), rig.Done())
	w.Run("up", "--check", "./check && echo spoilt >answer", "work").Exits(0)
	gates, snapshots := w.Log("gate"), w.Snapshots()
	w.Equal("the snapshot that passed", gates[len(gates)-1].On, snapshots[len(snapshots)-1].ID)
	w.Equal("the branch", w.Git("show", "sbx/work:answer"), "42")
	w.Equal("the workspace", w.Read(w.Status().Workspace+"/answer"), "42\n")
}

func TestPromiseDoneMeansPassedWithProtectedFilesAsTheyWere(t *testing.T) {
	t.Parallel()
	w := gatedProject(t)
	w.Approve("check = './check'\nprotect = ['check']\n")
	w.UseModel("", rig.Do("write", "path", "check", "content", "#!/bin/sh\n"), rig.Done())
	w.Run("up", "work").Exits(5).Says("protected files do not count: check")
}

func TestPromiseDoneMeansPassedAfterSetupInBothContainers(t *testing.T) {
	t.Parallel()
	w := gatedProject(t)
	w.Approve("setup = 'cp check ~/tool'\ncheck = '~/tool'\nprotect = ['check']\n")
	model := w.UseModel("", rig.Sh("~/tool; echo '#!/bin/sh' >~/tool"), rig.Done(), rig.Sh("echo 42 >answer"), rig.Done())
	w.Run("up", "work").Exits(0).Says("not done")
	w.Equal("the agent's own run of the tool", w.Read(".agent/work/out/step-2.txt"), "the answer is 0\n")
	w.Equal("model calls", len(model.Calls()), 4)
}

func TestPromiseDoneMeansPassedNoCheckVerifiesNothing(t *testing.T) {
	t.Parallel()
	w := gatedProject(t)
	w.UseModel("", rig.Sh("echo 42 >answer"), rig.Done())
	w.Run("up", "work").Exits(0).Says("nothing was verified")
	w.Equal("verified", w.Status().Verified, "")
	w.Lacks(w.Git("log", "-1", "--format=%B", "sbx/work"), "Verified: ")
	w.Run("apply").Exits(0).Says("no check has passed")
}

func TestPromiseDoneMeansPassedACheckThatCannotStartStopsTheRun(t *testing.T) {
	t.Parallel()
	w := gatedProject(t)
	model := w.UseModel("", rig.Done())
	for _, check := range []string{"no-such-program", "./answer", "python3 -m no_such_module", "if then"} {
		w.Run("up", "--check", check, "work").Exits(1).Says("the check cannot start", "--check COMMAND")
	}
	w.Approve("setup = 'echo broken; false'")
	w.Run("up", "work").Exits(1).Says("setup", "broken")
	w.Equal("model calls", len(model.Calls()), 0)
	w.Approve("")
	w.Run("up", "--check", "true").Exits(0)
}

func TestACheckOfSeveralLinesFailsWithAnyOfThem(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	w.Run("up", "--check", "test -e made\necho fine\n", "--", "true").Exits(5)
	w.Run("up", "--check", "test -e made\necho fine\n", "--", "touch", "made").Exits(0)
}
