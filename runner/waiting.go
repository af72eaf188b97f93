package runner

import (
	"context"
	"errors"
	"time"

	"sbx/internal/program"
	"sbx/runner/presence"
)

// superviseAlone is supervise for a caller that cannot share the run. It waits only for one that was stopped.
func (r *Run) superviseAlone(ctx context.Context, console Console) (*supervisor, error) {
	for began := time.Now(); ; {
		s, err := r.supervise(ctx, console)
		if !errors.Is(err, presence.ErrBusy) {
			return s, err
		}
		if err := r.awaitLeaving(ctx, began, console); err != nil {
			return nil, err
		}
	}
}

// awaitLeaving waits for the holder of the lock, unless it is there to stay.
func (r *Run) awaitLeaving(ctx context.Context, began time.Time, console Console) error {
	if r.presence().Saving() {
		return r.awaitSaved(ctx, console)
	}
	// A lock outlasts its holder by a moment when that is killed.
	if dying := !r.presence().Last().Supervisor.Alive() && time.Since(began) < time.Second; !dying {
		if held, err := r.presence().Held(); held || err != nil {
			return &RunningError{r.Name}
		}
	}
	return pause(ctx, 5*time.Millisecond)
}

// awaitSaved waits for a supervisor that is saving the work after a stop.
func (r *Run) awaitSaved(ctx context.Context, console Console) error {
	for began, said := time.Now(), false; r.presence().Saving(); {
		if saver := r.presence().Last().Supervisor; !said && time.Since(began) > 2*time.Second && saver.Alive() {
			said = true
			console.Say(program.Sprintf("waiting for run %s to save its work. Should that hang, `kill -9 %d` loses nothing: `sbx diff --name %[1]s` then saves it", r.Name, saver.PID))
		}
		if err := pause(ctx, 5*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

// awaitOthersSaved waits for the project's stopped runs, if this one may take over a home or the folder from them.
func (s *supervisor) awaitOthersSaved() error {
	if !s.fresh && !s.inPlace() {
		return nil
	}
	for _, other := range s.Project.runsByFolder() {
		if other.Name != s.Name {
			if err := other.awaitSaved(s.ctx, s.console); err != nil {
				return err
			}
		}
	}
	return nil
}

func pause(ctx context.Context, length time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(length):
		return nil
	}
}
