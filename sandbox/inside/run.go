package inside

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/idle"
	"sbx/sandbox/command"
	"sbx/sandbox/sudo"
)

// run is a command.Runner.
func (f *family) run(ctx context.Context, cmd command.Command, streams command.Streams) (command.Exit, error) {
	args := cmd.Args.Strings()
	if len(args) == 0 {
		return command.Exit{}, errors.New("no command was given")
	}
	if cmd.Root {
		if err := sudo.Available(); err != nil {
			return command.Exit{}, err
		}
	}
	if _, err := os.Stat(cmp.Or(cmd.Dir, "/")); err != nil {
		return command.Exit{Status: command.NotRunnable, NotStarted: cmd.Dir + ": no such folder in the container"}, nil
	}
	ends, err := connect(cmd, streams)
	if err != nil {
		return command.Exit{}, fmt.Errorf("connect the command's input and output: %w", err)
	}
	defer idle.Stir()
	defer ends.finish()
	session := f.identity
	session.Setsid, session.Setctty = true, ends.terminal != nil
	c, err := f.launch(cmd, &syscall.ProcAttr{
		Dir:   cmd.Dir,
		Env:   environment(cmd.Env.Strings()),
		Files: []uintptr{ends.child[0].Fd(), ends.child[1].Fd(), ends.child[2].Fd()},
		Sys:   &session,
	})
	ends.closeChildSide()
	if err != nil {
		exit := command.NotStarted(args[0], err)
		if exit.Status == command.NotRunnable {
			exit.ProcessLimit = f.limitReached()
		}
		return exit, nil
	}
	return f.await(ctx, c, cmd.Timeout, streams.Events, ends), nil
}

func (f *family) launch(cmd command.Command, attr *syscall.ProcAttr) (*child, error) {
	args := cmd.Args.Strings()
	program, err := command.Find(args[0], attr.Dir, attr.Env)
	if err != nil {
		return nil, err
	}
	if cmd.Root {
		program, args = Program, slices.Concat([]string{sudo.RootName, strconv.Itoa(cmd.UID), strconv.Itoa(cmd.GID)}, args)
	}
	c, err := f.start(program, args, attr)
	switch {
	case errors.Is(err, unix.ENOEXEC): // a script with no #! line
		return f.start("/bin/sh", slices.Concat([]string{"sh", program}, args[1:]), attr)
	case errors.Is(err, unix.EAGAIN): // leftovers fill the container, so not even kill could run
		f.sweep()
		return f.start(program, args, attr)
	}
	return c, err
}

func (f *family) await(ctx context.Context, c *child, timeout time.Duration, events <-chan command.Event, ends *stdio) command.Exit {
	var exit command.Exit
	var expired <-chan time.Time
	if timeout > 0 {
		expired = time.After(timeout)
	}
	// Processes are counted often at first, and seldom under a command that runs long.
	interval := 50 * time.Millisecond
	census := time.NewTimer(interval)
	defer census.Stop()
	abandoned := ctx.Done()
	for {
		select {
		case status := <-c.exited:
			exit.Status = command.StatusOf(syscall.WaitStatus(status))
			exit.ProcessLimit = max(exit.ProcessLimit, f.limitReached())
			return exit
		case <-census.C:
			exit.ProcessLimit = max(exit.ProcessLimit, f.limitReached())
			interval = min(interval*5/4, 5*time.Second)
			census.Reset(interval)
		case event := <-events:
			if event.Resize != nil {
				ends.resize(*event.Resize)
			} else {
				_ = unix.Kill(-c.pid, event.Signal)
			}
		case <-expired:
			exit.Timeout = timeout
			exit.ProcessLimit = max(exit.ProcessLimit, f.limitReached())
			f.kill(c)
		case <-abandoned:
			abandoned = nil
			f.kill(c)
		}
	}
}

// environment is the container's, with more added or put in its place.
func environment(more []string) []string {
	return (&exec.Cmd{Env: append(os.Environ(), more...)}).Environ()
}
