package e2e

import (
	"fmt"
	"strings"
	"testing"

	"sbx/e2e/rig"
)

// A pane is a command in a tmux of the test's own.
type pane struct{ *rig.World }

func inTmux(w *rig.World, columns, rows int, command string) pane {
	p := pane{w}
	w.Env = append(w.Env, "SHELL=/bin/sh") // the account may have none
	p.tmux("-f", "/dev/null", "new-session", "-d", "-x", fmt.Sprint(columns), "-y", fmt.Sprint(rows), command+"; echo left with $?; sleep 600", ";", "set", "status", "off")
	w.T.Cleanup(func() { p.tmux("kill-server") })
	return p
}

func (p pane) tmux(args ...string) string {
	p.T.Helper()
	return p.Launch(p.Program(rig.Need(p.T, "tmux"), append([]string{"-u", "-S", "../tmux"}, args...)...)).Wait().Exits(0).Stdout
}

func (p pane) press(keys ...string) { p.tmux(append([]string{"send-keys"}, keys...)...) }

// shows returns the screen, with its styles, once that has each of the texts.
func (p pane) shows(texts ...string) string {
	p.T.Helper()
	var screen string
	defer func() {
		if p.T.Failed() {
			p.T.Log(screen)
		}
	}()
	for _, text := range texts {
		rig.Await(p.T, "the screen shows "+text, func() bool {
			screen = p.tmux("capture-pane", "-p")
			return strings.Contains(screen, text)
		})
	}
	return p.tmux("capture-pane", "-p", "-e")
}

// startBusyRun returns a run that has made a choice, failed its check and been refused a host, with a call in flight.
func startBusyRun(t *testing.T) (*rig.World, *rig.Model, *rig.Held, *rig.Process) {
	w, held := rig.NewRepo(t, rig.Files{"login.py": "def login(name):\n    return None\n"}), rig.Hold(t)
	model := w.UseModel(centsACall,
		rig.Do("choose", "question", "Where are sessions kept?", "choice", "in a signed cookie", "reason", "no store is needed"),
		rig.Do("edit", "path", "login.py", "old", "None", "new", "sign(name)"),
		rig.Sh("curl -fsS https://docs.example.test/cookies"), rig.Done(),
		held.Then(rig.Sh("echo '\x1b]0;taken\x07\x1b[2J日本語'")), rig.Hang())
	run := w.Start("up", "--name", "fix-login", "--budget", "1", "--check", "grep -q expires login.py", "Keep people logged in for a week")
	held.Await()
	return w, model, held, run
}

func TestWatchShowsARunAndSteersItByKeys(t *testing.T) {
	t.Parallel()
	w, model, held, run := startBusyRun(t)
	p := inTmux(w, 100, 24, rig.Binary()+" watch")
	screen := p.shows("fix-login  running  step 5", "Keep people logged in", "██▒▒·", "$0.40 spent, $0.10 reserved, of $1.00", "check failed",
		"GET docs.example.test/cookies", "C1 Where are sessions kept? in a signed cookie", "edit login.py", "/v1/chat/completions")
	w.Holds(screen, "\x1b[31m")

	p.press("d")
	p.shows("Step 2", "+    return sign(name)")
	p.press("q", "a")
	p.shows("Allow for this run: docs.example.test")
	p.press("Enter")
	p.shows("allowed docs.example.test")
	w.Run("why", "docs.example.test").Exits(0).Says("allowed")
	p.press("o")
	p.tmux("set-buffer", "in\nRedix", ";", "paste-buffer", "-p")
	p.press("BSpace", "s", "Enter")
	p.shows("C1 is overridden")
	held.Release()
	p.shows("in Redis (your override, pending)", `\x1b]0;taken`)
	w.Lacks(p.tmux("display", "-p", "#{pane_title}"), "taken")
	rig.Await(t, "the next call comes", func() bool { return len(model.Calls()) == 6 })
	w.Holds(model.Prompts()[5], "Override: in Redis")

	p.press("s", "n", "s")
	p.shows("Stop run fix-login?")
	w.Equal("the state after a no", w.Status().State, "running")
	p.press("y")
	run.Wait().Exits(3)
	p.shows("fix-login  stopped")
	p.press("q")
	w.Lacks(p.shows("left with 0"), "fix-login")
}

func TestWatchListsAllRunsWithoutColourInASmallWindow(t *testing.T) {
	t.Parallel()
	w, _, _, _ := startBusyRun(t)
	w.Run("up", "--name", "other", "--", "true").Exits(0)
	p := inTmux(w, 40, 6, "NO_COLOR=1 "+rig.Binary()+" watch --all")
	w.Lacks(p.shows("> other      idle", "fix-login  running", "q quit"), "\x1b")
	p.press("Down", "Enter")
	p.shows("$0.40 spent", "> GET docs")
	p.press("Down")
	p.shows("> C1")
	p.tmux("resize-window", "-x", "8", "-y", "2")
	p.shows("fix-log…")
	p.tmux("resize-window", "-x", "3", "-y", "3")
	p.shows("fi…")
	p.tmux("resize-window", "-x", "100", "-y", "30")
	p.shows("Requests")
	p.press("C-c")
	p.shows("left with 0")
}

func TestWatchShowsWhereAPlanStands(t *testing.T) {
	t.Parallel()
	w, held := exampleRepo(t, "tasks"), rig.Hold(t)
	w.UseModel("", held.Then(counts("words")), rig.Done(), rig.Hang())
	w.Run("plan", "approve", "--yes").Exits(0)
	w.Run("up", "-d", "--plan").Exits(0)
	held.Await()
	p := inTmux(w, 80, 24, rig.Binary()+" watch")
	p.shows("Plan  0/3 done  T1: Count words")
	lines := w.Start("watch")
	lines.AwaitOutput("reserved, at T1: Count words")
	held.Release()
	p.shows("Plan  1/3 done  T2: Count lines")
	lines.AwaitOutput("reserved, at T2: Count lines")
}

func TestWatchPrintsPlainLinesWithNoTerminal(t *testing.T) {
	t.Parallel()
	w, _, held, _ := startBusyRun(t)
	watcher := w.Start("watch")
	watcher.AwaitOutput("running, with $0.40 spent and $0.10 reserved")
	held.Release()
	watcher.AwaitOutput("step 5  step  run echo")
	w.Run("stop").Exits(0)
	watcher.Wait().Exits(0).Says("  stopped, with", " reserved: ").Omits("\x1b")
	w.Run("watch", "--name", "none").Exits(1).Says("no run named")
}

func TestWatchPrintsTheFirstStepsOfARunThatBeginsMeanwhile(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	w.Start("exec", "--name", "first", "--", "sh", "-c", "echo ready; sleep 600").AwaitOutput("ready")
	watcher := w.Start("watch", "--all")
	watcher.AwaitOutput("running")
	w.Run("exec", "--name", "second", "--", "touch", "early").Exits(0)
	watcher.AwaitOutput("second  step 1  idle")
	w.Run("stop", "--all").Exits(0)
	watcher.Wait().Exits(0).Says("second  step 1  step  exec touch early")
}

func TestWatchShowsTheMilestoneAndCountsForksAgainstTheCap(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"PROJECT.md": "| Id | Milestone |\n|---|---|\n| MS1 | Sessions last |\n| MS2 | Sessions end |\n"})
	model, held := w.UseModel(centsACall, rig.Sh("touch one")), rig.Hold(t)
	w.Run("up", "--name", "first", "--budget", "1", "--max-steps", "2", "do MS1 and MS2").Exits(2)
	w.Run("fork", "1", "--name", "second").Exits(0)
	model.Script(rig.Sh("touch two"), held.Then(rig.Done()))
	w.Run("up", "-d", "--max-steps", "9").Exits(0)
	held.Await()
	inTmux(w, 120, 24, rig.Binary()+" watch").shows("Milestone  MS1: Sessions last", "$0.30 spent, $0.10 reserved, of $1.00 with its forks; this run $0.10")
	w.Start("watch").AwaitOutput("reserved, at milestone MS1: Sessions last")
}

func TestWatchShowsTheStage(t *testing.T) {
	t.Parallel()
	w, held := rig.NewRepo(t, nil), rig.Hold(t)
	w.UseModel("", held.Then(rig.Done()))
	w.Run("plan", "new", "-d", "count our chores").Exits(0)
	held.Await()
	inTmux(w, 80, 24, rig.Binary()+" watch").shows("Stage  brief")
	w.Start("watch", "--json").AwaitOutput(`"at":"stage brief"`)
}

func TestWatchShowsAWorkflowsStageAndCountsOtherRunsAgainstTheDailyCap(t *testing.T) {
	t.Parallel()
	w, held := rig.NewRepo(t, nil), rig.Hold(t)
	w.UseModel(centsACall+"\n[budget]\ndaily_usd = 2\n", rig.Done(), held.Then(rig.Done()))
	w.Run("up", "earlier work").Exits(0)
	withLibrary(w)
	w.Run("up", "-d", "--stages", "map-it", "work").Exits(0)
	held.Await()
	inTmux(w, 120, 24, rig.Binary()+" watch").shows("Stage  map-it (1 of 1)", "$0.10 spent, $0.10 reserved, of $2.00 a day with other runs; this run $0.00")
}
