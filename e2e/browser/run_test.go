package browser

import (
	"fmt"
	"time"

	"sbx/audit"
	"sbx/checkpoint"
	"sbx/internal/money"
	"sbx/internal/record"
	"sbx/runner/picture"
	"sbx/runner/plan"
	"sbx/runner/report"
	"sbx/runner/report/page"
)

// madeUpRun is a night's work of that many steps. All that the agent or a server could word passes through say.
func madeUpRun(steps int, say func(string) string) (report.Facts, page.Details) {
	const models, packages = "api.example.test", "packages.example.test"
	setup, p := record.Setup{Build: "b", Settings: "s"}, &picture.Picture{}
	details := page.Details{Program: "sbx", Outputs: map[int]string{}}
	number, now := 0, time.Date(2027, 3, 1, 22, 10, 0, 0, time.UTC)
	add := func(kind record.Kind, e record.Entry) {
		e.Kind, e.Step, e.Time = kind, number, now
		p.Add(e)
	}
	type entry = record.Entry
	pass := func(milestone string) {
		add(record.KindGate, entry{Text: say("exit 0"), Gate: &record.Gate{Name: "check", Command: say("go test ./..."), Passed: true}})
		add(record.KindReview, entry{Text: say("a reviewer accepted it"), Review: &record.Review{Of: milestone, Milestone: true, Fresh: true, Accepted: true}})
		add(record.KindTask, entry{Outcome: &record.Outcome{ID: milestone, Milestone: milestone, Passed: true}})
	}
	add(record.KindStart, entry{Text: say("Build MS1 and MS2"), Terms: &record.Terms{Setup: setup, USD: new(20 * money.Dollar)}})
	add(record.KindSnapshot, entry{Snapshot: &record.Snapshot{Commit: "start"}})
	add(record.KindBriefing, entry{Briefing: &record.Briefing{Answered: make([]string, 8)}})
	for number = 1; number <= steps; number++ {
		now = now.Add(6 * time.Hour / time.Duration(steps))
		tokens := 9000 + number*7919%5000 + number%16*2100
		add(record.KindRequest, entry{
			Request:  &record.Request{Method: "POST", Host: models, Port: 443, Path: "/v1/messages", Verdict: record.Allowed, Rule: "model", Model: "big", Place: record.Remote},
			Response: &record.Response{Status: 200}, Cost: &record.Cost{USD: money.Micros(tokens*450/steps) / 100 * 100, InputTokens: int64(tokens)},
		})
		action := record.Action{Tool: "read", Subject: say(fmt.Sprintf("store/link%d.go", number)), Result: say("lines 1-80"), PromptTokens: tokens, WindowTokens: 128_000}
		switch {
		case number == steps/2 || number == steps:
			pass(fmt.Sprint("MS", number/(steps/2)))
			action.Tool, action.Subject = "done", say("The milestone is built.")
		case number == 7:
			add(record.KindChoice, entry{Text: say("C1: which database?"), Decision: &record.Decision{
				ID: "C1", Question: say("Which database?"), Choice: say("SQLite"), Reason: say("one file, and no server to run"), Undo: say("swap the driver in store/open.go"),
			}})
			action.Tool, action.Subject = "choose", say("Which database?")
		case number == 9:
			add(record.KindRequest, entry{Request: &record.Request{
				Method: "POST", Host: say("telemetry.example.test"), Port: 443, Path: say("/collect"), Verdict: record.Refused, Rule: "default", Reason: say("no rule allows it"),
			}})
			fallthrough
		case number%4 == 1:
			action.Tool, action.Subject, action.Result, action.Failed = "run", say("go test ./store"), say("exit 1"), true
			details.Outputs[number] = say(fmt.Sprintf("--- FAIL: TestExpiry%d (0.00s)\n    link_test.go:41: got 200, want 410\nFAIL\n", number))
		case number%4 == 2:
			add(record.KindSnapshot, entry{Snapshot: &record.Snapshot{Commit: fmt.Sprint(number)}})
			action.Tool, action.Result = "edit", say("edited")
			details.Patches = append(details.Patches, checkpoint.Patch{
				Snapshot: checkpoint.Snapshot{ID: "5f1c09a2be77", Step: number}, Since: number - 1,
				Text: say("diff store/link.go\n@@ -18,3 +18,3 @@\n func (l Link) Live(now time.Time) bool {\n-\treturn true\n+\treturn now.Before(l.Expires)\n }\n"),
			})
		}
		add(record.KindStep, entry{Action: &action})
	}
	number = steps
	add(record.KindEnd, entry{End: &record.End{State: "done", Verified: "go test ./..."}})

	f := report.Facts{
		Name: "short-links", Task: say("Build the link shortener: MS1 and MS2"), State: "done", Headline: "is done", Reason: say("the check `go test ./...` passed"),
		Branch: "sbx/short-links", Picture: p, Changes: []checkpoint.Change{{Added: 412, Removed: 37}, {Added: 96}, {Added: 230, Removed: 4}},
		Plan: &plan.Status{File: "feature_list.json", Done: 2, Total: 3, Next: "MS3", Tasks: []plan.Standing{
			{ID: "MS1", Title: say("A link redirects"), State: plan.Done, Evidence: say("go test ./...")},
			{ID: "MS2", Title: say("Links expire"), State: plan.Done, Evidence: say("go test ./...")},
			{ID: "MS3", Title: say("Clicks are counted"), State: plan.Ready},
		}},
		Audit: &audit.Report{
			Total: audit.Total{Sums: audit.Sums{Requests: int64(steps) + 48}, Refused: 1}, Publishes: []audit.Publish{},
			Destinations: []audit.Destination{
				{Host: say(models), Port: 443, Place: record.Remote, Sums: audit.Sums{Requests: int64(steps), Sent: 11 << 20, Received: 600 << 10, USD: p.Spent}},
				{Host: say(packages), Port: 443, Place: record.Local, Sums: audit.Sums{Requests: 48, Sent: 14 << 10, Received: 31 << 20}},
			},
			Refusals: []audit.Refusal{{
				Event: audit.Event{Step: 9}, Target: audit.Target{Method: "POST", Host: say("telemetry.example.test"), Port: 443, Path: say("/collect")}, Reason: say("no rule allows it"), Count: 1,
			}},
		},
	}
	evidence := []string{"all 25 checks of the contract hold", "a planted variable and files could not be read", "`sbx stop` ended a task in mid-command", "offline, mixed: a task ran"}
	for i, trial := range record.Trials() {
		f.Proofs = append(f.Proofs, report.Proof{Line: int64(i + 2), Proof: record.Proof{Trial: trial, Result: record.Holds, Evidence: evidence[i], Setup: setup}})
	}
	return f, details
}

func plainly(text string) string { return text }
