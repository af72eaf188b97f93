package e2e

import (
	"bytes"
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"sbx/e2e/rig"
)

func TestAnIdleSandboxSleepsInLittleMemoryAndStillHearsTheStopFile(t *testing.T) {
	eitherWay(t, func(t *testing.T, up []string, _ bool) {
		w := rig.NewRepo(t, sourceFiles())
		model := w.UseModel("", rig.Sh("echo 1 >a"), rig.Hang())
		run := w.Start(append(up, "work")...)
		awaitModelCalls(t, model, 2)
		supervisor, init := run.Process.Pid, rig.InitsOf(run.Process.Pid)[0]
		rig.Await(t, "neither wakes for over a second", func() bool {
			before := rig.Wakeups(supervisor, init)
			time.Sleep(1100 * time.Millisecond)
			return before > 0 && rig.Wakeups(supervisor, init) == before
		})
		rig.Await(t, "both hold under 40 MiB", func() bool {
			return rig.Figure(supervisor, "status", "VmRSS")+rig.Figure(init, "status", "VmRSS") < 40<<10
		})
		w.Write(rig.Files{".agent/STOP": ""})
		run.Wait().Exits(3)
	})
}

func TestALargeIdleProjectIsShedAndItsNextStepIsSaved(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	host := holdContainer(w)
	step := func(script string) { w.Run("exec", "--", "sh", "-ec", script).Exits(0) }
	step("mkdir -p many deep/er; echo old >deep/er/file; cd many; touch $(seq 6000)")
	step("true")
	rig.Await(t, "what is known of the files is on disk", func() bool {
		maps, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", host.Process.Pid))
		return bytes.Contains(maps, []byte(".sbx-tmp-"))
	})
	step("ln deep/er/file other; echo new >other; rm other")
	step("echo newer >deep/er/file")
	w.Run("undo").Exits(0)
	step(`test "$(cat deep/er/file)" = new`)
}

func TestAGuestThatHasLeftHoldsNothingInTheSupervisor(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	w.Env = append(w.Env, "GOTRACEBACK=all")
	host := holdContainer(w)
	for range 3 {
		w.Run("exec", "--", "true").Exits(0)
	}
	w.Must(host.Process.Signal(syscall.SIGABRT))
	host.Wait().Says("goroutine ").Omits("created by sbx/runner.(*supervisor).serveGuest")
}
