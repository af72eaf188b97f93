package runner

import (
	"fmt"
	"time"

	"sbx/runner/step"
)

const (
	// warnAt is the share of a limit at which the person is told and, for spend, the pace slows.
	warnAt = 0.8
	// longestRest bounds the wait between two steps.
	longestRest = 30 * time.Second
)

type pacing struct{ lastStep time.Time }

// pace comes before each step. Near a cap on spend, it rests for as long as the last step took,
// which gives the person twice the time to raise the cap or stop the run.
func (t *task) pace() error {
	defer func() { t.pacing.lastStep = time.Now() }()
	budget, used := t.settings.Budget, t.used()
	if float64(used.Steps) >= warnAt*float64(budget.Steps) {
		t.runningLow(fmt.Sprintf("the limit of %d steps", budget.Steps), "")
	}
	if float64(used.Time) >= warnAt*float64(budget.Time) {
		t.runningLow("the time limit of "+budget.Time.String(), "")
	}
	if isFree(t.model.Model) {
		return nil
	}
	gauge, err := t.account.Fullest()
	if err != nil || gauge.Share() < warnAt {
		return nil // a ledger that cannot be read stops paid calls by itself
	}
	t.runningLow(gauge.String(), ", so the pace slows")
	if t.pacing.lastStep.IsZero() || gauge.Share() >= 1 {
		return nil
	}
	return pause(t.ctx, min(time.Since(t.pacing.lastStep), longestRest))
}

func (t *task) runningLow(limit, consequence string) {
	if used := mostlyUsed(limit); t.warnOnce(used + consequence) {
		t.progress.remember(step.Past{Result: used + ". Do what matters most first, and keep STATE.md current, with the next step."})
	}
}

func mostlyUsed(limit string) string { return fmt.Sprintf("%.0f%% of %s is used", warnAt*100, limit) }

// warnOfSpend is pace for calls that the person's own command or conversation makes, which are not slowed.
func (s *supervisor) warnOfSpend() {
	s.notices.called.Store(true)
	if gauge, err := s.account.Fullest(); err == nil && gauge.Share() >= warnAt {
		s.warnOnce(mostlyUsed(gauge.String()))
	}
}
