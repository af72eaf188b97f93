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

func TestRestoreRefusesARunningRun(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	w.Start("up", "--", "sh", "-c", "echo ready; sleep 600").AwaitOutput("ready")
	w.Run("restore", "0").Exits(1).Says("sbx stop")
}

func TestPromiseDoneMeansPassedWhateverAnEarlierCheckLeftInItsHome(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	w.UseModel("", rig.Done())
	w.Run("up", "--check", "test -f ~/planted || { touch ~/planted; exit 1; }", "work").Exits(5)
}
