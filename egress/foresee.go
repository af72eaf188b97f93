package egress

import (
	"errors"
	"fmt"
	"time"

	"sbx/internal/record"
	"sbx/limits/publish"
)

// onPaper returns the act of a request that has no body yet, with every condition met.
func (h hearing) onPaper() *record.Act {
	act := h.act
	Publishing{MilestonePassed: func(string) bool { return true }, Incident: func() bool { return true }}.note(&act, h.limits)
	act.Preparing = true
	return &act
}

// Foresee takes what Ask returned, and judges it by the conditions and counts of this moment.
// It also describes each limit that has a say.
func (j *Judge) Foresee(r record.Request, now Publishing) (v Verdict, terms []string, err error) {
	counts := publish.Counts{Dir: now.Dir}
	if r.Publish != nil {
		r.Publish.Passed, r.Publish.Incident = nil, false
		now.note(r.Publish, j.limits)
	}
	v = j.Check(r, "")
	err = counts.Check(v.Charges, time.Now())
	if usedUp, is := errors.AsType[*publish.UsedUpError](err); is {
		r.Publish.Obstacle = usedUp.Error()
		v = j.Check(r, "")
	} else if err != nil {
		return v, nil, err
	}
	for _, l := range j.limits {
		if l.Name() != v.Rule {
			continue
		}
		text, charge := publish.Describe(l.Limit), publish.Charge{Limit: l.Limit}
		uses, err := counts.Uses(charge)
		if err != nil {
			return v, nil, err
		}
		if used := charge.Total(uses, time.Now()); l.Cap != nil {
			text += fmt.Sprintf(" (used: %d, for %s)", used.Count, used.Price)
		} else if l.Max > 0 {
			text += fmt.Sprintf(" (used: %d)", used.Count)
		}
		terms = append(terms, text)
	}
	return v, terms, nil
}
