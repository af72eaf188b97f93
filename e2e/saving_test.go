package e2e

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"sbx/e2e/rig"
)

func TestARunThatIsOnlySavingCountsAsStopped(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	release := holdGit(w, "update-ref")
	w.Start("up", "--name", "other", "--", "sh", "-c", "echo ready; sleep 600").AwaitOutput("ready\n")
	model := rig.NewModel(t, rig.Sh("echo kept >work"), rig.Hang())
	task := startLoop(w, model)
	awaitModelCalls(t, model, 2)

	saving := fmt.Sprint("still saving its work, in process ", task.Process.Pid)
	w.Run("stop").Exits(0).Says("stopped run work", saving)
	w.Run("stop", "--name", "other").Exits(0).Says("stopped run other").Omits("run work")
	requireRunState(w, "stopped", "sbx stop")
	reporting := w.Start("report", "--name", "work")
	for _, line := range []string{"stop", "stop --name work", "stop --all"} {
		w.Run(strings.Fields(line)...).Exits(0).Says("nothing to stop", saving).Omits("stopped run")
	}
	var why struct{ Running bool }
	w.Run("why", "--json", "a.test").Exits(0).Decode(&why)
	w.Equal("`why` takes it for running", why.Running, false)
	w.Run("proceed").Says("is not waiting for you")

	following := w.Start("log", "-f", "--name", "work")
	following.AwaitOutput("echo kept")
	w.Equal("the supervisor has left", task.Ended(), false)
	release()
	following.Wait().Exits(0).Says("stopped by `sbx stop`")
	w.Git("cat-file", "-e", "sbx/work-wip:work")
	reporting.Wait().Says("sbx/work-wip").Omits("had to kill")
	task.Wait().Exits(3)
}

// stopBeforeItSaves stops a task in a step that has written "work" and "~/tool". Its terminal is held, as by
// Ctrl-S, so it has yet to save them. It returns the supervisor, and the function that lets it go on.
func stopBeforeItSaves(t *testing.T, w *rig.World, flags ...string) (supervisor *rig.Terminal, release func()) {
	model := rig.NewModel(t, rig.Sh("echo kept | tee ~/tool >work; touch ready; sleep 600"))
	screen := w.OnTerminal(w.Command(loopLine(model, append(flags, "--yes")...)...))
	awaitModelCalls(t, model, 1)
	workspace := w.Status().Workspace
	rig.Await(t, "the step has written", func() bool { return w.Exists(workspace + "/ready") })
	w.Must(unix.IoctlSetInt(int(screen.Slave.Fd()), unix.TCXONC, unix.TCOOFF))
	w.Run("stop").Exits(0).Says("still saving")
	return screen, func() { w.Must(unix.IoctlSetInt(int(screen.Slave.Fd()), unix.TCXONC, unix.TCOON)) }
}

func TestWhatIsStartedRightAfterAStopWaitsForItsWork(t *testing.T) {
	t.Parallel()
	for _, line := range []string{"exec", "up --name new", "up --name new --in-place"} {
		t.Run(line, func(t *testing.T) {
			t.Parallel()
			w, args := rig.NewRepo(t, nil), strings.Fields(line)
			_, release := stopBeforeItSaves(t, w, args[min(3, len(args)):]...)
			next := w.Start(append(args, "--", "sh", "-c", "cat ~/tool")...)
			next.AwaitOutput("waiting for run work to save its work")
			release()
			next.Wait().Exits(0).Prints("kept\n")
		})
	}
}

func TestATaskInPlaceRightAfterAStopReadsThePagesAsTheyWereLeft(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	_, release := stopBeforeItSaves(t, w, "--in-place")
	model := rig.NewModel(t, rig.Done())
	next := startLoop(w, model, "--in-place", "--name", "new")
	next.AwaitOutput("waiting for run work to save its work")
	w.Equal("the new run has begun in the folder", w.Exists(".agent/new"), false)
	release()
	next.Wait().Exits(0)
}

func TestASaveThatHangsCanBeKilledWithNothingLost(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	supervisor, _ := stopBeforeItSaves(t, w)
	diff := w.Start("diff")
	diff.AwaitOutput(fmt.Sprintf("`kill -9 %d`", supervisor.Cmd.Process.Pid))
	w.Must(supervisor.Cmd.Process.Kill())
	diff.Wait().Exits(0).Says("+kept")
	w.Git("cat-file", "-e", "sbx/work-wip:work")
}

func TestStopSparesACommandThatHasLetGoOfTheRun(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	w.Run("up", "--", "sh", "-c", "echo kept >work").Exits(0)
	p := inTmux(w, 100, 24, rig.Binary()+" watch")
	p.shows("shell  idle")
	p.press("a")
	p.shows("Allow for this run:")
	p.press("a.test", "Enter")
	p.shows("allowed a.test")

	w.Run("stop").Exits(0).Says("nothing to stop")
	p.press("q")
	p.shows("left with 0")
}
