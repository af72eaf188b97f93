package runner

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sbx/internal/render"
	"sbx/runner/agents"
	"sbx/sandbox/command"
)

// takeOver is what an agent on a terminal is told when it is started again with the next model.
const takeOver = "The budget allows no more of the last model, so you take over. Go on with what I last asked for.\n"

// converseWithPerson runs the agent on the person's terminal, once for each model, and returns the run's ending.
func (w *agentWorker) converseWithPerson() error {
	ending := w.converseOnce("")
	for errors.Is(ending, errMovedOn) {
		ending = w.converseOnce(takeOver)
	}
	return ending
}

func (w *agentWorker) converseOnce(news string) error {
	launch := w.launch(w.conversation.Conversation)
	launch.Interactive = true
	t := &turn{agentWorker: w, watched: true}
	shown := w.progress.Shown
	prompt, err := w.overridePrompt()
	if err != nil {
		return err
	}
	exit, cause := t.runOnTerminal(launch, prompt+news)
	if !t.begun {
		w.progress.Shown = shown
	}
	if errors.Is(cause, errRestoring) {
		cause = endedByRestore()
	}
	switch failed := exit.Status > 0 && exit.Status < 128; {
	case t.begun: // the person may have moved to another session
		err = w.keepConversation(agents.Conversation{Begun: true})
	case cause == nil && failed && launch.Resumes():
		err = w.keepConversation(agents.Conversation{})
		cause = fmt.Errorf("%s could not take up its conversation (%s): the next start begins another", w.profile.Name, exit)
	case cause == nil && failed:
		cause = fmt.Errorf("%s ended before it called its model (%s)", w.profile.Name, exit)
	}
	if cause == nil && exit.Status == 0 { // the person has quit, and wants no other model
		w.routesLeft = nil
	}
	if cause == nil || errors.Is(cause, errAgentEnded) {
		cause = t.pausedBy()
	}
	if err := cmp.Or(t.endLastStep(agents.Said("the conversation ended")), err, cause); err != nil {
		return err
	}
	if w.settings.Check == "" {
		return &Ending{State: Idle, Reason: "the conversation has ended; there is no check, so nothing was verified"}
	}
	if err := w.endContainer(agent); err != nil { // nothing may write behind the snapshot that is judged
		return err
	}
	ending := w.judgeAfter("the conversation has ended")
	if endingOf(ending).State != Done {
		return ending
	}
	if unseen, err := w.hasUnseenOverride(); unseen || err != nil {
		return cmp.Or(err, ending)
	}
	w.Finished = w.Task != ""
	return cmp.Or(w.markApplied(), w.save(), ending)
}

// overridePrompt returns what a conversation must be told at its start. A message stays
// in the conversation, so it is sent only for a new override. A file is read afresh each time.
func (w *agentWorker) overridePrompt() (string, error) {
	if unseen, err := w.hasUnseenOverride(); err != nil || !w.profile.TakesPrompt() || !unseen && w.profile.PromptFile == "" {
		return "", err
	}
	overrides, err := w.showOverrides()
	var prompt strings.Builder
	for _, o := range overrides {
		fmt.Fprintf(&prompt, "I override %s (%s), where you chose: %s\nInstead: %s\n", o.ID, render.Line(o.Question, 300), render.Line(o.Choice, 300), o.Text)
		if !o.Applied {
			prompt.WriteString("Apply that first, and undo what depended on the old choice.\n")
		}
	}
	return prompt.String(), err
}

// mayConverse is beforeStep for an agent that is never started again.
func (t *turn) mayConverse() error {
	if t.inPlace() && slices.ContainsFunc(t.mounted, isReplaced) {
		return &Ending{State: Idle, Reason: "one of sbx's pages in your folder was replaced, which would let the agent write it, so the conversation was ended"}
	}
	unseen, err := t.hasUnseenOverride()
	if unseen && err == nil && t.profile.TakesPrompt() {
		return &Ending{State: Idle, Reason: "you overrode a choice, so the conversation was ended before its next step. Taken up again, it begins with the override"}
	}
	return cmp.Or(err, t.withinLimits())
}

func (t *turn) runOnTerminal(launch agents.Launch, prompt string) (command.Exit, error) {
	if err := t.furnish(agent, launch, prompt); err != nil {
		return command.Exit{}, err
	}
	terminal := t.terminal()
	defer terminal.Release()
	cmd := terminal.Command
	args, _ := launch.Command(prompt)
	cmd.Args, cmd.Env = command.NewWords(args...), append(cmd.Env, command.NewWords(launch.Environment()...)...)
	return t.run(t.ctx, agent, cmd, terminal.Streams)
}
