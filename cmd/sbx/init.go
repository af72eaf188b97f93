package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"sbx/internal/frame"
	"sbx/runner/loop"
	"sbx/runner/step"
	"sbx/sandbox"
	"sbx/sandbox/command"
	"sbx/sandbox/inside"
	"sbx/sandbox/native"
	"sbx/sandbox/sudo"
)

// otherProgram returns main for what sbx is under its present name, if that is not the command.
func otherProgram() func() int {
	return map[string]func() int{
		sandbox.InitName: runInit,
		sudo.Name:        func() int { return sudo.Main(os.Args[1:]) },
		sudo.RootName:    func() int { return sudo.RootMain(os.Args[1:]) },
	}[filepath.Base(os.Args[0])]
}

// runInit is main for the container's first process, which also hosts the loop.
func runInit() int {
	link, err := native.Enter()
	if err == nil {
		err = inside.Serve(link, func(run command.Runner) frame.Services { return loop.Services(shell(run)) })
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return exitError
	}
	return exitDone
}

func shell(run command.Runner) loop.Shell {
	return func(ctx context.Context, script string, timeout time.Duration, output io.Writer) step.Outcome {
		exit, err := run(ctx, command.Script(script, timeout), command.Streams{Out: output})
		if err != nil {
			return step.Outcome{Result: err.Error(), Failed: true}
		}
		return step.Outcome{Result: exit.String(), Failed: exit.Status != 0}
	}
}
