// Package loop asks the model for an action and carries it out.
package loop

import (
	"context"
	"errors"
	"io"
	"time"

	"sbx/runner/step"
)

// A Shell runs a script in the project.
type Shell func(ctx context.Context, script string, timeout time.Duration, output io.Writer) step.Outcome

// Propose asks the model for the next action.
func Propose(context.Context, step.Context, func(step.Retry)) step.Proposal {
	return step.Proposal{Failure: &step.Failure{Message: errors.ErrUnsupported.Error()}}
}

// Act carries out an action.
func Act(context.Context, step.Order, Shell, io.Writer) step.Outcome {
	return step.Outcome{Failed: true, Result: errors.ErrUnsupported.Error()}
}

// Fits reports whether the fixed parts of the prompt fit the window.
func Fits(step.Context) error { return errors.ErrUnsupported }
