package runner

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"sbx/runner/agents"
	"sbx/sandbox/command"
)

// converseWithPerson runs the agent on the person's terminal, once, and returns the run's ending.
func (w *agentWorker) converseWithPerson() error {
	launch := w.launch(w.conversation.Conversation)
	launch.Interactive = true
	t := &turn{agentWorker: w, watched: true}
	exit, cause := t.runOnTerminal(launch)
	if errors.Is(cause, errRestoring) {
		cause = &Ending{State: Idle, Reason: errRestoring.Error() + "; nothing has verified that"}
	}
	var err error
	switch failed := exit.Status > 0 && exit.Status < 128; {
	case t.begun: // the person may have moved to another session
		err = w.keepConversation(agents.Conversation{Begun: true})
	case cause == nil && failed && launch.Resumes():
		err = w.keepConversation(agents.Conversation{})
		cause = fmt.Errorf("%s could not take up its conversation (%s): the next start begins another", w.profile.Name, exit)
	case cause == nil && failed:
		cause = fmt.Errorf("%s ended before it called its model (%s)", w.profile.Name, exit)
	}
	if cause == nil {
		cause = t.pausedBy()
	}
	if err := cmp.Or(t.endStep(agents.Said("the conversation ended")), err, cause); err != nil {
		return err
	}
	if w.settings.Check == "" {
		return &Ending{State: Idle, Reason: "the conversation has ended; there is no check, so nothing was verified"}
	}
	if err := w.endContainer(agent); err != nil { // nothing may write behind the snapshot that is judged
		return err
	}
	ending := w.judgeAfter("the conversation has ended")
	if w.Task != "" && endingOf(ending).State == Done {
		w.Finished = true
		return cmp.Or(w.save(), ending)
	}
	return ending
}

// mayConverse is beforeStep for an agent that is never started again.
func (t *turn) mayConverse() error {
	if t.inPlace() && slices.ContainsFunc(t.mounted, isReplaced) {
		return &Ending{State: Idle, Reason: "one of sbx's pages in your folder was replaced, which would let the agent write it, so the conversation was ended"}
	}
	_, err := t.overrides() // they are recorded, for the person to pass on
	return cmp.Or(err, t.withinLimits())
}

func (t *turn) runOnTerminal(launch agents.Launch) (command.Exit, error) {
	if err := t.furnish(agent, launch); err != nil {
		return command.Exit{}, err
	}
	terminal := t.terminal()
	defer terminal.Release()
	cmd := terminal.Command
	args, _ := launch.Command("")
	cmd.Args, cmd.Env = command.NewWords(args...), append(cmd.Env, command.NewWords(launch.Environment()...)...)
	return t.run(t.ctx, agent, cmd, terminal.Streams)
}
