package audit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"sbx/internal/record"
	"sbx/limits/publish"
)

// A use is one publish, as one limit counted it.
type use struct {
	publish.Use
	limit *record.Limit
	line  int64
}

func whatOf(r *record.Request) string {
	if r.Publish == nil {
		return ""
	}
	return short(r.Publish.String())
}

func (p *pass) noteCharges(l *record.Line, charges []publish.Charge) {
	if len(charges) == 0 || l.Publish.Preparing {
		return
	}
	if p.counted == nil {
		p.counted = map[string][]use{}
	}
	for key, c := range publish.Merged(charges) {
		limit := &c.Limit
		if earlier := p.counted[key]; earlier != nil {
			if last := earlier[len(earlier)-1].limit; last.Max == limit.Max && last.Cap == limit.Cap {
				limit = last // so that a use takes little memory
			}
		}
		p.counted[key] = append(p.counted[key], use{publish.Use{At: l.Publish.At, Count: c.Count, Price: c.Price}, limit, l.Number})
	}
}

// checkCounts finds the publishes for which this record alone leaves no room. It comes last, since requests end in any order.
func (p *pass) checkCounts() {
	for _, key := range slices.Sorted(maps.Keys(p.counted)) {
		uses := p.counted[key]
		slices.SortFunc(uses, func(a, b use) int { return cmp.Or(a.At.Compare(b.At), cmp.Compare(a.line, b.line)) })
		var inPeriod publish.Use
		oldest := 0
		for i, u := range uses {
			c := publish.Charge{Limit: *u.limit, Count: u.Count, Price: u.Price}
			for ; oldest < i && !c.Counts(uses[oldest].Use, u.At); oldest++ {
				inPeriod.Count, inPeriod.Price = inPeriod.Count-uses[oldest].Count, inPeriod.Price-uses[oldest].Price
			}
			if err := c.Fits(inPeriod); err != nil {
				p.findInRequest(u.line, func() string { return fmt.Sprintf("it was allowed under %s, but %v", u.limit.Name(), err) })
			}
			inPeriod.Count, inPeriod.Price = inPeriod.Count+u.Count, inPeriod.Price+u.Price
		}
	}
}
