//go:build linux

// Command sbx hands a project to an AI agent in a sealed container.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"sbx/internal/program"
	"sbx/internal/render"
	"sbx/internal/statusline"
	"sbx/runner"
)

// The exit statuses, beside those of a command that sbx runs.
const (
	exitDone       = 0
	exitError      = 1
	exitLimit      = 2
	exitStopped    = 3
	exitPaused     = 4
	exitGateFailed = 5
	exitWaiting    = 6
	exitOwnFailure = 125 // of `up -- CMD` and `exec`
)

// An app is one invocation.
type app struct {
	dir    string
	name   string
	json   bool
	status int
	screen screen
	raw    func() bool // reports whether the terminal is raw
}

func main() {
	if run := otherProgram(); run != nil {
		os.Exit(run())
	}
	program.SetPath(os.Args[0])
	waiting = statusline.On(os.Stderr)
	a := &app{raw: func() bool { return false }}
	cmd, err := a.commands().ExecuteContextC(context.Background())
	waiting.Hold()
	if err != nil {
		a.say(err.Error())
		a.status = exitError
		if cmd.Name() == "exec" || cmd.Name() == "up" && slices.Contains(os.Args, "--") {
			a.status = exitOwnFailure
		}
	}
	os.Exit(a.status)
}

func (a *app) commands() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:              filepath.Base(os.Args[0]),
		Annotations:      map[string]string{cobra.CommandDisplayNameAnnotation: program.Name()},
		PersistentPreRun: beginWait,
		Version:          release,
		Short:            "Hand a project to an AI agent in a sealed container, and walk away",
		Example:          "  sbx up \"make the failing test pass\"\n  sbx diff\n  sbx apply",
		SilenceErrors:    true,
		SilenceUsage:     true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w%s\nSee `%s --help`.", err, nearestFlag(cmd, err), cmd.CommandPath()) //nolint:revive,staticcheck // whole sentences for the person
	})
	root.PersistentFlags().StringVarP(&a.dir, "directory", "C", ".", "the project's folder")
	// Unless it knows that --json takes no value, cobra reads `sbx --json status` as --json=status.
	a.addJSON(root)
	root.Flags().Lookup("json").Hidden = true
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Begin", []*cobra.Command{a.initCommand(), a.doctorCommand(), a.approveCommand(), a.versionCommand()}},
		{"Run", []*cobra.Command{a.upCommand(), a.execCommand(), a.stopCommand()}},
		{"Look", []*cobra.Command{a.lsCommand(), a.statusCommand(), a.watchCommand(), a.logCommand(), a.auditCommand(), a.whyCommand(), a.reportCommand()}},
		{"Steer", []*cobra.Command{a.allowCommand(), a.denyCommand(), a.overrideCommand(), a.proceedCommand(), a.planCommand(), a.superviseCommand(), a.incidentCommand()}},
		{"Take back, take in", a.workCommands()},
		{"Prove", []*cobra.Command{a.proveCommand(), a.traceCommand(), a.qualifyCommand(), a.harnessCommand()}},
		{insideGroup, []*cobra.Command{a.chooseCommand(), a.stateCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title + ":"})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	rewordHelp(root)
	return root
}

func (a *app) addName(cmd *cobra.Command) {
	cmd.Flags().StringVar(&a.name, "name", "", "the run (default: the latest)")
}

func (a *app) addJSON(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&a.json, "json", false, "print JSON")
}

func noRunArgument(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("`%s` takes no argument: to pick a run, write --name %s", cmd.CommandPath(), render.Shell(args[0]))
	}
	return nil
}

// inProject returns a RunE that opens the project for do.
func (a *app) inProject(do func(*runner.Project, *cobra.Command, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		project, err := runner.OpenProject(a.dir)
		if err != nil {
			return err
		}
		return do(project, cmd, args)
	}
}

// onRun completes a command that reports on one run.
func (a *app) onRun(cmd *cobra.Command, do func(ctx context.Context, r *runner.Run, args []string) error) *cobra.Command {
	if cmd.Args == nil {
		cmd.Args = noRunArgument
	}
	cmd.RunE = a.inProject(func(project *runner.Project, cmd *cobra.Command, args []string) error {
		r, err := project.Run(a.name)
		if err != nil {
			return err
		}
		return do(cmd.Context(), r, args)
	})
	a.addName(cmd)
	a.addJSON(cmd)
	return cmd
}

// show shows a message word for word. Any text in it is harmless, and cannot pass for another message.
func (a *app) show(message string) {
	prefix := program.Name() + ": "
	text := prefix + strings.ReplaceAll(render.Text(strings.TrimRight(message, "\n")), "\n", "\n"+strings.Repeat(" ", len(prefix))) + "\n"
	if a.raw() {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	fmt.Fprint(stderr, text)
}

// say shows a message in sbx's own words.
func (a *app) say(message string) { a.show(program.Reword(message)) }

func (a *app) sayf(format string, args ...any) { a.show(program.Sprintf(format, args...)) }

func (a *app) console() runner.Console {
	return runner.Console{Say: a.show, Ask: asker(), Progress: waiting}
}

func printJSON(value any) error { return writeJSON(stdout, value) }

// writeJSON puts value on one line. Go leaves some characters that a terminal acts on as they are.
func writeJSON(out io.Writer, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(out, render.JSON(string(data)))
	return err
}

// stoppable returns a context that a signal ends, so that the run stops in a clean
// state. Ctrl-C after that ends sbx at once, which a run also survives.
func stoppable(parent context.Context) context.Context {
	ctx, cancel := context.WithCancelCause(parent)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		cancel(stoppedBy(<-signals))
		signal.Reset(syscall.SIGINT)
	}()
	return ctx
}

func stoppedBy(received os.Signal) error {
	switch received {
	case syscall.SIGINT:
		return runner.Stop("stopped by Ctrl-C")
	case syscall.SIGHUP:
		return runner.Stop("stopped because its terminal closed; `sbx up -d` outlives one")
	}
	return runner.Stop("stopped by a signal (" + received.String() + ")")
}

// surviveBrokenPipes makes a write to a closed pipe an error, not the end of the supervisor.
func surviveBrokenPipes() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }
