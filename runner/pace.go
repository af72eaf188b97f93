package runner

import (
	"fmt"
	"slices"
	"time"

	"sbx/runner/step"
)

const (
	// warnAt is the share of a limit at which the person is told and, for spend, the pace slows.
	warnAt = 0.8
	// longestRest bounds the wait between two steps.
	longestRest = 30 * time.Second
)

type pacing struct {
	told     []string
	lastStep time.Time
}

// pace comes before each step. Near a cap on spend, it rests for as long as the last step took,
// which gives the person twice the time to raise the cap or stop the run.
func (t *task) pace() error {
	defer func() { t.pacing.lastStep = time.Now() }()
	budget := t.settings.Budget
	if float64(t.progress.Steps) >= warnAt*float64(budget.Steps) {
		t.runningLow(fmt.Sprintf("the limit of %d steps", budget.Steps), "")
	}
	if float64(t.progress.Elapsed+time.Since(t.since)) >= warnAt*float64(budget.Time) {
		t.runningLow("the time limit of "+budget.Time.String(), "")
	}
	if isFree(t.model.Model) {
		return nil
	}
	gauge, err := t.account.Fullest()
	if err != nil || gauge.Share() < warnAt {
		return nil //nolint:nilerr // a ledger that cannot be read stops paid calls by itself
	}
	t.runningLow(gauge.String(), ", so the pace slows")
	if t.pacing.lastStep.IsZero() || gauge.Share() >= 1 {
		return nil
	}
	return pause(t.ctx, min(time.Since(t.pacing.lastStep), longestRest))
}

func (t *task) runningLow(limit, consequence string) {
	if slices.Contains(t.pacing.told, limit) {
		return
	}
	t.pacing.told = append(t.pacing.told, limit)
	used := fmt.Sprintf("%.0f%% of %s is used", warnAt*100, limit)
	t.warn("%s%s", used, consequence)
	t.progress.remember(step.Past{Result: used + ". Do what matters most first, and keep STATE.md current, with the next step."})
}
