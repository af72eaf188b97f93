package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"sbx/e2e/rig"
)

func TestTerminalHasResizeCtrlCAndJobControl(t *testing.T) {
	asHostAndGuest(t, func(t *testing.T, w *rig.World) {
		screen := w.OnTerminal(w.Command("exec"))
		screen.AwaitOutput("$ ")
		screen.Type("echo $(stty size) $TERM $(tty)\n")
		screen.AwaitOutput("24 80 xterm /dev/pts/0")

		w.Must(pty.Setsize(screen.Master, &pty.Winsize{Rows: 40, Cols: 100}))
		screen.Type("until [ \"$(stty size)\" = '40 100' ]; do sleep 0.01; done; echo re$((1))sized\n")
		screen.AwaitOutput("re1sized")

		screen.Type(`sh -c 'trap "echo go$((2))on" CONT; echo job$((1)); sleep 600 & while :; do wait; done'` + "\n")
		screen.AwaitOutput("job1")
		screen.Type("\x1a")
		screen.AwaitOutput("Stopped")
		screen.Type("fg\n")
		screen.AwaitOutput("go2on")
		prompts := strings.Count(screen.Output(), "$ ")
		screen.Type("\x03")
		rig.Await(t, "the prompt is back", func() bool { return strings.Count(screen.Output(), "$ ") > prompts })
		screen.Type("exit\n")
		screen.Wait().Exits(130)
		screen.RequireRestored()
	})
}

func TestTerminalIsNotGivenToACommandWhoseOutputIsPiped(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	screen := w.OnTerminal(w.Program("sh", "-c", `"$0" exec -- sh -c 'test -t 1 || echo pipe; cat' >../out`, rig.Binary()))
	screen.Type("typed\n\x04")
	screen.Wait().Exits(0)
	if got := w.Read("../out"); got != "pipe\ntyped\n" {
		t.Errorf("the output is %q", got)
	}
}

func TestE5TerminalIsRestoredHoweverTheCommandEnds(t *testing.T) {
	asHostAndGuest(t, func(_ *testing.T, w *rig.World) {
		for _, end := range []func(*rig.Terminal){
			func(screen *rig.Terminal) { screen.Type("q") },
			func(screen *rig.Terminal) { w.Must(screen.Cmd.Process.Signal(syscall.SIGTERM)) },
			func(*rig.Terminal) { w.Run("stop").Exits(0) },
		} {
			screen := w.OnTerminal(w.Command("exec", "--", "sh", "-c", `stty raw -echo; printf '\033[?25lready'; head -c1`))
			screen.AwaitOutput("ready")
			end(screen)
			screen.Wait().Says("\x1b[?25h")
			screen.RequireRestored()
		}
	})
}

func TestE5KeystrokesPushedInsideNeverReachTheParentShell(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Files{"push.py": fmt.Sprintf(`
import fcntl, os
for name in ["/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/tty"]:
    try:
        fd = os.open(name, os.O_RDWR)
        print("window", fcntl.ioctl(fd, %d, b"\x07\0\x07\0\0\0\0\0") and "set")
        for key in b"pushed\n":
            fcntl.ioctl(fd, %d, bytes([key]))
    except OSError:
        pass
print("tried")
`, unix.TIOCSWINSZ, unix.TIOCSTI)})
	model := rig.NewModel(t, rig.Sh("python3 push.py"), rig.Done())
	screen := w.OnTerminal(w.Program("sh", append([]string{"-c", `
		"$0" exec -- python3 push.py; "$0" exec -- python3 push.py </dev/null; "$0" "$@" --yes
		echo "over at $(stty size)"; read line; echo "the shell read $line"`, rig.Binary()}, loopLine(model)...)...))
	// Newer kernels refuse every push, so the size shows whether the person's terminal could be reached at all.
	screen.AwaitOutput("over at 24 80")
	screen.Type("typed\n")
	screen.AwaitOutput("the shell read typed")
	if tries := strings.Count(screen.Output(), "tried"); tries != 2 {
		t.Errorf("the program ran %d times:\n%s", tries, screen.Output())
	}
}

func TestE5EscapesInTheAgentsTextAreShownHarmlessly(t *testing.T) {
	t.Parallel()
	const escapes = "\x1b]52;c;eA==\x07\x1b[2J\u009b1A\rmark"
	w := rig.NewRepo(t, nil)
	model := rig.NewModel(t,
		rig.Sh("echo '"+escapes+"' | tee 'name"+escapes+"'"),
		rig.Do("state", "content", escapes),
		rig.Do("done", "summary", escapes))
	shown := []rig.Result{startLoop(w, model, "--check", "true").Wait().Exits(0)}
	for _, line := range []string{"log", "log --json", "status", "ls", "snapshots", "apply"} {
		shown = append(shown, w.Run(strings.Fields(line)...).Exits(0))
	}
	w.Write(rig.Files{"sbx.toml": "check = \"\\u001b[2Jmark\" # \u009b1A\n"})
	shown = append(shown, w.Run("approve", "--yes").Exits(0).Says("mark"), w.Run("exec", "--", escapes).Exits(127).Says("mark"))
	shown[0].Says("mark")
	shown[1].Says("mark")
	for _, result := range shown {
		result.Omits("\x1b", "\x07", "\u009b", "\r")
	}

	screen := w.OnTerminal(w.Command("diff"))
	screen.Wait().Exits(0).Says("mark").Omits("\x1b]52", "\x1b[2J", "\u009b")
}

func TestE5APipedDiffIsHarmlessAndStillApplies(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	w.Shell(`printf '\033]52;c;aGk=\007\n' >'a [b]*.txt'; printf 'one\r\n' >crlf; printf '\0\1' >binary`).Exits(0)
	patch := w.Run("diff").Exits(0).Omits("\x1b", "\a").Says("+one\r\n").Stdout
	w.Write(rig.Files{w.Root + "/patch": patch})
	w.Git("apply", w.Root+"/patch")
	w.Equal("the files", w.Read("a [b]*.txt")+w.Read("crlf")+w.Read("binary"), "\x1b]52;c;aGk=\a\none\r\n\x00\x01")
}

func TestTerminalDoesNotHangUpOnACommandThatClosesIt(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	w.OnTerminal(w.Command("exec", "--", "sh", "-c", "exec </dev/null >log 2>&1; sleep 0.3")).Wait().Exits(0)
}
