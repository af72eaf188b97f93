package audit

import (
	"cmp"
	"fmt"
	"slices"

	"sbx/egress"
	"sbx/internal/record"
	"sbx/limits/publish"
)

// policies are those of one supervisor. A request is judged when its response names the address
// that was dialled, by which time a later policy may hold. Few are kept: the rest are read again.
type policies struct {
	scanner *record.Scanner
	offsets []int64
	latest  record.Entry
	judges  map[int64]judge  // by offset
	shown   map[uint16]int64 // the offset from which each port was
}

type judge struct {
	*egress.Judge
	seq  int64
	flaw error // why there is no Judge

	listsPorts bool
}

const mostJudges = 8

func (p *policies) add(l *record.Line) { p.offsets, p.latest = append(p.offsets, l.Offset), l.Entry }

func (p *policies) show(l *record.Line) {
	if p.shown == nil {
		p.shown = map[uint16]int64{}
	}
	p.shown[l.Shown.Port] = cmp.Or(p.shown[l.Shown.Port], l.Offset)
}

// breach says how a request that was let through goes against the policy of its moment, or else what it was charged.
func (p *policies) breach(l *record.Line, dialled string) (string, []publish.Charge, error) {
	after, _ := slices.BinarySearch(p.offsets, l.Offset)
	if after == 0 {
		return "no policy comes before it", nil, nil
	}
	j, err := p.at(p.offsets[after-1])
	switch {
	case err != nil:
		return "", nil, err
	case j.Judge == nil:
		return fmt.Sprintf("the policy in line %d cannot be read: %v", j.seq, j.flaw), nil, nil
	}
	verdict := j.Check(*l.Request, dialled)
	if !verdict.Allowed {
		return fmt.Sprintf("the policy in line %d refuses it (%s): %s", j.seq, verdict.Rule, verdict.Reason), nil, nil
	}
	if since, shown := p.shown[l.Port]; l.Method == "PORT" && j.listsPorts && (!shown || since > l.Offset) {
		return "that port was not shown", nil, nil
	}
	return "", verdict.Charges, nil
}

func (p *policies) at(offset int64) (_ judge, err error) {
	j, known := p.judges[offset]
	if known {
		return j, nil
	}
	e := p.latest
	if offset != p.offsets[len(p.offsets)-1] {
		if e, err = p.scanner.EntryAt(offset); err != nil {
			return j, err
		}
	}
	if e.Policy == nil {
		return j, errChangedMeanwhile
	}
	if len(p.judges) == mostJudges || p.judges == nil {
		p.judges = map[int64]judge{}
	}
	j.seq, j.listsPorts = e.Seq, e.Policy.ListsPorts
	j.Judge, j.flaw = egress.NewJudge(*e.Policy)
	p.judges[offset] = j
	return j, nil
}
