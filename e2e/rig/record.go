package rig

import (
	"fmt"
	"net/netip"

	"sbx/internal/record"
)

// WriteRun continues the record at path, which nothing else may be writing, with that many lines (at
// least three) in which an audit finds no fault. They are those of an agent that installs packages:
// overlapping downloads, a paid model call and a step every hundred lines, and some refusals.
func WriteRun(path string, lines int) error {
	w, err := record.Open(path)
	if err != nil {
		return err
	}
	defer w.Close()
	pinned := netip.MustParseAddr("127.0.0.1")
	add := func(e record.Entry) (seq int64) {
		if lines--; err == nil {
			seq, err = w.Append(e)
		}
		return seq
	}
	ask := func(r record.Request, cost record.Cost) int64 {
		r.Port, r.TLS = 443, true
		return add(record.Entry{Kind: record.KindRequest, Request: &r, Cost: &cost})
	}
	answer := func(of int64, cost record.Cost) {
		add(record.Entry{Kind: record.KindResponse, Cost: &cost, Response: &record.Response{
			Of: of, Status: 200, Address: pinned.String() + ":443", Sent: 310, Received: 4000 + of%90_000,
		}})
	}
	const models, packages, perStep, atOnce = "models.example.test", "packages.example.test", 100, 8
	add(record.Entry{Kind: record.KindStart, Text: "upgrade the dependencies"})
	add(record.Entry{Kind: record.KindPolicy, Policy: &record.Policy{
		Mode:   "mixed",
		Allow:  []record.Rule{{Rule: "docs.example.test"}, {Rule: "*.cdn.example.test"}, {Rule: packages, From: "preset:npm"}},
		Deny:   []record.Rule{{Rule: "docs.example.test/private/**"}},
		Hosts:  map[string]netip.Addr{models: pinned, packages: pinned},
		Models: []record.Model{{Name: "big", Endpoint: "https://" + models + "/v1", API: "chat", Remote: true}},
	}})
	for step := 1; lines > perStep && err == nil; step++ {
		w.SetStep(step)
		answer(ask(record.Request{
			Host: models, Method: "POST", Path: "/v1/chat/completions", Verdict: record.Allowed, Rule: "model", Model: "big", Place: record.Remote,
		}, record.Cost{USD: 90_000, Estimate: true}), record.Cost{USD: 4500, InputTokens: 1000, OutputTokens: 100})
		for range (perStep - 4) / (2 * atOnce) {
			var open [atOnce]int64
			for i := range open {
				open[i] = ask(record.Request{
					Host: packages, Method: "GET", Path: fmt.Sprintf("/package-%d/-/package-%[1]d-1.2.3.tgz", lines),
					Verdict: record.Allowed, Rule: "preset:npm", Place: record.Local,
				}, record.Cost{})
			}
			for _, seq := range open {
				answer(seq, record.Cost{})
			}
		}
		ask(record.Request{
			Host: fmt.Sprintf("telemetry-%d.example.test", step%40), Method: "POST", Path: "/collect",
			Verdict: record.Refused, Rule: "default", Reason: "no rule allows it",
		}, record.Cost{})
		add(record.Entry{Kind: record.KindStep, Action: &record.Action{Tool: "run", Subject: "npm install", Result: "exit 0:\nadded 48 packages"}})
	}
	for lines > 1 {
		add(record.Entry{Kind: record.KindNote, Text: "brought in your changes: README.md"})
	}
	add(record.Entry{Kind: record.KindEnd, Text: "the check passed", End: &record.End{State: "done"}})
	return err
}
