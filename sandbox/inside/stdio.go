package inside

import (
	"errors"
	"io"
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/descriptor"
	"sbx/sandbox/command"
)

// stdio is a command's input and output. They are always the container's own pipes
// and terminals: a descriptor of the host's would be a way out.
type stdio struct {
	child    [3]*os.File
	terminal *os.File // the master side, if any
	input    *os.File // init's side, unless it is the terminal
	outputs  []*os.File
	relays   sync.WaitGroup
}

func connect(cmd command.Command, streams command.Streams) (*stdio, error) {
	s := &stdio{}
	err := s.open(cmd, streams)
	if err != nil {
		s.closeChildSide()
		s.finish()
	}
	return s, err
}

func (s *stdio) open(cmd command.Command, streams command.Streams) (err error) {
	if cmd.Terminal != nil {
		err = s.openTerminal(*cmd.Terminal, streams)
	} else {
		err = s.openPipes(streams)
	}
	if err != nil || cmd.JoinErr {
		s.child[2] = s.child[1]
		return err
	}
	s.child[2], err = s.outputPipe(streams.Err)
	return err
}

func (s *stdio) openPipes(streams command.Streams) (err error) {
	if s.child[1], err = s.outputPipe(streams.Out); err != nil {
		return err
	}
	if streams.In == nil {
		s.child[0], err = os.Open(os.DevNull)
		return err
	}
	if s.child[0], s.input, err = os.Pipe(); err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(s.input, streams.In) // the command need not read it all
		_ = s.input.Close()
	}()
	return nil
}

func (s *stdio) outputPipe(to io.Writer) (*os.File, error) {
	reader, writer, err := os.Pipe()
	if err == nil {
		s.relay(reader, to)
	}
	return writer, err
}

func (s *stdio) openTerminal(size command.Size, streams command.Streams) (err error) {
	if s.terminal, err = os.OpenFile("/dev/pts/ptmx", os.O_RDWR|unix.O_NOCTTY, 0); err != nil {
		return err
	}
	var number uint32
	err = descriptor.Use(s.terminal, func(fd int) (err error) {
		number, err = unix.IoctlGetUint32(fd, unix.TIOCGPTN)
		return errors.Join(err, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	})
	if err == nil {
		s.child[0], err = os.OpenFile("/dev/pts/"+strconv.Itoa(int(number)), os.O_RDWR|unix.O_NOCTTY, 0)
	}
	if err != nil {
		return errors.Join(err, s.terminal.Close())
	}
	s.child[1] = s.child[0]
	s.resize(size)
	s.relay(s.terminal, streams.Out)
	if streams.In != nil {
		go io.Copy(s.terminal, streams.In) //nolint:errcheck // ends with the terminal
	}
	return nil
}

func (s *stdio) resize(size command.Size) {
	if s.terminal != nil {
		_ = descriptor.Use(s.terminal, func(fd int) error {
			return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Columns})
		})
	}
}

// relay copies from the command to its caller until finish has been called and all
// that was written before has been passed on.
func (s *stdio) relay(from *os.File, to io.Writer) {
	s.outputs = append(s.outputs, from)
	s.relays.Add(1)
	go func() {
		defer from.Close()
		_, err := io.Copy(to, struct{ io.Reader }{from})
		finished := errors.Is(err, os.ErrDeadlineExceeded)
		if finished {
			_ = from.SetReadDeadline(time.Time{})
			drain(from, to)
		}
		s.relays.Done()
		// A server left running in the background must not die of a broken pipe.
		if finished {
			_, _ = io.Copy(io.Discard, from)
		}
	}()
}

// drain passes on what is waiting in from, but not all that a background process may keep adding.
func drain(from *os.File, to io.Writer) {
	const largestPipe = 1 << 20
	buffer := make([]byte, 32<<10)
	for total := 0; total < largestPipe; {
		var n int
		err := descriptor.Use(from, func(fd int) (err error) {
			n, err = unix.Read(fd, buffer)
			return err
		})
		if err != nil || n == 0 {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
		total += n
	}
}

// closeChildSide leaves the terminal's to finish. Else a command that closed its own would end
// the relay, and be hung up on.
func (s *stdio) closeChildSide() {
	for _, file := range s.child {
		if s.terminal == nil || file != s.child[0] {
			_ = file.Close() // some are the same file
		}
	}
}

// finish returns once the output of a command that has exited is passed on.
func (s *stdio) finish() {
	_, _ = s.input.Close(), s.child[0].Close()
	for _, output := range s.outputs {
		_ = output.SetReadDeadline(time.Unix(1, 0))
	}
	s.relays.Wait()
}
