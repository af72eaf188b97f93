package main

import (
	"bufio"
	"errors"
	"io"
	"os/exec"

	"github.com/creack/pty"
)

const watchScreen = "`sbx watch` on a terminal, to its first screen and `q`"

// glance runs cmd on a terminal, and quits it once it has drawn a line.
func glance(cmd *exec.Cmd) error {
	terminal, err := pty.Start(cmd)
	if err != nil {
		return err
	}
	defer terminal.Close()
	_, unread := bufio.NewReader(terminal).ReadString('\n')
	_, unwritten := terminal.WriteString("q")
	_, _ = io.Copy(io.Discard, terminal) // it ends in an error when cmd does
	return errors.Join(unread, unwritten, cmd.Wait())
}
