package egress

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"sbx/internal/program"
	"sbx/internal/record"
	"sbx/internal/render"
)

// What the agent can put in the record is bounded in size, and for refusals in rate.
const (
	maxRecordedName = 256
	maxRecordedText = 1024
	refusalBurst    = 500
	refusalInterval = time.Second
	// maxKept bounds the lines and the copies of calls that one proxy keeps. Allowed requests have no rate.
	maxKept  = 20 << 30
	linesOwn = 1 << 10 // about what a request's two lines take beside its path, reason and act
)

// A journal writes the proxy's part of the record.
type journal struct {
	record    *record.Writer
	onRefusal func(record.Request)
	onFault   func(error)
	takeBack  func(deny string) string

	// order makes one step of seeing that a policy is still in force and writing a verdict of it.
	order  sync.Mutex
	policy *currentPolicy
	newest *exchange // of those that were allowed and have not ended
	kept   int64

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

// append writes a line that no policy bears on.
func (j *journal) append(e record.Entry) (int64, error) {
	j.order.Lock()
	seq, err := j.keep(e, 0)
	j.order.Unlock()
	if err != nil {
		j.fault(err)
	}
	return seq, err
}

// keep counts e, its response and size more bytes, and writes e if they are within the bound. The caller holds order.
func (j *journal) keep(e record.Entry, size int) (int64, error) {
	if j.kept += int64(linesOwn + size); j.kept > maxKept {
		return 0, errKeptTooMuch
	}
	return j.record.Append(e)
}

var (
	errSuperseded  = errors.New("another policy came into force")
	errKeptTooMuch = errors.New("since this start, requests have added 20 GiB to the record and its copies: see what `sbx log` shows, and go on with `sbx up`")
)

// adopt records next and puts it in force. It returns what earlier policies allowed and is still open.
func (j *journal) adopt(next *policy) (open []*exchange, err error) {
	j.order.Lock()
	defer j.order.Unlock()
	if _, err := j.record.Append(record.Entry{Kind: record.KindPolicy, Policy: &next.described}); err != nil {
		return nil, err
	}
	j.policy.Store(next)
	for x := j.newest; x != nil; x = x.older {
		open = append(open, x)
	}
	return open, nil
}

// appendUnder writes a verdict of the policy by, unless that is no longer in force, and lists opened as open.
func (j *journal) appendUnder(by *policy, r *record.Request, cost *record.Cost, opened *exchange) error {
	size := len(r.Path) + len(r.Reason)
	if r.Copy != "" {
		size += len(opened.asSent)
	}
	if r.Publish != nil {
		act, _ := json.Marshal(r.Publish) // it holds only text
		size += len(act)
	}
	j.order.Lock()
	if by != nil && by != j.policy.Load() {
		j.order.Unlock()
		return errSuperseded
	}
	seq, err := j.keep(record.Entry{Kind: record.KindRequest, Request: r, Cost: cost}, size)
	if x := opened; x != nil && err == nil {
		if x.seq, x.listed, x.older, j.newest = seq, true, j.newest, x; x.older != nil {
			x.older.newer = x
		}
	}
	j.order.Unlock()
	if err != nil {
		j.fault(err)
	}
	return err
}

// allowed writes the line without which x does not leave. That is on disk when x costs or writes.
func (j *journal) allowed(x *exchange) error {
	r := x.request()
	r.Verdict, r.Rule, r.Place, r.Proxied, r.Copy = record.Allowed, x.permit.rule, x.route.place, x.route.proxy != nil, x.copy
	err := j.appendUnder(x.policy, &r, &x.cost, x)
	if err == nil && (x.cost.Estimate || r.Writes || x.copy != "") {
		if err = j.record.Sync(); err == nil && x.copy != "" {
			err = x.copied()
		}
		if err != nil {
			j.fault(err)
			x.failure = err
			x.finish()
		}
	}
	return err
}

func (j *journal) ended(x *exchange, r record.Response) {
	r.Error = render.Line(r.Error, maxRecordedText)
	j.order.Lock()
	_, err := j.record.Append(record.Entry{Kind: record.KindResponse, Response: &r, Cost: &x.cost})
	if x.older != nil {
		x.older.newer = x.newer
	}
	if x.newer != nil {
		x.newer.older = x.older
	} else {
		j.newest = x.older
	}
	if x.older, x.newer, x.listed = nil, nil, false; x.ended != nil {
		close(x.ended)
	}
	j.order.Unlock()
	if err != nil {
		j.fault(err)
	}
}

// watch returns a channel that is closed once x's last line is written.
func (j *journal) watch(x *exchange) <-chan struct{} {
	j.order.Lock()
	defer j.order.Unlock()
	if x.ended = make(chan struct{}); !x.listed {
		close(x.ended)
	}
	return x.ended
}

// refused records a refusal that no policy bears on, and returns the request as the record shows it.
func (j *journal) refused(r record.Request, no *refusal) record.Request {
	shown, _ := j.refusedUnder(nil, r, no)
	return shown
}

// refusedUnder is refused for a verdict of the policy by. If that is no longer in force, the verdict does not stand.
func (j *journal) refusedUnder(by *policy, r record.Request, no *refusal) (shown record.Request, stands bool) {
	r.Verdict, r.Rule, r.Reason = record.Refused, no.rule, render.Line(no.reason, maxRecordedText)
	if no.address.IsValid() {
		r.Resolved = no.address.String()
	}
	if no.denied && j.takeBack != nil {
		if command := j.takeBack(no.rule); command != "" {
			r.Reason = program.Sprintf("`sbx deny` forbade it for this run. To take that back, run on the host: %s", command)
		}
	} else if no.fix != "" {
		r.Reason += ". To allow it, run on the host: " + no.fix
	}
	r.Host, r.Method, r.Model = render.Line(r.Host, maxRecordedName), render.Line(r.Method, maxRecordedName), render.Line(r.Model, maxRecordedName)
	r.Path = render.Line(r.Path, maxPath)
	// A name that was looked up has left the machine, so its line is never dropped.
	lookedUp := no.rule == ruleLookup || no.rule == ruleAddress || no.address.IsValid()
	listed := lookedUp || j.admit(no.rule, 1+len(r.Path)/maxRecordedText)
	if listed && errors.Is(j.appendUnder(by, &r, &record.Cost{}, nil), errSuperseded) { // onFault has any other error
		return r, false
	}
	if j.onRefusal != nil && (listed || no.rule == RuleBudget) {
		j.onRefusal(r)
	}
	return r, true
}

// admit counts a refusal with a long path as several.
func (j *journal) admit(rule string, weight int) bool {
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
	f.paidUntil, f.unlisted = f.paidUntil.Add(time.Duration(weight)*refusalInterval), 0
	j.mu.Unlock()
	j.noteUnlisted(rule, unlisted)
	return true
}

func (j *journal) noteUnlisted(rule string, count int) {
	if count > 0 {
		text := fmt.Sprintf("%d%s%q, too fast to list", count, record.UnlistedRefusals, rule)
		_, _ = j.append(record.Entry{Kind: record.KindNote, Text: text}) // onFault has it
	}
}

// close is called once no request is left.
func (j *journal) close() {
	for _, rule := range slices.Sorted(maps.Keys(j.floods)) {
		j.noteUnlisted(rule, j.floods[rule].unlisted)
	}
	if err := j.record.Flush(); err != nil {
		j.fault(err)
	}
}
