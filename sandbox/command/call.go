package command

import (
	"context"
	"errors"
	"io"

	"sbx/internal/frame"
)

// Call runs cmd at the other end of conn, and closes conn. It returns when ctx ends,
// even while a stream blocks.
func Call(ctx context.Context, conn *frame.Conn, cmd Command, streams Streams) (Exit, error) {
	defer conn.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := conn.Send(kindCommand, request{Command: cmd, HasInput: streams.In != nil}); err != nil {
		return Exit{}, err
	}
	if streams.OnStart != nil {
		streams.OnStart()
	}
	taken := make(chan struct{}, 1)
	if streams.In != nil {
		go sendInput(ctx, conn, streams.In, taken)
	}
	var exit Exit
	ended := make(chan error, 1)
	go func() { ended <- receiveOutput(conn, streams, taken, &exit) }()
	for {
		select {
		case event := <-streams.Events:
			_ = conn.Send(kindEvent, event) // a broken conn ends receiveOutput too
		case err := <-ended:
			return exit, err
		case <-ctx.Done():
			return Exit{}, context.Cause(ctx)
		}
	}
}

func sendInput(ctx context.Context, conn *frame.Conn, input io.Reader, taken <-chan struct{}) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := input.Read(buffer)
		if n > 0 {
			if conn.Write(kindInput, buffer[:n]) != nil {
				return
			}
			select {
			case <-taken:
			case <-ctx.Done():
				return
			}
		}
		if err != nil {
			_ = conn.Write(kindInput, nil)
			return
		}
	}
}

func receiveOutput(conn *frame.Conn, streams Streams, taken chan<- struct{}, exit *Exit) error {
	writers := map[frame.Kind]io.Writer{kindOut: streams.Out, kindErr: streams.Err}
	for {
		next, err := conn.Read()
		if err != nil {
			return err
		}
		switch next.Kind {
		case kindOut, kindErr:
			if writers[next.Kind] == nil {
				continue
			}
			if _, err := writers[next.Kind].Write(next.Data); err != nil {
				writers[next.Kind] = nil
				_ = conn.Write(kindBroken, []byte{byte(next.Kind)})
			}
		case kindTaken:
			select {
			case taken <- struct{}{}:
			default:
			}
		case kindExit:
			return next.Decode(exit)
		case kindFailure:
			return errors.New(string(next.Data))
		default:
			return frame.Unexpected(next)
		}
	}
}
