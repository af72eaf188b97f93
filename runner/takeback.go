package runner

import (
	"context"
	"errors"

	"sbx/checkpoint"
	"sbx/internal/durable"
	"sbx/internal/program"
	"sbx/internal/record"
)

// maintain has use work on the workspace of a run that is not running, and return how the run then stands.
func (r *Run) maintain(ctx context.Context, console Console, use func(*supervisor) (Ending, error)) error {
	loaded, err := r.Project.settings(r.Flags)
	if err != nil {
		return err
	}
	s, err := r.superviseAlone(ctx, console)
	if err != nil {
		return err
	}
	s.settings = loaded.Config
	ending := s.previous // a request that fails does not change why the run ended
	if err = s.openWorkspace(); err == nil {
		var after Ending
		if after, err = use(s); err == nil {
			ending = after
		}
	}
	_, unsaved := s.leave(&ending)
	return joinNews(err, unsaved)
}

// Settle returns the run's checkpoints once the last snapshot holds all that the run has
// done, unless it is still running. It waits for a stop to finish, and saves what a crash or a full
// disk left. Only that needs the settings, so a run can be looked at while they are broken.
func (r *Run) Settle(ctx context.Context, console Console) (checkpoint.Options, error) {
	last, err := record.Last(r.RecordPath())
	if err == nil && (last.End == nil || r.has(unsavedFile)) {
		err = r.maintain(ctx, console, func(s *supervisor) (Ending, error) { return s.previous, nil })
	}
	if _, running := errors.AsType[*RunningError](err); running || errors.Is(err, checkpoint.ErrFolderTaken) {
		err = nil
	} else if err != nil && (r.has(unsavedFile) || durable.IsFull(err)) { // what was saved must stay within reach
		console.Say(program.Sprintf("this may lack the run's last changes: %v", err))
		err = nil
	}
	return r.checkpoints(), err
}

// Apply merges the run's work into the person's files.
func (r *Run) Apply(ctx context.Context, console Console) (checkpoint.Applied, error) {
	loaded, err := r.Project.settings(r.Flags)
	if err != nil {
		return checkpoint.Applied{}, err
	}
	if _, err := r.Settle(ctx, console); err != nil {
		return checkpoint.Applied{}, err
	}
	return checkpoint.Apply(ctx, r.checkpointsUnder(loaded.Config))
}
