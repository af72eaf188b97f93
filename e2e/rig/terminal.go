package rig

import (
	"io"
	"os"
	"os/exec"
	"syscall"

	"github.com/creack/pty"
)

// A Terminal is a process on a terminal of its own. Its Output is the screen's.
type Terminal struct {
	*Process
	Master, Slave *os.File
	w             *World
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
	t := &Terminal{Process: w.Launch(cmd), Master: master, Slave: slave, w: w}
	go io.Copy(&t.stdout, master) //nolint:errcheck // ends with the terminal
	return t
}

// Type presses keys.
func (t *Terminal) Type(keys string) {
	t.w.T.Helper()
	_, err := t.Master.WriteString(keys)
	t.w.Must(err)
}
