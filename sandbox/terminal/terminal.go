// Package terminal connects a command in the container to this process's own input and output.
package terminal

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"sbx/internal/descriptor"
	"sbx/sandbox/command"
)

// restoreModes undoes what a full-screen program that was killed leaves behind: the
// alternate screen, a hidden cursor, mouse, focus and paste reports, special keys, colours.
const restoreModes = "\x1b[?1047l\x1b[?25h\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?1004l\x1b[?2004l\x1b[?1l\x1b>\x1b[0m"

// Interactive reports whether the person can be asked something.
func Interactive() bool { return inForeground(os.Stdin) && isTerminal(os.Stderr) }

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// inForeground reports whether file is a terminal that can be read without being stopped for it.
func inForeground(file *os.File) bool {
	behind, _ := descriptor.InBackground(file)
	return isTerminal(file) && !behind
}

// An Attachment gives a command a terminal when the person has one, and else clean pipes.
type Attachment struct {
	Command command.Command
	Streams command.Streams
	keys    keyboard
	signals chan os.Signal
	saved   atomic.Pointer[term.State]
	escapes atomic.Bool
	lost    atomic.Pointer[error]
}

// Attach prepares to run args. Until the command starts, a signal that would end sbx calls interrupt.
// After it, signals go to the command, and only a repeated one calls interrupt.
func Attach(args []string, interrupt func(os.Signal)) *Attachment {
	events := make(chan command.Event, 16)
	a := &Attachment{
		Command: command.Command{Args: command.NewWords(args...)},
		Streams: command.Streams{Events: events},
		signals: make(chan os.Signal, 16),
	}
	a.Streams.Out, a.Streams.Err = output{a, os.Stdout}, output{a, os.Stderr}
	readable := inForeground(os.Stdin)
	if readable || !isTerminal(os.Stdin) {
		a.Streams.In = os.Stdin
	}
	if readable && isTerminal(os.Stdout) {
		a.Command.Terminal, a.Command.JoinErr = size(), isTerminal(os.Stderr)
		a.Streams.Out = screen{a}
		if keys, err := newKeyboard(); err == nil {
			a.keys, a.Streams.In = keys, keys
		}
		for _, name := range []string{"TERM", "COLORTERM"} {
			if value, ok := os.LookupEnv(name); ok {
				a.Command.Env = append(a.Command.Env, []byte(name+"="+value))
			}
		}
		signal.Notify(a.signals, unix.SIGWINCH)
	}
	signal.Notify(a.signals, unix.SIGINT, unix.SIGTERM, unix.SIGQUIT)
	if !signal.Ignored(unix.SIGHUP) { // as under nohup
		signal.Notify(a.signals, unix.SIGHUP)
	}
	var begun atomic.Bool
	a.Streams.OnStart = func() {
		if begun.Store(true); a.Command.Terminal != nil {
			state, _ := term.MakeRaw(int(os.Stdin.Fd())) // it fails only once the terminal is gone
			a.saved.Store(state)
		}
	}
	go func() {
		seen := map[os.Signal]bool{}
		for received := range a.signals {
			switch {
			case received == unix.SIGWINCH:
				events <- command.Event{Resize: size()}
			case seen[received] || !begun.Load():
				interrupt(received)
			default:
				seen[received] = true
				events <- command.Event{Signal: received.(syscall.Signal)}
			}
		}
	}()
	return a
}

func size() *command.Size {
	columns, rows, _ := term.GetSize(int(os.Stdout.Fd()))
	return &command.Size{Rows: uint16(rows), Columns: uint16(columns)}
}

// An output notes a write that fails for another reason than that the reader has had
// enough. The command may have ended by then, and cannot be told.
type output struct {
	*Attachment
	file *os.File
}

func (o output) Write(data []byte) (int, error) {
	n, err := o.file.Write(data)
	if err != nil && !errors.Is(err, unix.EPIPE) {
		o.lost.Store(&err)
	}
	return n, err
}

// Lost returns an error if some of the command's output could not be written, as to a full disk.
func (a *Attachment) Lost() error {
	if err := a.lost.Load(); err != nil {
		return fmt.Errorf("the command's output is incomplete: %w", *err)
	}
	return nil
}

type screen struct{ *Attachment }

func (s screen) Write(data []byte) (int, error) {
	if bytes.IndexByte(data, '\x1b') >= 0 {
		s.escapes.Store(true)
	}
	return os.Stdout.Write(data)
}

// Raw reports whether a newline needs a carriage return with it.
func (a *Attachment) Raw() bool { return a.saved.Load() != nil }

// Restore leaves the terminal as it was. It is safe to repeat.
func (a *Attachment) Restore() {
	a.keys.close()
	saved := a.saved.Swap(nil)
	if saved == nil {
		return
	}
	// None of this can fail while there is a terminal to restore.
	if a.escapes.Load() {
		_, _ = os.Stdout.WriteString(restoreModes)
	}
	_ = term.Restore(int(os.Stdin.Fd()), saved)
	// The command may have made the terminal answer a query. The person's shell must not read that.
	_ = unix.IoctlSetInt(int(os.Stdin.Fd()), unix.TCFLSH, unix.TCIFLUSH)
}
