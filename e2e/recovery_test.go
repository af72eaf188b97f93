package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"sbx/e2e/rig"
)

// A run is in this state while it imports the project, and stays in it if it is killed then.
func TestARunWithNoSnapshotYetDoesNotBlockANewOne(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	w.Shell("echo settings >~/.toolrc").Exits(0)
	w.Run("exec", "--name", "importing", "--", "true").Exits(0)
	w.Must(os.RemoveAll(filepath.Dir(w.Status().Workspace)))

	w.Run("exec", "--name", "new", "--", "sh", "-c", "cat ~/.toolrc").Exits(0).Prints("settings\n")
}

func TestWorkThatCouldNotBeSavedIsSavedOnceThereIsRoom(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	w.Wrapper = []string{"sh", "-c", `ulimit -f 300 && exec "$@"`, "-"} // room for each file, and not for all in one
	w.Shell("for name in a b c d; do head -c 100000 /dev/urandom >$name; done").Exits(125).Says("could not be saved")
	w.Run("diff").Exits(0).Says("may lack the run's last changes")

	w.Wrapper = nil
	w.Run("apply").Exits(0).Omits("may lack")
	w.Equal("the bytes applied", len(w.Read("d")), 100000)
	w.Equal("the branch", w.Git("ls-tree", "--name-only", "sbx/shell-wip"), "a\nb\nc\nd")
}

func TestASnapshotThatFailsTwiceAlikeIsReportedOnce(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	w.Shell("echo a >a").Exits(0)
	for _, failed := range []rig.Result{w.Shell("truncate -s 129G big").Exits(125), w.Run("undo").Exits(1)} {
		w.Equal("the reports in "+failed.Stderr, strings.Count(failed.Stderr, "over 128 GiB"), 1)
	}
}

func TestPromiseDoneMeansPassedNotForWhatACommandChangedDuringTheCheck(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	held, signals := rig.Hold(t), rig.Hold(t)
	beacon := rig.NewModel(t, signals.Then(rig.Done()))
	w.UseModel("[network]\nallow = ['POST localhost:"+rig.Port(beacon.URL)+"']\n", rig.Sh("echo good >a"), held.Then(rig.Done()))
	run := w.Start("up", "--check", "test -f a && curl -sd {} localhost:"+rig.Port(beacon.URL), "work")
	held.Await()
	guest := w.Command("exec", "--", "sh", "-c", "echo ready; read go; echo bad >a; echo written; sleep 600")
	input, err := guest.StdinPipe()
	w.Must(err)
	late := w.Launch(guest)
	late.AwaitOutput("ready")
	held.Release()
	signals.Await()
	w.Must(input.Close())
	late.AwaitOutput("written")
	signals.Release()

	run.Wait().Exits(0).Says("nothing has verified what changed after that", "the work is on the branch sbx/work\n")
	w.Equal("the branch", w.Git("show", "sbx/work:a"), "good")
	w.Equal("what is verified", w.Status().Verified, "")
	w.Run("apply").Exits(0).Says("no check has passed")
}

func TestResumingAFinishedRunPassesNoLaterWorkAsDone(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	w.UseModel("", rig.Sh("touch a"), rig.Done())
	w.Run("up", "--check", "test -f a", "work").Exits(0)

	w.Shell("mv a b").Exits(0)
	w.Run("up").Exits(0).Says("nothing has verified").Omits("the work is on the branch sbx/work-wip")
	w.Run("up", "--check", "test -f a", "--", "true").Exits(5)
	w.Run("up").Exits(5).Says("did not pass")
}

func TestACommandSaysWhenItsRunWorksInPlace(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	w.Run("harness", "--task", "do nothing", "--endpoint", rig.NewModel(t, rig.Done()).Endpoint()).Exits(0)
	w.Shell("touch a").Exits(0).Says("your own files", "--name")
	w.Equal("the file is in the project", w.Exists("a"), true)
}

func TestEveryRunCanBeListedAndStoppedFromADeletedFolder(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	running := w.Start("up", "--", "sh", "-c", "echo ready; sleep 600")
	running.AwaitOutput("ready")
	w.Wrapper = []string{"sh", "-c", `mkdir ../gone && cd ../gone && rmdir ../gone && exec "$@"`, "-"}
	w.Run("ls", "--all").Exits(0).Says("running")
	w.Run("stop", "--all").Exits(0)
	running.Wait().Exits(137)
}

func TestARunOfANewerFormatIsRefusedByEveryReport(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	w.Shell("true").Exits(0)
	manifest := filepath.Join(filepath.Dir(w.Status().Record), "run.json")
	w.Write(rig.Files{manifest: strings.Replace(w.Read(manifest), `"format":2`, `"format":99`, 1)})
	for _, command := range []string{"status", "ls", "diff"} {
		w.Run(command).Exits(1).Says("upgrade sbx")
	}
}

func TestCtrlCEndsACommandThatWaitsForAFrozenSupervisor(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	frozen := w.Start("up", "--", "sh", "-c", "echo ready; sleep 600")
	frozen.AwaitOutput("ready")
	w.Must(frozen.Process.Signal(syscall.SIGSTOP))
	rig.Await(t, "the supervisor is frozen", func() bool { return strings.Contains(w.Status().Reason, "frozen") })

	guest := w.Start("exec", "--", "true")
	rig.Await(t, "the command has connected", func() bool {
		descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", guest.Process.Pid))
		return slices.ContainsFunc(descriptors, func(path string) bool {
			target, _ := os.Readlink(path)
			return strings.HasPrefix(target, "socket:")
		})
	})
	w.Must(guest.Process.Signal(syscall.SIGINT))
	guest.Wait().Exits(125).Says("Ctrl-C")
}

func TestLookingRoundAFinishedRunLeavesItDone(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"a": "old\n"})
	w.UseModel("", rig.Sh("echo new >a"), rig.Done())
	w.Run("up", "--check", "grep new a", "work").Exits(0)

	w.Shell("git add a; echo ls >~/.bash_history").Exits(0).Omits("the changes are")
	status := w.Status()
	w.Equal("the state", status.State, "done")
	w.Equal("what is verified", status.Verified, "grep new a")
	w.Equal("the branch", status.Branch, "sbx/work")
}

func TestStatusThatCannotBeWrittenFails(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	w.Shell("true").Exits(0)
	w.Wrapper = []string{"sh", "-c", `exec "$@" >/dev/full`, "-"}
	w.Run("status").Exits(1).Says("no space left")
}

func TestACommandThatAKillCutShortIsNotRunAgainUnasked(t *testing.T) {
	t.Parallel()
	const publishes = "echo sent >>outbox; test -e again || { touch again; sleep 600; }"
	killMidway := func(w *rig.World, args ...string) {
		run := w.Start(args...)
		run.AwaitOutput("step 1  running")
		rig.Await(w.T, "it has published", func() bool { return w.Exists(w.Status().Workspace + "/again") })
		w.Must(run.Process.Kill())
		run.Wait()
	}
	t.Run("from a recording", func(t *testing.T) {
		t.Parallel()
		w := rig.New(t, rig.Files{"../steps.jsonl": rig.Action("run", "cmd", publishes) + "\n" + rig.Action("done", "summary", "sent")})
		killMidway(w, "up", "--replay", "../steps.jsonl", "work")
		w.Run("up").Exits(0).Says("step 1 may have been cut short")
		w.Shell("cat outbox").Prints("sent\n")
	})
	t.Run("after the person's yes", func(t *testing.T) {
		t.Parallel()
		w := rig.New(t, nil)
		model := w.UseModel("", rig.Sh(publishes), rig.Done())
		w.Run("up", "--supervision", "action", "work").Exits(6)
		killMidway(w, "proceed")
		w.Run("up", "--max-steps", "1").Exits(2)
		w.Run("up", "--supervision", "unattended", "--max-steps", "2").Exits(0)
		requireTold(t, model, 1, "echo sent", "It may have been done")
		w.Shell("cat outbox").Prints("sent\n")
	})
}
