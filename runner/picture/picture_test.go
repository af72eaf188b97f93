package picture

import (
	"testing"
	"time"

	"sbx/internal/money"
	"sbx/internal/record"
)

func TestAFloodOfReadsIsCountedAndHidesNoRefusal(t *testing.T) {
	var p Picture
	for range 5000 {
		p.Add(record.Entry{Step: 1, Request: &record.Request{Verdict: record.Allowed, Place: record.Local}, Response: &record.Response{}})
	}
	p.Add(record.Entry{Step: 1, Request: &record.Request{Verdict: record.Refused, Host: "late.example.test"}})
	s := p.Step(1)
	if s.Allowed != 5000 || s.Refused != 1 || s.Remote != 0 || len(s.Requests) != mostReads+1 || s.Requests[mostReads].Host != "late.example.test" {
		t.Errorf("%+v", s)
	}
}

func TestAResponseThatComesApartReplacesItsReservation(t *testing.T) {
	var p Picture
	p.Add(record.Entry{Seq: 7, Step: 2, Request: &record.Request{Verdict: record.Allowed}, Cost: &record.Cost{USD: money.Dollar}})
	p.Add(record.Entry{Step: 1, Action: &record.Action{Tool: "exec"}})
	p.Add(record.Entry{Step: 2, Response: &record.Response{Of: 7}, Cost: &record.Cost{USD: 5, OutputTokens: 9}})
	if p.Spent != 5 || p.PaidTokens != 9 || p.Steps[0].Number != 1 || p.Steps[1].USD != 5 {
		t.Errorf("%+v", p)
	}
}

func TestTimeBetweenSupervisorsIsNoWork(t *testing.T) {
	var p Picture
	at := func(minute int) time.Time { return time.Date(2027, 1, 1, 0, minute, 0, 0, time.UTC) }
	p.Add(record.Entry{Kind: record.KindStart, Time: at(0)})
	p.Add(record.Entry{Kind: record.KindNote, Time: at(2)}) // and then a crash
	p.Add(record.Entry{Kind: record.KindEnd, Time: at(30), End: &record.End{State: "crashed"}})
	p.Add(record.Entry{Kind: record.KindStart, Time: at(40)})
	p.Add(record.Entry{Kind: record.KindEnd, Time: at(43), End: &record.End{State: "done"}})
	if p.Worked != 5*time.Minute {
		t.Errorf("worked for %s", p.Worked)
	}
}
