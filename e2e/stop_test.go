package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"sbx/e2e/rig"
	"sbx/sandbox/process"
)

// stubbornChild leaves a detached process that ignores SIGTERM and keeps appending to the file "grows".
const stubbornChild = `rm -f grows; setsid sh -c "trap '' TERM HUP INT; while :; do echo x >>grows; sleep 0.02; done" >/dev/null 2>&1 &
until [ -s grows ]; do sleep 0.01; done; `

// descendantsOf returns the children of a process, each followed by its own descendants.
func descendantsOf(pid int) (all []process.ID) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		children, _ := os.ReadFile(list) // the thread may have ended
		for field := range strings.FieldsSeq(string(children)) {
			child, _ := strconv.Atoi(field)
			if id, err := process.Identify(child); err == nil {
				all = append(append(all, id), descendantsOf(child)...)
			}
		}
	}
	return all
}

// containerOf returns the processes below a supervisor, init first, and requires at least so many.
func containerOf(t *testing.T, supervisor, least int) []process.ID {
	t.Helper()
	var inside []process.ID
	rig.Await(t, "the container holds its processes", func() bool {
		if inside = descendantsOf(supervisor); onDaemon() {
			inside = carriedFor(supervisor)
		}
		return len(inside) >= least
	})
	t.Cleanup(func() { _ = inside[0].Kill() })
	return inside
}

func onDaemon() bool { return rig.Engine() == "docker" || rig.Engine() == "containerd" }

// carriedFor is descendantsOf for containers that a daemon has started.
func carriedFor(supervisor int) (all []process.ID) {
	open, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", supervisor))
	for _, fd := range open {
		path, _ := os.Readlink(fd)
		lines, _ := os.ReadFile(strings.TrimSuffix(path, "lock") + "presence.json") // most are other files
		var last struct{ Containers map[string]process.ID }
		for line := range strings.Lines(string(lines)) {
			_ = json.Unmarshal([]byte(line), &last) // it may be half written
		}
		for _, carrier := range last.Containers {
			all = append(all, descendantsOf(carrier.PID)...)
		}
	}
	return all
}

func requireEnded(t *testing.T, processes []process.ID) {
	t.Helper()
	for _, id := range processes {
		if id.Alive() {
			t.Fatalf("process %d is still running", id.PID)
		}
	}
}

func requireRunState(w *rig.World, state, reason string) {
	w.T.Helper()
	if status := w.Status(); status.State != state || !strings.Contains(status.Reason, reason) {
		w.T.Fatalf("want %s because of %q, but the status is %+v", state, reason, status)
	}
}

func freezeProcess(w *rig.World, pid int) {
	id, err := process.Identify(pid)
	w.Must(err)
	w.Must(syscall.Kill(pid, syscall.SIGSTOP))
	rig.Await(w.T, "it is frozen", id.Frozen)
}

func TestPromiseStoppableWithAThousandProcesses(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	p := startScript(w, "trap '' TERM; for i in $(seq 1000); do sleep 600 & done; echo ready; wait")
	inside := containerOf(t, p.Process.Pid, 1000)

	w.Run("stop").Exits(0).Says("stopped run shell")
	requireEnded(t, inside)
	requireRunState(w, "stopped", "sbx stop")
	p.Wait().Exits(137).Says("stopped by `sbx stop`")
	w.Run("stop").Exits(0).Says("nothing to stop")
}

func TestPromiseStoppableAFrozenContainerDiesWithItsSupervisor(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	p := holdContainer(w)
	inside := containerOf(t, p.Process.Pid, 2)
	freezeProcess(w, inside[0].PID) // so that it cannot notice its stream close

	w.Must(p.Process.Kill())
	rig.Await(t, "init has ended", func() bool { return !inside[0].Alive() })
	requireEnded(t, inside)
}

func TestPromiseStoppableEveryRunOfEveryProject(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Files{"../other/file": ""})
	var inside []process.ID
	for _, where := range [][]string{{"--name", "one"}, {"--name", "two"}, {"--name", "three"}, {"-C", "../other"}} {
		p := w.Start(append(append([]string{"up"}, where...), "--", "sh", "-c", "echo ready; sleep 600")...)
		p.AwaitOutput("ready\n")
		inside = append(inside, containerOf(t, p.Process.Pid, 2)...)
	}
	w.Run("stop", "--name", "none").Exits(1).Says(`no run named "none"`)
	w.Run("stop").Exits(0).Says("stopped run three", "run one is still running", "run two is still running")
	w.Run("stop", "--all").Exits(0).Says("stopped run one", "stopped run two", "stopped run shell").Omits("three")
	requireEnded(t, inside)
}

func TestPromiseStoppableAfterAStopThatWasCutShort(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	inside := containerOf(t, holdContainer(w).Process.Pid, 2)
	w.Write(rig.Files{filepath.Join(filepath.Dir(w.Status().Record), "stop-request"): ""})

	requireRunState(w, "running", "")
	w.Run("diff").Exits(0)
	w.Run("rm").Exits(1).Says("is running")
	w.Run("stop").Exits(0).Says("stopped run shell")
	requireEnded(t, inside)
}

func TestE1StatusAndStopNeedNothingFromAFrozenSupervisor(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	model := rig.NewModel(t, rig.Sh(stubbornChild), rig.Hang())
	task := startLoop(w, model)
	awaitModelCalls(t, model, 2)
	inside := containerOf(t, task.Process.Pid, 2)
	supervisor, err := process.Identify(task.Process.Pid)
	w.Must(err)
	freezeProcess(w, supervisor.PID)

	requireRunState(w, "running", "frozen")
	w.Run("stop").Exits(0).Says("stopped run work")
	requireEnded(t, append(inside, supervisor)) // the supervisor held every connection
	requireRunState(w, "stopped", "had to kill the supervisor")

	model.Script(rig.Done())
	w.Run("up").Exits(0)
	w.Git("cat-file", "-e", "sbx/work:grows")
}

func TestE2ADetachedChildEndsWithTheRun(t *testing.T) {
	t.Parallel()
	for state, end := range map[string]func(*rig.World, *rig.Process){
		"idle":    func(w *rig.World, _ *rig.Process) { w.Shell("touch /tmp/go").Exits(0) },
		"stopped": func(w *rig.World, _ *rig.Process) { w.Run("stop").Exits(0) },
		"crashed": func(w *rig.World, p *rig.Process) { w.Must(p.Process.Kill()) },
	} {
		t.Run(state, func(t *testing.T) {
			w := rig.New(t, nil)
			p := startScript(w, stubbornChild+"echo ready; until [ -e /tmp/go ]; do sleep 0.01; done")
			inside := containerOf(t, p.Process.Pid, 3)
			end(w, p)
			p.Wait()
			rig.Await(t, "init has ended", func() bool { return !inside[0].Alive() })
			requireEnded(t, inside)
			grown := w.Read(w.Status().Workspace + "/grows")
			requireRunState(w, state, "")
			w.Shell("cat grows").Exits(0).Prints(grown)
		})
	}
}

func TestE2AStaleRecordGetsNoOtherProcessKilled(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	w.Shell("true").Exits(0)
	bystander, err := process.Identify(w.Launch(w.Program("sleep", "600")).Process.Pid)
	w.Must(err)
	earlier, otherBoot := bystander, bystander
	earlier.Start--
	otherBoot.Boot = "another"

	for _, stale := range []process.ID{earlier, otherBoot} {
		record, err := json.Marshal(map[string]any{"supervisor": stale, "containers": map[string]any{"agent": stale}})
		w.Must(err)
		path := filepath.Join(filepath.Dir(w.Status().Record), "presence.json")
		w.Must(os.Remove(path))
		w.Write(rig.Files{path: string(record)})
		w.Run("stop").Exits(0).Says("nothing to stop")
		w.Shell("true").Exits(0)
	}
	if !bystander.Alive() {
		t.Error("a process that only had the number was killed")
	}
}

func TestEveryWayToStopLeavesARunThatResumes(t *testing.T) {
	t.Parallel()
	const waits = "if [ -e slow ]; then sleep 600; fi"
	moments := map[string]rig.Reply{"model call": rig.Hang(), "command": rig.Sh(waits), "gate": rig.Done()}
	ways := map[string]func(*rig.World, *rig.Terminal){
		"sbx stop":    func(w *rig.World, _ *rig.Terminal) { w.Run("stop").Exits(0) },
		".agent/STOP": func(w *rig.World, _ *rig.Terminal) { w.Write(rig.Files{".agent/STOP": ""}) },
		"Ctrl-C":      func(_ *rig.World, screen *rig.Terminal) { screen.Type("\x03") },
	}
	for moment, reply := range moments {
		for way, stop := range ways {
			t.Run(way+" during a "+moment, func(t *testing.T) {
				t.Parallel()
				w := rig.NewRepo(t, nil)
				model := rig.NewModel(t, rig.Sh("echo kept >work; touch slow"), reply)
				screen := w.OnTerminal(w.Command(loopLine(model, "--yes", "--check", waits+"; test -e work")...))
				awaitModelCalls(t, model, 2)
				inside := containerOf(t, screen.Cmd.Process.Pid, map[string]int{"model call": 1, "command": 3, "gate": 4}[moment])

				stop(w, screen)
				screen.Wait().Exits(3).Says("was stopped", way, "sbx up")
				requireEnded(t, inside)
				requireRunState(w, "stopped", way)
				w.Git("cat-file", "-e", "sbx/work-wip:work")
				for _, verdict := range w.Log("gate") {
					if verdict.Passed {
						t.Errorf("a gate passed: %+v", verdict)
					}
				}
				if w.Exists(".agent/STOP") {
					w.Run("up").Exits(3).Says("remove that file")
					w.Shell("true").Exits(125).Says("remove that file")
					w.Must(os.Remove(w.Path(".agent/STOP")))
				}

				model.Script(rig.Sh("rm slow"), rig.Done())
				w.Run("up").Exits(0)
				if files := w.Git("ls-tree", "--name-only", "sbx/work"); files != "work" {
					t.Errorf("the branch holds %q", files)
				}
			})
		}
	}
}

func TestStopEndsARunThatIsStillStarting(t *testing.T) {
	t.Parallel()
	for _, line := range []string{"stop", "stop --name work", "stop --all"} {
		t.Run(line, func(t *testing.T) {
			w := rig.NewRepo(t, nil)
			w.Shell("true").Exits(0) // an earlier run, which is not the one to stop
			// The start waits for a secret, as for a password manager.
			w.Configure("[[secret]]\nname = 'KEY'\nhosts = ['a.test']\nfrom = 'cmd:touch ~/asked; exec sleep 600'\n")
			model := rig.NewModel(t, rig.Done())
			task := startLoop(w, model)
			rig.Await(t, "the secret is asked for", func() bool { return w.Exists("../asked") })
			asking := containerOf(t, task.Process.Pid, 1)

			w.Run(strings.Fields(line)...).Exits(0).Says("stopped run work")
			task.Wait().Exits(3).Says("stopped by `sbx stop`")
			requireEnded(t, asking)
			w.Run("ls").Exits(0).Omits("work")
			w.Configure("")
			startLoop(w, model).Wait().Exits(0).Says("run work is done")
		})
	}
}

func TestStopDuringSetupLeavesItToRunAgain(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	w.Configure(`setup = "test -e begun || { touch begun; sleep 600; }; touch ~/set-up"`)
	model := rig.NewModel(t, rig.Done())
	task := startLoop(w, model)
	task.AwaitOutput("setup:")
	workspace := w.Status().Workspace
	rig.Await(t, "setup has begun", func() bool { return w.Exists(workspace + "/begun") })

	w.Run("stop").Exits(0)
	task.Wait().Exits(3)
	w.Run("up").Exits(0)
	w.Shell("test -e ~/set-up").Exits(0)
}
