// Package loop asks the model for an action and carries it out. It runs inside
// the container, has no authority, and keeps nothing between steps.
package loop

import (
	"context"

	"sbx/runner/step"
)

// Propose builds a fresh prompt, sends it, and reads the reply. It calls onRetry,
// which may be nil, before each wait for another attempt.
func Propose(ctx context.Context, c step.Context, onRetry func(step.Retry)) step.Proposal {
	p, err := buildPrompt(c)
	if err != nil {
		return step.Proposal{Failure: &step.Failure{Message: err.Error()}}
	}
	proposal := step.Proposal{PromptTokens: p.tokens(), Room: p.room}
	if proposal.Reply, proposal.Failure = ask(ctx, c.Model, p, onRetry); proposal.Failure != nil {
		return proposal
	}
	if proposal.Action, err = parseReply(proposal.Reply); err != nil {
		proposal.Unreadable = err.Error() + "\nNothing was done. " + format
	}
	return proposal
}

// Fits returns an error that names the fix unless the parts of the prompt that
// are never cut leave room to work in: rules, task, check, skill and overrides.
func Fits(c step.Context) error {
	_, err := buildPrompt(c)
	return err
}

// ParseAction reads an action as it would a model's reply.
func ParseAction(text string) (step.Action, error) { return parseReply(step.Reply{Text: text}) }
