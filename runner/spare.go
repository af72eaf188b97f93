package runner

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"sbx/egress"
	"sbx/limits"
	"sbx/runner/agents"
	"sbx/runner/models"
	"sbx/runner/window"
)

// errMovedOn means that no step was taken, and that the next is for another model.
var errMovedOn = errors.New("the run moves to another model")

// moveOn takes up the next model, now that a cap has refused this one. With none left, the run pauses.
func (t *task) moveOn(next int, refusal string) error {
	if len(t.spares) == 0 {
		return t.pauseOnBudget(next, refusal)
	}
	t.model, t.spares = t.spares[0], t.spares[1:]
	return t.movedOn()
}

func (t *task) movedOn() error {
	t.warn("the budget allows no more of that model, so the run goes on with %s", models.Describe(t.model.Model, t.flags.Wish))
	return errMovedOn
}

// onCap has an agent on a terminal make way for the next model, once it has had a moment to take in the refusal
// and save what the person typed. It would otherwise wait for them. t may be nil.
func (t *turn) onCap(refusal string) {
	if t == nil || t.capped == nil {
		return
	}
	time.AfterFunc(time.Second, func() {
		select {
		case t.capped <- refusal:
		case <-t.over:
		}
	})
}

// moveOn has a headless agent start another conversation too, since one model may not take what another wrote,
// or have the window for it. The person's own conversation stays, as they are there to clear it.
func (t *turn) moveOn(next int, refusal string) error {
	// A model that was picked for a role or a stage may have fewer spares than the first.
	i := slices.IndexFunc(t.routesLeft, func(r agents.Route) bool {
		return slices.ContainsFunc(t.spares, func(m egress.Model) bool { return m.Same(r.Model) })
	})
	if i < 0 {
		return t.pauseOnBudget(next, refusal)
	}
	t.model, t.routesLeft, t.conversation.Route = egress.Model{Model: t.routesLeft[i].Model}, t.routesLeft[i+1:], "of another model"
	return t.movedOn()
}

// pauseOnBudget leaves in STATE.md where the run stands and how it can go on, and returns its ending.
func (t *task) pauseOnBudget(next int, refusal string) error {
	raise, route := "--budget USD", "`sbx up --budget USD` with a new total"
	switch refused := t.account.LastRefusal(); {
	case refused == nil:
	case refused.Gauge.Cap == limits.TokenCap:
		raise, route = "--max-tokens N", "`sbx up --max-tokens N` with a new total"
	case refused.Gauge.Cap == limits.DailyCap:
		raise, route = "", "`sbx up` after midnight UTC or with daily_usd raised under [budget]"
	}
	routes := fmt.Sprintf("The next step is %d. To go on: %s, or `sbx up --model NAME` with a cheaper or local model.", next, route)
	return cmp.Or(t.writePage(window.StateFile, func(state string) string {
		return withoutPause(state) + "\n" + pauseHeading + "\n" + refusal + "\n" + routes + "\n"
	}), error(&Ending{State: Paused, Reason: refusal + "\n" + routes, Raise: raise}))
}

const pauseHeading = "## Paused on budget"

func withoutPause(state string) string {
	before, _, _ := strings.Cut(state, "\n"+pauseHeading+"\n")
	return before
}
