package audit

import (
	"context"
	"fmt"
	"path/filepath"
	"testing"

	"sbx/internal/record"
)

// A script writes a record.
type script struct {
	*testing.T
	*record.Writer
	path string
}

func newScript(t *testing.T) script {
	path := filepath.Join(t.TempDir(), "record.jsonl")
	w, err := record.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = w.Close() })
	return script{t, w, path}
}

func (s script) add(e record.Entry) int64 {
	seq, err := s.Append(e)
	if err != nil {
		s.Fatal(err)
	}
	return seq
}

func (s script) allow(rule string) {
	s.add(record.Entry{Kind: record.KindPolicy, Policy: &record.Policy{Mode: "mixed", Allow: []record.Rule{{Rule: rule}}}})
}

func (s script) ask(host, verdict string) int64 {
	return s.add(record.Entry{
		Kind: record.KindRequest, Cost: &record.Cost{USD: 10, Estimate: true},
		Request: &record.Request{Host: host, Port: 443, Method: "GET", Path: "/", Verdict: verdict, Place: record.Remote},
	})
}

func (s script) answer(of int64, address string) int64 {
	return s.add(record.Entry{Kind: record.KindResponse, Cost: &record.Cost{USD: 3}, Response: &record.Response{Of: of, Address: address, Sent: 1, Received: 2}})
}

// audit requires findings at exactly those lines, if any are given.
func (s script) audit(lines ...int64) *Report {
	s.Helper()
	r := Check(s.Context(), []Source{{Path: s.path, Heads: func(context.Context) ([]record.Head, error) { return nil, nil }}})
	var got []int64
	for _, f := range r.Findings {
		got = append(got, f.Line)
	}
	if lines != nil && fmt.Sprint(got) != fmt.Sprint(lines) {
		s.Fatalf("want findings at %v, got %.2000s", lines, fmt.Sprint(r.Findings))
	}
	return r
}

const private = "10.0.0.1:443"

func TestARequestIsJudgedByThePolicyOfItsOwnMoment(t *testing.T) {
	s := newScript(t)
	s.allow("a.test")
	fair, early := s.ask("a.test", record.Allowed), s.ask("b.test", record.Allowed)
	s.ask("a.test", record.Refused)
	s.allow("b.test")
	s.answer(fair, "")
	s.answer(early, "")
	stray := s.answer(fair, "")
	s.add(record.Entry{Kind: record.KindStart})
	s.audit(early, stray, s.ask("b.test", record.Allowed))
}

func TestMoreOpenRequestsThanAreHeldAreStillSummedAndJudged(t *testing.T) {
	const count = 30_000
	s := newScript(t)
	s.allow("a.test")
	var last int64
	for range count {
		last = s.ask("a.test", record.Allowed)
	}
	s.allow("b.test")
	s.answer(last, private)
	for seq := last - 1; seq > 2; seq-- {
		s.answer(seq, "")
	}
	if got, want := s.audit(last).Total.Sums, (Sums{count, count - 1, 2 * (count - 1), 3*(count-1) + 10, 10}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestListsAreBoundedAndTotalsAreWhole(t *testing.T) {
	const count = mostListed + 7
	s := newScript(t)
	for i := range count {
		s.ask(fmt.Sprintf("h%d.test", i), record.Refused)
		s.add(record.Entry{Kind: record.KindRequest, Request: &record.Request{Host: fmt.Sprintf("h%d.test", i), Verdict: record.Allowed, Writes: true}})
		s.add(record.Entry{Kind: record.KindOverride})
	}
	r := s.audit()
	got := fmt.Sprint(r.Total, r.Unlisted, len(r.Findings), len(r.Refusals), len(r.Publishes), len(r.Decisions), len(r.Destinations), r.Destinations[0])
	if want := "{{1007 0 0 $0.00 $0.00} 1007 1007 1007} {7 7 7 7} 1000 1000 1000 1000 1001 {(other hosts) 0 remote {7 0 0 $0.00 $0.00}}"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
