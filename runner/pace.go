package runner

import (
	"fmt"

	"sbx/internal/render"
	"sbx/limits"
	"sbx/runner/models"
	"sbx/runner/step"
)

// warnAt is the share of a limit at which the person is told. From there the proxy slows the calls under a cap on spend.
const warnAt = limits.SlowAt

// warnOfLimits comes before each step, and tells the worker too.
func (t *task) warnOfLimits() {
	warn := func(text string) {
		if text != "" && t.warnOnce(text) {
			t.progress.remember(step.Past{Result: text + ". Do what matters most first, and keep STATE.md current, with the next step."})
		}
	}
	budget, used := t.settings.Budget, t.used()
	if float64(used.Steps) >= warnAt*float64(budget.Steps) {
		warn(mostlyUsed("the limit of " + render.Count(budget.Steps, "step")))
	}
	if float64(used.Time) >= warnAt*float64(budget.Time) {
		warn(mostlyUsed("the time limit of " + budget.Time.String()))
	}
	if !models.IsFree(t.model.Model) {
		warn(t.spendWarning())
	}
}

func mostlyUsed(limit string) string { return fmt.Sprintf("%.0f%% of %s is used", warnAt*100, limit) }

// spendWarning is empty until a cap is nearly spent. A ledger that cannot be read stops paid calls by itself.
func (s *supervisor) spendWarning() string {
	if gauge, err := s.account.Fullest(); err == nil && gauge.Share() >= warnAt {
		return mostlyUsed(gauge.String()) + ", so the pace slows"
	}
	return ""
}

// warnOfSpend is for calls that the person's own command or conversation makes.
func (s *supervisor) warnOfSpend() {
	s.notices.called.Store(true)
	if text := s.spendWarning(); text != "" {
		s.warnOnce(text)
	}
}
