package egress

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"sbx/internal/record"
	"sbx/internal/render"
)

// What the agent can put in the record is bounded in size, and for refusals in rate.
const (
	maxRecordedName = 256
	maxRecordedText = 1024
	refusalBurst    = 500
	refusalInterval = time.Second
)

// A journal writes the proxy's part of the record.
type journal struct {
	record    *record.Writer
	onRefusal func(record.Request)
	onFault   func(error)

	mu     sync.Mutex
	floods map[string]*flood // by rule, so that one flood hides no other refusal
}

// A flood is how far one rule's refusals have run ahead of their rate.
type flood struct {
	paidUntil time.Time
	unlisted  int
}

func (j *journal) fault(err error) {
	if j.onFault != nil {
		j.onFault(err)
	}
}

func (j *journal) append(e record.Entry) (int64, error) {
	seq, err := j.record.Append(e)
	if err != nil {
		j.fault(err)
	}
	return seq, err
}

func bounded(r record.Request) *record.Request {
	r.Host, r.Method, r.Model = render.Line(r.Host, maxRecordedName), render.Line(r.Method, maxRecordedName), render.Line(r.Model, maxRecordedName)
	r.Path, r.Reason = render.Line(r.Path, maxRecordedText), render.Line(r.Reason, maxRecordedText)
	return &r
}

// allowed returns the Seq of the request's line, which is on disk when the request costs.
func (j *journal) allowed(r record.Request, cost record.Cost) (int64, error) {
	r.Verdict = record.Allowed
	seq, err := j.append(record.Entry{Kind: record.KindRequest, Request: bounded(r), Cost: &cost})
	if err == nil && cost.Estimate {
		if err = j.record.Sync(); err != nil {
			j.fault(err)
		}
	}
	return seq, err
}

func (j *journal) ended(r record.Response, cost record.Cost) {
	r.Error = render.Line(r.Error, maxRecordedText)
	_, _ = j.append(record.Entry{Kind: record.KindResponse, Response: &r, Cost: &cost}) // onFault has it
}

// refused returns the request as the record shows it.
func (j *journal) refused(r record.Request, no *refusal) record.Request {
	r.Verdict, r.Rule, r.Reason = record.Refused, no.rule, no.reason
	shown := bounded(r)
	// A name that was looked up has left the machine, so its line is never dropped.
	listed := no.rule == ruleLookup || no.rule == ruleAddress || j.admit(no.rule)
	if listed {
		_, _ = j.append(record.Entry{Kind: record.KindRequest, Request: shown, Cost: &record.Cost{}}) // onFault has it
	}
	if j.onRefusal != nil && (listed || no.rule == RuleBudget) {
		j.onRefusal(*shown)
	}
	return *shown
}

func (j *journal) admit(rule string) bool {
	j.mu.Lock()
	f, now := j.floods[rule], time.Now()
	if f == nil {
		f = &flood{}
		j.floods[rule] = f
	}
	if f.paidUntil.Before(now) {
		f.paidUntil = now
	}
	if f.paidUntil.Sub(now) >= refusalBurst*refusalInterval {
		f.unlisted++
		j.mu.Unlock()
		return false
	}
	unlisted := f.unlisted
	f.paidUntil, f.unlisted = f.paidUntil.Add(refusalInterval), 0
	j.mu.Unlock()
	j.noteUnlisted(rule, unlisted)
	return true
}

func (j *journal) noteUnlisted(rule string, count int) {
	if count > 0 {
		text := fmt.Sprintf("%d more requests were refused by rule %q, too fast to list", count, rule)
		_, _ = j.append(record.Entry{Kind: record.KindNote, Text: text}) // onFault has it
	}
}

// close is called once no request is left.
func (j *journal) close() {
	for _, rule := range slices.Sorted(maps.Keys(j.floods)) {
		j.noteUnlisted(rule, j.floods[rule].unlisted)
	}
}
