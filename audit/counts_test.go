package audit

import (
	"context"
	"fmt"
	"os/exec"
	"testing"
	"time"

	"sbx/internal/record"
)

func TestPublishesAreJudgedAgainByTheirLimitsAndCounts(t *testing.T) {
	s := newScript(t)
	s.add(record.Entry{Kind: record.KindPolicy, Policy: &record.Policy{
		Mode: "mixed", Allow: []record.Rule{{Rule: "POST a.test"}},
		Publish: []record.Limit{{Outlet: record.Git, Target: "a.test/app", Branches: []string{"x"}, Max: 2, Per: 60}},
	}})
	start := time.Now()
	push := func(second int, branch string, forward bool) int64 {
		r := &record.Request{Host: "a.test", Port: 443, Method: "POST", Path: "/app.git/git-receive-pack", Verdict: record.Allowed, Writes: true}
		if branch != "" {
			r.Publish = &record.Act{
				Outlet: record.Git, Name: "app", At: start.Add(time.Duration(second) * time.Second),
				Updates: []record.RefUpdate{{Ref: "refs/heads/" + branch, Old: "1", New: "2", Forward: forward}},
			}
		}
		return s.add(record.Entry{Kind: record.KindRequest, Request: r, Cost: &record.Cost{}})
	}
	push(0, "x", true)
	push(30, "x", true)
	push(60, "x", true)
	other, rewrite, unread, surplus := push(61, "main", true), push(62, "x", false), push(63, "", true), push(64, "x", true)
	if got := s.audit(other, rewrite, unread, surplus).Publishes[0].What; got != "refs/heads/x 1..2" {
		t.Errorf("the first publish is listed as %q", got)
	}
}

func TestProbesAndNoticesAreSummedAndJudged(t *testing.T) {
	s := newScript(t)
	s.add(record.Entry{Kind: record.KindPolicy, Policy: &record.Policy{Mode: "offline"}})
	probe := func(method, path, address string) int64 {
		return s.add(record.Entry{Kind: record.KindProbe, Probe: &record.Probe{Method: method, Host: "m.test", Path: path, Address: address}})
	}
	notice := func(place string) int64 {
		return s.add(record.Entry{Kind: record.KindNotice, Notice: &record.Notice{To: "n.test:443", Place: place, Bytes: 7}})
	}
	probe("GET", "/api/tags", private)
	probe("POST", "/api/show", "100.64.0.7:443")
	notice(record.Local)
	r := s.audit(probe("GET", "/api/tags", "203.0.113.1:443"), probe("POST", "/api/chat", private), notice(record.Remote))
	if got := fmt.Sprint(r.Total.Requests, r.Total.Sent, r.Destinations[0].Authority(), r.Destinations[0].Requests); got != "6 14m.test:4433" {
		t.Errorf("got %s", got)
	}
}

func TestABundleFromBeforeProbesWereSummedStillVerifies(t *testing.T) {
	s, dir := newScript(t), t.TempDir()
	s.add(record.Entry{Kind: record.KindProbe, Probe: &record.Probe{Method: "GET", Host: "m.test", Path: "/props", Address: private}})
	if _, err := Export(t.Context(), []Source{{Path: s.path, Heads: func(context.Context) ([]record.Head, error) { return nil, nil }}}, dir+"/new.tgz"); err != nil {
		t.Fatal(err)
	}
	rewrite := exec.Command("sh", "-ec", `tar xzf new.tgz
		sed -i 's/"format":2/"format":1/; s/"destinations":\[[^]]*\]/"destinations":[]/; s/"requests":1/"requests":0/' summary.json
		tar czf old.tgz README.txt summary.json heads/* records/*`)
	rewrite.Dir = dir
	failure := rewrite.Run()
	if report, err := Verify(dir + "/old.tgz"); failure != nil || err != nil || len(report.Findings) > 0 || report.Format != 1 {
		t.Errorf("got %+v, %v, %v", report, failure, err)
	}
}

func TestAVisitorNeedsAPortThatWasShown(t *testing.T) {
	s := newScript(t)
	visit := func(port uint16) int64 {
		seq := s.add(record.Entry{Kind: record.KindRequest, Request: &record.Request{Host: "localhost", Port: port, Method: "PORT", Verdict: record.Allowed}})
		s.answer(seq, fmt.Sprint("127.0.0.1:", port))
		return seq
	}
	begin := func() {
		s.add(record.Entry{Kind: record.KindStart})
		s.add(record.Entry{Kind: record.KindPolicy, Policy: &record.Policy{Mode: "mixed", ListsPorts: true}})
	}
	s.allow("a.test") // as written before ports had entries
	visit(1)
	begin()
	early := visit(3000)
	s.add(record.Entry{Kind: record.KindPort, Shown: &record.Shown{Port: 3000, Inside: 80}})
	visit(3000)
	other := visit(80)
	begin()
	s.audit(early, other, visit(3000))
}
