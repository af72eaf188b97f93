package e2e

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"sbx/e2e/rig"
)

// startScript runs script with `sbx up --`, and returns once it has printed "ready".
func startScript(w *rig.World, script string) *rig.Process {
	w.T.Helper()
	p := w.Start("up", "--", "sh", "-c", script)
	p.AwaitOutput("ready\n")
	return p
}

// holdContainer keeps the run's container up, so that later commands are guests in it.
func holdContainer(w *rig.World) *rig.Process { return startScript(w, "echo ready; exec sleep 600") }

// asHostAndGuest runs test where a command starts the container, and where it finds one up.
func asHostAndGuest(t *testing.T, test func(t *testing.T, w *rig.World)) {
	t.Parallel()
	t.Run("host", func(t *testing.T) { test(t, rig.New(t, nil)) })
	t.Run("guest", func(t *testing.T) {
		w := rig.New(t, nil)
		holdContainer(w)
		test(t, w)
	})
}

// startLoop starts a task on model.
func startLoop(w *rig.World, model *rig.Model, flags ...string) *rig.Process {
	w.T.Helper()
	return w.Start(loopLine(model, flags...)...)
}

func loopLine(model *rig.Model, flags ...string) []string {
	return append([]string{"up", "work", "--endpoint", model.Endpoint(), "--model", "scripted"}, flags...)
}

func awaitModelCalls(t *testing.T, model *rig.Model, count int) {
	t.Helper()
	rig.Await(t, "the model is called", func() bool { return len(model.Calls()) >= count })
}

// requireTold requires each text in the prompt of one call, counted from 0.
func requireTold(t *testing.T, model *rig.Model, call int, texts ...string) {
	t.Helper()
	prompt := model.Calls()[call].Prompt()
	for _, text := range texts {
		if !strings.Contains(prompt, text) {
			t.Fatalf("the model was not told %q:\n%s", text, prompt)
		}
	}
}

func TestCommandGetsItsArgumentsUnchanged(t *testing.T) {
	asHostAndGuest(t, func(_ *testing.T, w *rig.World) {
		args := []string{"", "two words", "\xff\xfe", "a\nb", "$HOME", "*", "--", "--help", "-C", "é"}
		want := "[" + strings.Join(args, "][") + "]"
		for _, line := range [][]string{{"up", "--"}, {"exec", "--"}, {"exec"}} {
			w.Run(append(append(line, "printf", "[%s]"), args...)...).Exits(0).Prints(want)
		}
		w.Run("log").Exits(0)
	})
}

func TestCommandPassesLargeBinaryStreamsUnchanged(t *testing.T) {
	asHostAndGuest(t, func(t *testing.T, w *rig.World) {
		w.Shell("true").Exits(0) // only the first command has anything to say
		data := make([]byte, 20<<20)
		_, _ = rand.Read(data) // it never fails
		cmd := w.Command("exec", "--", "tee", "/dev/stderr")
		cmd.Stdin = bytes.NewReader(data)
		if got := w.Launch(cmd).Wait().Exits(0); got.Stdout != string(data) || got.Stderr != string(data) {
			t.Errorf("%d bytes came back as %d of output and %d of errors, or changed", len(data), len(got.Stdout), len(got.Stderr))
		}
		cmd = w.Command("exec", "--", "echo", "unread")
		cmd.Stdin = bytes.NewReader(data)
		w.Launch(cmd).Wait().Exits(0).Prints("unread\n")
	})
}

func TestCommandExitStatuses(t *testing.T) {
	asHostAndGuest(t, func(_ *testing.T, w *rig.World) {
		for _, status := range []int{0, 1, 3, 125, 255} {
			w.Shell(fmt.Sprint("exit ", status)).Exits(status)
		}
		w.Shell("kill -SEGV $$").Exits(139)
		w.Shell("echo 'echo no first line' >bare; chmod +x bare; touch data").Exits(0)
		w.Run("exec", "--", "./bare").Exits(0).Prints("no first line\n")
		w.Run("exec", "--", "./data").Exits(126).Prints("").Says("./data: permission denied")
		w.Run("exec", "--", "/tmp").Exits(126).Says("/tmp: is a directory")
		w.Run("up", "--", "no-such-program").Exits(127).Prints("").Says("no-such-program: not found")
		w.Run("exec", "--", "").Exits(127)
		w.Run("exec", "--no-such-flag", "--", "true").Exits(125).Says("--no-such-flag")
		w.Run("-C", "missing", "up", "--", "true").Exits(125).Says("is not a folder")
		w.Run("-C", w.Home, "exec", "--", "true").Exits(125).Says("holds your whole home")
	})
}

func TestCommandGetsSignalsAndEndsOnARepeatedOne(t *testing.T) {
	asHostAndGuest(t, func(_ *testing.T, w *rig.World) {
		for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT} {
			p := startScript(w, fmt.Sprintf("trap 'exit 7' %d; echo ready; while :; do sleep 0.05; done", signal))
			w.Must(p.Process.Signal(signal))
			p.Wait().Exits(7)
		}
		p := startScript(w, "trap 'echo caught' TERM; echo ready; while :; do sleep 0.05; done")
		w.Must(p.Process.Signal(syscall.SIGTERM))
		p.AwaitOutput("caught")
		w.Must(p.Process.Signal(syscall.SIGTERM))
		p.Wait().Exits(137).Says("stopped by a signal")
		w.Shell("while pgrep -f 'echo caugh[t]' >/dev/null; do sleep 0.01; done").Exits(0)
	})
}

func TestCommandUnderNohupOutlivesAHangUp(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	w.Wrapper = []string{"nohup"}
	p := startScript(w, "trap 'exit 7' TERM; echo ready; while :; do sleep 0.05; done")
	w.Must(p.Process.Signal(syscall.SIGHUP))
	w.Shell("true").Exits(0)
	w.Must(p.Process.Signal(syscall.SIGTERM))
	p.Wait().Exits(7)
}

func TestCommandFindsAClosedOutputPipeBroken(t *testing.T) {
	asHostAndGuest(t, func(_ *testing.T, w *rig.World) {
		reader, writer, err := os.Pipe()
		w.Must(err)
		cmd := w.Command("exec", "--", "yes")
		cmd.Stdout = writer
		p := w.Launch(cmd)
		w.Must(writer.Close())
		_, err = io.ReadFull(reader, make([]byte, 2))
		w.Must(err)
		w.Must(reader.Close())
		p.Wait().Exits(141)
	})
}

func TestCommandWhoseOutputIsLostFails(t *testing.T) {
	asHostAndGuest(t, func(_ *testing.T, w *rig.World) {
		w.Wrapper = []string{"sh", "-c", `exec "$@" >/dev/full`, "-"}
		w.Shell("echo result").Exits(125).Says("output is incomplete", "no space left")
	})
}

func TestCommandsAtOnceShareOneRunAndEachIsAStep(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	const count = 8
	var all []*rig.Process
	for i := range count {
		// Each ends only once all have begun.
		all = append(all, w.Start("exec", "--", "sh", "-c",
			fmt.Sprintf("touch f%d; until [ $(ls | wc -l) = %d ]; do sleep 0.05; done; echo %[1]d; exit %[1]d", i, count)))
	}
	for i, p := range all {
		p.Wait().Exits(i).Prints(fmt.Sprintln(i))
	}
	if status, steps := w.Status(), w.Log("step"); status.Step != count || len(steps) != count || status.State != "idle" {
		t.Errorf("%d steps were recorded, and the status is %+v", len(steps), status)
	}
}

func TestCommandsInQuickSuccessionAllRun(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	const lanes = `for lane in 1 2 3 4; do (for i in 1 2 3 4 5; do "$0" exec -- sh -c 'echo x >>count' || echo failed; done) & done; wait`
	w.Launch(w.Program("sh", "-c", lanes, rig.Binary())).Wait().Prints("")
	w.Shell("wc -l <count").Prints("20\n")
}

func TestExecEntersTheContainerOfARunningTask(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	model := rig.NewModel(t, rig.Sh("echo inside >/tmp/mark; until [ -e go ]; do sleep 0.02; done"), rig.Done())
	task := startLoop(w, model)
	awaitModelCalls(t, model, 1)

	w.Run("exec", "--budget", "1", "--", "true").Exits(125).Says("flags cannot change a container that is up")
	w.Run("exec", "--", "sh", "-c", "until cat /tmp/mark; do sleep 0.02; done").Exits(0).Prints("inside\n")
	w.Run("exec", "--", "touch", "go").Exits(0)
	task.Wait().Exits(0)
	w.Git("cat-file", "-e", "sbx/work:go")
}

func TestCommandSeesWhatWasEditedOnTheHost(t *testing.T) {
	asHostAndGuest(t, func(_ *testing.T, w *rig.World) {
		w.Write(rig.Files{"a": "one\n", "gone": ""})
		w.Shell("cat a && ls gone && echo own >made").Prints("one\ngone\n")
		w.Write(rig.Files{"a": "two\n", "b": "new\n"})
		w.Must(os.Remove(w.Path("gone")))
		w.Shell("cat a b made; ls").Prints("two\nnew\nown\na\nb\nmade\n")
	})
}

func TestLoopOutlivesEverySignalFromACommand(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	model := rig.NewModel(t,
		rig.Sh("echo same container >/tmp/mark; kill -9 -1; kill -9 0"),
		rig.Sh("for s in $(seq 64); do kill -$s 1; done; kill -STOP -1"),
		rig.Sh("tr a-z A-Z </tmp/mark"), rig.Done())
	startLoop(w, model).Wait().Exits(0).Omits("starting another")
	requireTold(t, model, 3, "exit 137", "SAME CONTAINER")
}

func TestGateStartsAfterTheBinaryWasReplaced(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	binary := useOwnBinary(w, "own")
	model := rig.NewModel(t, rig.Sh("until [ -e go ]; do sleep 0.02; done"), rig.Done())
	task := startLoop(w, model, "--check", "test -e go")
	awaitModelCalls(t, model, 1)

	w.Must(os.Remove(binary))
	w.Write(rig.Files{binary: "#!/bin/sh\nexit 99\n"})
	w.Wrapper = nil
	w.Shell("touch go").Exits(0)
	task.Wait().Exits(0).Says("the check `test -e go` passed")
}

func TestE4RunActionReturnsWithItsShellSeesNoInputAndTimesOutWhole(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	w.Configure(`command_timeout = "2s"`)
	model := rig.NewModel(t,
		rig.Sh("sleep 600 &"),
		rig.Sh("cat; read line; echo read=$?"),
		rig.Sh(`(env -i setsid sh -c "trap '' TERM; sleep 601" &); sleep 602 | sleep 603`),
		rig.Sh("echo left=$(ps -C sleep -o args=)."), rig.Done())
	cmd := w.Command(loopLine(model)...)
	cmd.Stdin = strings.NewReader("the person's own input\n")
	w.Launch(cmd).Wait().Exits(0)

	steps := w.Log("step")
	if steps[0].Result != "exit 0" || steps[1].Result != "exit 0" || !strings.Contains(steps[2].Result, "timed out after 2s") {
		t.Errorf("the steps were %+v", steps)
	}
	requireTold(t, model, 4, "read=1", "timed out", "left=sleep 600.")
}
