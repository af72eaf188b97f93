package rig

import (
	"io"
	"os"
	"os/exec"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// A Terminal is a process on a terminal of its own. Its Output is the screen's.
type Terminal struct {
	*Process
	Master, Slave *os.File
	w             *World
	modes         unix.Termios // at the start
}

// OnTerminal starts cmd in the foreground of a new terminal of 24 rows and 80 columns.
func (w *World) OnTerminal(cmd *exec.Cmd) *Terminal {
	w.T.Helper()
	master, slave, err := pty.Open()
	w.Must(err)
	w.T.Cleanup(func() { _, _ = slave.Close(), master.Close() })
	w.Must(pty.Setsize(master, &pty.Winsize{Rows: 24, Cols: 80}))
	cmd.Stdin, cmd.Stdout, cmd.Stderr = slave, slave, slave
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	t := &Terminal{Master: master, Slave: slave, w: w}
	t.modes = t.presentModes()
	t.Process = w.Launch(cmd)
	t.flush = t.awaitScreen
	go io.Copy(&t.stdout, master) //nolint:errcheck // ends with the terminal
	return t
}

// awaitScreen returns once all that was written to the terminal is in Output.
func (t *Terminal) awaitScreen() {
	const mark = "\x00\x00end\x00\x00"
	if _, err := t.Slave.WriteString(mark); err == nil { // else the terminal was closed
		Await(t.t, "the screen is drawn", func() bool { return t.stdout.remove(mark) })
	}
}

func (t *Terminal) presentModes() unix.Termios {
	modes, err := unix.IoctlGetTermios(int(t.Slave.Fd()), unix.TCGETS)
	t.w.Must(err)
	return *modes
}

// RequireRestored requires the modes that the terminal began with.
func (t *Terminal) RequireRestored() {
	t.t.Helper()
	if now := t.presentModes(); now != t.modes {
		t.t.Fatalf("the terminal's modes were %+v, and are %+v", t.modes, now)
	}
}

// Type presses keys.
func (t *Terminal) Type(keys string) {
	t.w.T.Helper()
	_, err := t.Master.WriteString(keys)
	t.w.Must(err)
}
