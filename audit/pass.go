package audit

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"sbx/internal/record"
	"sbx/limits/publish"
)

var errChangedMeanwhile = errors.New("the record was changed while it was read")

// A pass counts and judges the entries of one record.
type pass struct {
	*tally
	owner    Owner
	scanner  *record.Scanner
	chain    *chain
	joiner   record.Joiner
	policies policies
	counted  map[string][]use // by the count's key

	// The offset of each request that was counted with no response, by its line from firstOpen on.
	open      []int64
	firstOpen int64
}

func (p *pass) count(l *record.Line) error {
	switch {
	case l.Left():
		return p.allowed(l)
	case l.Request != nil:
		p.refuse(l)
	case l.Response != nil:
		return p.lateResponse(l)
	case l.Policy != nil:
		p.policies.add(l)
	case l.Shown != nil:
		p.policies.show(l)
	case l.Probe != nil && p.Format > 1:
		p.probe(l)
	case l.Notice != nil:
		p.notice(l)
	case l.Kind == record.KindStart || l.Kind == record.KindEnd: // no policy or request outlives its supervisor
		p.policies.offsets, p.policies.shown, p.open = p.policies.offsets[:0], nil, p.open[:0]
	case l.Kind == record.KindApproval || l.Kind == record.KindGrant || l.Kind == record.KindOverride:
		if hasRoom(p.Decisions, &p.Unlisted.Decisions) {
			p.Decisions = append(p.Decisions, Decision{p.event(l), l.Kind, shorten(l.Text, longestText)})
		}
	case l.Kind == record.KindNote:
		p.countFlood(l.Text)
	}
	return nil
}

func (p *pass) event(l *record.Line) Event { return Event{p.owner, l.Number, l.Time, l.Step} }

// countFlood counts the refusals that the proxy summed in a note, because they came too fast for a line each.
func (p *pass) countFlood(note string) {
	if number, _, found := strings.Cut(note, record.UnlistedRefusals); found {
		count, _ := strconv.ParseUint(number, 10, 32) // zero for any other note
		p.Total.Refused += int64(count)
		p.Unlisted.Refusals += int64(count)
	}
}

func (p *pass) refuse(l *record.Line) {
	p.Total.Refused++
	key := refusalKey{l.Host, l.Port, l.Rule}
	if group := p.refusals[key]; group != nil {
		group.Count++
	} else if len(p.refusals) == mostListed {
		p.Unlisted.Refusals++
	} else if key = key.short(); p.refusals[key] != nil {
		p.refusals[key].Count++
	} else {
		p.refusals[key] = &Refusal{p.event(l), targetOf(l.Request), key.rule, short(l.Reason), 1}
	}
}

func (p *pass) allowed(l *record.Line) error {
	sums, status, dialled := Sums{Requests: 1}, 0, ""
	if sums.charge(l.Cost); l.Response != nil {
		sums.Sent, sums.Received, status, dialled = l.Sent, l.Received, l.Status, l.Address
	} else {
		p.remember(l)
	}
	p.add(l.Request, sums)
	if l.Writes {
		if p.Total.Publishes++; hasRoom(p.Publishes, &p.Unlisted.Publishes) {
			p.Publishes = append(p.Publishes, Publish{p.event(l), targetOf(l.Request), short(l.Rule), status, whatOf(l.Request)})
		}
	}
	charges, err := p.judge(l, dialled)
	p.noteCharges(l, charges)
	return err
}

func (p *pass) judge(l *record.Line, dialled string) ([]publish.Charge, error) {
	breach, charges, err := p.policies.breach(l, dialled)
	if breach != "" {
		p.findInRequest(l.Number, func() string { return fmt.Sprintf("%s was allowed, but %s", targetOf(l.Request), breach) })
	}
	return charges, err
}

func (p *pass) findInRequest(line int64, text func() string) {
	if p.inRequests == mostListed {
		p.Total.Findings++
		p.Unlisted.Findings++
		return
	}
	p.inRequests++
	p.find(Finding{p.owner, line, Breach, fmt.Sprintf("line %d: %s", line, text())})
}

const notOpen = -1

func (p *pass) remember(request *record.Line) {
	if len(p.open) == 0 {
		p.firstOpen = request.Number
	}
	if index := request.Number - p.firstOpen; index >= int64(len(p.open)) {
		for int64(len(p.open)) < index {
			p.open = append(p.open, notOpen)
		}
		p.open = append(p.open, request.Offset)
	}
}

// lateResponse settles a request that the Joiner had no room to hold.
func (p *pass) lateResponse(l *record.Line) (err error) {
	index := l.Of - p.firstOpen
	if index < 0 || index >= int64(len(p.open)) || p.open[index] == notOpen {
		if p.chain.intact() { // else the finding is that its request's line is damaged
			p.findInRequest(l.Number, func() string { return "a response to no request: something left with no line of its own" })
		}
		return nil
	}
	request := &record.Line{Number: l.Of, Offset: p.open[index]}
	p.open[index] = notOpen
	if request.Entry, err = p.scanner.EntryAt(request.Offset); err != nil {
		return err
	} else if request.Request == nil {
		return errChangedMeanwhile
	}
	var reserved Sums
	reserved.charge(request.Cost)
	sums := Sums{Sent: l.Sent, Received: l.Received}
	sums.charge(l.Cost)
	sums.USD, sums.Estimated = sums.USD-reserved.USD, sums.Estimated-reserved.Estimated
	p.add(request.Request, sums)
	if found, _, err := p.policies.breach(request, ""); found != "" || err != nil { // when it was counted
		return err
	}
	_, err = p.judge(request, l.Address)
	return err
}
