package runner

import (
	"context"
	"sync"
	"time"

	"sbx/internal/render"
	"sbx/limits"
)

// effort is the steps and time that a run shows to its forks, with which it shares those caps.
type effort struct {
	mu     sync.Mutex
	steps  int
	began  time.Time // as if the run had never rested
	others limits.Effort
}

// shareEffort shows that many steps, or the last number again if it is negative. It returns the sum with the forks'.
func (t *task) shareEffort(steps int) (all limits.Effort, err error) {
	e := &t.effort
	e.mu.Lock()
	defer e.mu.Unlock()
	if steps >= 0 {
		e.steps = steps
	}
	own := limits.Effort{Steps: e.steps, Time: time.Since(e.began)}
	e.others, err = t.account.Share(own)
	return limits.Effort{Steps: own.Steps + e.others.Steps, Time: own.Time + e.others.Time}, err
}

// used is shareEffort's sum as far as it is known without a look at the disk.
func (t *task) used() limits.Effort {
	e := &t.effort
	e.mu.Lock()
	defer e.mu.Unlock()
	return limits.Effort{Steps: t.progress.Steps + e.others.Steps, Time: time.Since(e.began) + e.others.Time}
}

// claimStep takes the next step from the cap before that step begins.
func (t *task) claimStep() error {
	all, err := t.shareEffort(t.progress.Steps + 1)
	if limit := t.settings.Budget.Steps; err == nil && all.Steps > limit {
		return t.outOf("the limit of "+render.Count(limit, "step"), "--max-steps N")
	}
	return err
}

func (t *task) outOf(limit, flag string) *Ending {
	t.effort.mu.Lock()
	defer t.effort.mu.Unlock()
	if t.effort.others != (limits.Effort{}) {
		limit += ", which a run shares with its forks,"
	}
	return &Ending{State: AtLimit, Reason: limit + " was reached; " + flag + " raises it", Raise: flag}
}

// withinTime calls work, and halts the run once it and its forks have used their time.
func (t *task) withinTime(work func() error) error {
	t.since = time.Now()
	t.effort.began, t.effort.steps = t.since.Add(-t.progress.Elapsed), t.progress.Steps
	look := func() (left time.Duration, err error) {
		all, err := t.shareEffort(-1)
		if left = t.settings.Budget.Time - all.Time; err == nil && left <= 0 {
			err = t.outOf("the time limit of "+t.settings.Budget.Time.String(), "--max-time TIME")
		}
		return left, err
	}
	left, err := look()
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(t.ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		// Forks may be using it too, so it looks sooner than it would run out alone.
		for err == nil && pause(ctx, min(left, max(left/64, time.Second), time.Minute)) == nil {
			if left, err = look(); err != nil {
				t.halt(err)
			}
		}
	})
	cause := work()
	stop()
	watching.Wait()
	_, _ = t.shareEffort(t.progress.Steps) // failing that, a step that was claimed and not taken still counts
	return cause
}
