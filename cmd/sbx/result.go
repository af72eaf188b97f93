//go:build linux

package main

import (
	"fmt"
	"strings"

	"sbx/internal/program"
	"sbx/internal/render"
	"sbx/runner"
)

func exitStatus(state runner.State) int {
	switch state {
	case runner.Done:
		return exitDone
	case runner.AtLimit:
		return exitLimit
	case runner.Stopped:
		return exitStopped
	case runner.Paused:
		return exitPaused
	case runner.Waiting:
		return exitWaiting
	case runner.GateFailed:
		return exitGateFailed
	}
	return exitError
}

// report prints a run's last lines: what happened, and what to type next.
func (a *app) report(r runner.Result) {
	if r.Summary != "" {
		a.sayf("the model says: %s", render.Line(r.Summary, 600))
	}
	if r.Name == "" {
		a.show(r.Reason)
		return
	}
	a.sayf("run %s %s at step %d, with %s spent: %s", r.Name, r.State.Headline(), r.Step, r.Spent, r.Reason)
	var next []string
	switch {
	case !r.Changed:
		a.say("it has changed no file")
	case r.InPlace:
		a.say("the work is in the folder")
		a.sayWhere(r)
	default:
		a.sayWhere(r)
		next = []string{"diff", "see the work", "apply", "bring it into your files"}
	}
	resume := map[runner.State][]string{
		runner.Done:       {`up --continue "…"`, "follow up"},
		runner.GateFailed: {`up --continue "…"`, "try again, with a hint"},
	}[r.State]
	switch {
	case r.Raise != "":
		resume = []string{"up " + r.Raise, "go on, with a new total"}
	case r.Asks:
		resume = []string{`proceed "ANSWER"`, "answer the question"}
	case r.Waits:
		resume = []string{"proceed", "say yes, or that your work is done; --help has the other answers"}
	case resume == nil:
		resume = []string{"up", "resume"}
	}
	a.suggest(r.Name, append(next, resume...)...)
}

func (a *app) sayWhere(r runner.Result) {
	switch {
	case r.Branch == "":
	case r.State == runner.Done || !runner.IsWIP(r.Branch, r.Name):
		a.sayf("the work is on the branch %s", r.Branch)
	default:
		a.sayf("the work so far, unverified, is on the branch %s", r.Branch)
	}
}

// commandStart is what the person types before a command, for it to reach this project.
func (a *app) commandStart() string {
	if a.dir == "." {
		return program.Name() + " "
	}
	return program.Name() + " -C " + render.Shell(a.dir) + " "
}

// suggest prints commands to type next, given in pairs with what each does.
func (a *app) suggest(run string, pairs ...string) {
	prefix, suffix := a.commandStart(), ""
	if a.name != "" {
		suffix = " --name " + run
	}
	width := 0
	for i := 0; i < len(pairs); i += 2 {
		width = max(width, len([]rune(pairs[i]+suffix)))
	}
	var text strings.Builder
	for i := 0; i < len(pairs); i += 2 {
		fmt.Fprintf(&text, "\n%s%-*s   # %s", prefix, width, pairs[i]+suffix, pairs[i+1])
	}
	a.show("next:" + text.String())
}
