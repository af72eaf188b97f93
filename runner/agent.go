package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"sbx/egress"
	"sbx/internal/durable"
	"sbx/internal/record"
	"sbx/internal/render"
	"sbx/runner/agents"
	"sbx/runner/gates"
	"sbx/runner/step"
	"sbx/sandbox"
	"sbx/sandbox/command"
)

const (
	conversationFile = "conversation.json"
	// noKey is what an agent sends to a model that needs none, since most will not start without one.
	noKey = "sbx-no-key"
)

// A Terminal is the person's, lent to an interactive agent.
type Terminal struct {
	Command command.Command // without its arguments
	Streams command.Streams
	Release func() // called as soon as the agent has left it
}

// otherAgent is what the rest of a supervisor needs of an agentWorker.
type otherAgent struct {
	turn        atomic.Pointer[turn]
	mounts      []sandbox.Mount // guarded by sealMu
	installHome string
}

// isNoNews reports whether a refusal is one that the agent meets at every start, or that sbx made to end it.
func (o *otherAgent) isNoNews(refused record.Request) bool {
	t := o.turn.Load()
	return refused.Reason == errAgentEnded.Error() || t != nil && slices.Contains(t.profile.Needless, refused.Host+refused.Path)
}

// An agentWorker has another maker's agent do the work.
type agentWorker struct {
	*task
	project      *Project
	profile      *agents.Profile
	routes       []agents.Route // to each model that it may call
	routesLeft   []agents.Route // for when a cap refuses the present one
	instructions map[string]string
	leftOut      []string
	terminal     func() Terminal // nil when headless
	program      string          // set when sbx provides it
	conversation conversation
	filling      agents.Filling
}

// A conversation belongs to the agent that had it, and to one route of one assignment.
type conversation struct {
	Agent string `json:"agent"`
	Route string `json:"route,omitempty"` // empty for one that the person began
	agents.Conversation
}

// workerFor returns the worker that the flags ask for.
func (p *Project) workerFor(t *task, job Job, flags Flags) (worker, error) {
	if flags.Agent == "" {
		return ownLoop{t}, nil
	}
	profile, err := p.profile(flags.Agent)
	switch {
	case err != nil:
		return nil, err
	case flags.Replay != "":
		return nil, errors.New("--replay stands in for the model of sbx's own loop: leave out that or --agent")
	case len(profile.Form(job.Terminal != nil)) == 0 && job.Terminal != nil:
		return nil, fmt.Errorf("the profile of %s has no interactive command: give it a task", profile.Name)
	case len(profile.Form(job.Terminal != nil)) == 0:
		return nil, fmt.Errorf("the profile of %s has no headless command: leave out the task", profile.Name)
	}
	for _, rule := range profile.Hosts {
		if err := egress.CheckRule(rule); err != nil {
			return nil, fmt.Errorf("the hosts in the profile of %s: %w", profile.Name, err)
		}
	}
	w := &agentWorker{task: t, project: p, profile: profile, terminal: job.Terminal}
	w.instructions, w.leftOut, err = profile.ReadInstructions(p.Home, p.Path)
	return w, err
}

// readyAgent does what can fail before another agent's first turn.
func (t *task) readyAgent() error {
	w, isAgent := t.worker.(*agentWorker)
	if !isAgent {
		return nil
	}
	if err := durable.ReadJSON(w.path(conversationFile), &w.conversation); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if w.conversation.Agent != w.profile.Name {
		w.conversation = conversation{Agent: w.profile.Name}
	}
	if len(w.leftOut) > 0 {
		w.say("not copied in, since only .md and .txt files outside the project count as instructions: %s", render.Some(w.leftOut))
	}
	w.note("agent: %s", w.profile.Name)
	return w.locate()
}

func (w *agentWorker) keepConversation(c agents.Conversation) error {
	w.conversation.Conversation = c
	return durable.WriteJSON(w.path(conversationFile), w.conversation)
}

func (w *agentWorker) launch(c agents.Conversation) agents.Launch {
	// The proxy has a certificate for the host's loopback by name alone.
	endpoint := strings.Replace(w.model.Endpoint, "https://127.0.0.1:", "https://localhost:", 1)
	return agents.Launch{
		Profile: w.profile, Backend: w.backend(), Program: w.program, Conversation: c, Project: w.Project.Path,
		Endpoint: endpoint, Model: w.model.Name, Key: cmp.Or(w.proxy.Placeholder(w.model.Secret), noKey),
	}
}

func (w *agentWorker) advance() error {
	if w.terminal != nil {
		return w.converseWithPerson()
	}
	w.hearGrants()
	prompt, err := w.brief()
	if err != nil {
		return err
	}
	route := fmt.Sprint(w.assignment.id, "/", len(w.progress.Pursuit.Abandoned))
	if cmp.Or(w.conversation.Route, route) != route {
		w.conversation.Conversation = agents.Conversation{}
	}
	w.conversation.Route = route
	if !w.conversation.Begun {
		w.filling = agents.Filling{New: true}
	}
	launch := w.launch(w.conversation.Conversation)
	told, stepsBefore := w.progress.Recent, w.progress.Steps
	w.progress.Recent = nil // so that what comes from now on is news
	t := &turn{agentWorker: w}
	end, cause := t.runHeadless(agent, launch, prompt)
	if heard := t.number != 0 || w.progress.Steps > stepsBefore; !heard || len(w.profile.Resume)+len(w.profile.ResumeLast) == 0 {
		news := w.progress.Recent
		w.progress.Recent = told
		for _, past := range news {
			w.progress.remember(past)
		}
	}
	if t.begun {
		if err := w.keepConversation(agents.Conversation{Begun: true, Session: cmp.Or(end.Session, launch.Session)}); err != nil {
			return err
		}
	}
	switch {
	case errors.Is(cause, sandbox.ErrEnded):
		return w.survive(cause)
	case errors.Is(cause, errMovedOn):
		return nil
	case errors.Is(cause, errHalfFull):
		w.note("%v", cause)
		w.progress.remember(step.Past{Result: "This is a new conversation, since your last had filled half the window. Your work so far is in the files: look, and go on."})
		return w.keepConversation(agents.Conversation{})
	case cause != nil:
		return cause
	case launch.Resumes() && !t.begun && end.failed(): // as when its transcript was undone
		w.note("%s could not take up its conversation, so it starts another", w.profile.Name)
		return w.keepConversation(agents.Conversation{})
	}
	return t.judge(end)
}

// judge decides what the agent's exit amounts to. Its status alone is never a pass.
func (t *turn) judge(end turnEnd) error {
	checked, worked := t.settings.Check != "" || t.flags.NewPlan != nil, t.begun
	if !worked { // no call has had its work saved
		t.workMu.Lock()
		err := t.snapshot(t.currentStep(), "Save what "+t.profile.Name+" left")
		if t.workMu.Unlock(); err != nil {
			return err
		}
		worked = t.hasNewWork()
	}
	// A check that passed before the work would pass half of it too.
	telling := t.progress.CheckFailed || len(t.assignment.validate) > 0 || t.flags.NewPlan != nil
	switch {
	case t.program != "" && !t.begun && (end.exit.Status == command.NotFound || end.exit.Status == command.NotRunnable):
		return fmt.Errorf("%w\nThe copy that sbx installed needs what the image lacks, such as Node or a C library: add that with `packages`, or put the agent in the image",
			end.explain(t.profile.Name, "cannot start"))
	case end.Failure != "", t.unanswered() && !end.Done, end.failed() && (!checked || !worked || !telling && !end.Done):
		return t.cutShort(end.explain(t.profile.Name, "failed"))
	case !worked:
		return end.explain(t.profile.Name, "ended without calling its model or changing a file")
	case !checked && !end.Done:
		return t.cutShort(end.explain(t.profile.Name, "ended without reporting that it was done, and there is no check to tell: name one with --check COMMAND"))
	}
	return t.claimDone(claim{number: t.number, action: step.Action{Summary: end.Said}, record: t.prompt})
}

func (w *agentWorker) answer(q question) (string, error) {
	if len(w.profile.Headless) == 0 {
		return "", fmt.Errorf("the profile of %s has no headless command, so it cannot be asked for a review", w.profile.Name)
	}
	// The work under review must not instruct its reviewer, or run in it as a hook.
	for _, name := range w.profile.Obeys {
		if _, exit, err := w.shell(q.in, nil, `find . -name "$1" -prune -exec rm -rf {} +`, name); err != nil || exit.Status != 0 {
			return "", cmp.Or(err, fmt.Errorf("%s cannot be kept from the reviewer: find ended with %s", name, exit))
		}
	}
	t := &turn{agentWorker: w}
	end, cause := t.runHeadless(q.in, w.launch(agents.Conversation{}), q.text)
	switch {
	case errors.Is(cause, errMovedOn):
		return w.answer(q)
	case t.refusal != "" && errors.Is(cause, errTurnOver):
		if q.refusals++; q.refusals == gates.Rounds {
			return "no answer came: " + t.refusal, nil
		}
		q.text += "\n\n" + t.refusal
		return w.answer(q)
	case cause != nil:
		return "", cause
	case end.failed():
		return "", t.cutShort(end.explain(w.profile.Name, "failed"))
	}
	return end.Said, t.endStep(agents.Said(end.Said))
}

// A turnEnd is how a headless agent left by itself.
type turnEnd struct {
	agents.Report
	exit         command.Exit
	output, file string
}

func (e turnEnd) failed() bool { return e.Failure != "" || e.exit.Status != 0 }

func (e turnEnd) explain(name, what string) error {
	text := fmt.Sprintf("%s %s (%s)", name, what, e.exit)
	if e.file != "" {
		last := render.Cut(lastLines(e.output, 8, "\n  "), 1500)
		text += fmt.Sprintf(":\n  %s\nThe full output is in %s.", cmp.Or(e.Failure, last), e.file)
	}
	return errors.New(text)
}

// runHeadless runs one turn. With an error, its last step has been dealt with.
func (t *turn) runHeadless(in role, launch agents.Launch, prompt string) (end turnEnd, err error) {
	if err := t.furnish(in, launch, ""); err != nil {
		return end, err
	}
	args, input := launch.Command(prompt)
	reader, output := t.profile.NewReader(), t.window.Output(fmt.Sprintf("%s-%d", t.profile.Name, t.currentStep()+1))
	ctx, cancel := context.WithCancelCause(t.ctx)
	defer cancel(nil)
	shared := &closable{}
	end.exit, err = t.run(ctx, in, command.Command{Args: command.NewWords(args...), Env: command.NewWords(launch.Environment()...)}, command.Streams{
		In: strings.NewReader(input), Out: shared.writer(endOnError{io.MultiWriter(output, reader), cancel}), Err: shared.writer(endOnError{output, cancel}),
	})
	shared.close()
	end.Report, end.output, end.file = reader.Report(), output.Excerpt(), output.File()
	if err = cmp.Or(err, output.Close()); errors.Is(err, errAgentEnded) || err == nil && (end.failed() || !end.Done) {
		err = t.pausedBy()
	}
	if err != nil {
		return end, t.cutShort(err)
	}
	return end, nil
}

// A closable keeps writes from arriving late, as they can after a command was abandoned.
type closable struct {
	mu     sync.Mutex
	closed bool
}

type closableWriter struct {
	*closable
	to io.Writer
}

func (c *closable) writer(to io.Writer) io.Writer { return closableWriter{c, to} }

func (c *closable) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
}

func (w closableWriter) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return 0, io.ErrClosedPipe
	}
	return w.to.Write(data)
}
