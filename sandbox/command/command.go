// Package command runs a command at the far end of a conversation. The supervisor
// uses it to reach init, and `sbx exec` uses it to reach the supervisor.
package command

import (
	"context"
	"io"
	"syscall"
	"time"

	"sbx/internal/frame"
)

// Service is the name under which commands are served.
const Service = "command"

// A Command is what to run.
type Command struct {
	Args     Words
	Env      Words         // added to the container's own
	Dir      string        // where it starts, if not where the container's commands do
	Root     bool          // run as id 0, which needs a root of layers
	UID, GID int           // with Root, the ids to have in place of 0
	Terminal *Size         // when set, the command gets a terminal of this size
	JoinErr  bool          // errors go where output goes, in their true order
	Timeout  time.Duration // zero for none
}

// Script is the Command that has a shell run text, with no input and one stream of output.
func Script(text string, timeout time.Duration) Command {
	return Command{Args: NewWords("/bin/sh", "-c", text), JoinErr: true, Timeout: timeout}
}

// Words are strings that cross unchanged even when they are not UTF-8.
type Words [][]byte

// NewWords converts strings to Words.
func NewWords(texts ...string) Words {
	words := make(Words, len(texts))
	for i, text := range texts {
		words[i] = []byte(text)
	}
	return words
}

// Strings converts w back.
func (w Words) Strings() []string {
	texts := make([]string, len(w))
	for i, word := range w {
		texts[i] = string(word)
	}
	return texts
}

// A Size is a terminal's, in characters.
type Size struct{ Rows, Columns uint16 }

// An Event is a signal for the command, or a new size for its terminal.
type Event struct {
	Signal syscall.Signal
	Resize *Size
}

// Streams connect a command to its caller. When a write fails, the command finds
// that pipe broken.
type Streams struct {
	In       io.Reader // nil for no input
	Out, Err io.Writer // Err is unused with JoinErr
	Events   <-chan Event
	OnStart  func() // if set, called before any input is read
}

// A Runner runs a command until its first process exits. When ctx ends first, so do
// the command and all that it started.
type Runner func(ctx context.Context, cmd Command, streams Streams) (Exit, error)

const (
	kindCommand frame.Kind = iota + 1
	kindInput              // empty at the end of input
	kindEvent
	kindBroken // the caller can take no more frames of the kind in the payload
	kindTaken  // the last input was read; sent so that unread input never delays an event
	kindOut
	kindErr
	kindExit
	kindFailure
)

type request struct {
	Command  Command
	HasInput bool
}
