package record

import "sbx/internal/money"

// The kinds of entry that only the verdict table needs.
const (
	KindBriefing Kind = "briefing" // a supervisor read BRIEFING.md
	KindProof    Kind = "proof"    // `sbx prove` made a trial; only in a project's own record
)

// Terms are what a supervisor took up a run under.
type Terms struct {
	Setup
	Agent    string        `json:"agent,omitempty"` // works in place of sbx's loop
	USD      *money.Micros `json:"usd,omitempty"`   // the caps
	DailyUSD *money.Micros `json:"daily_usd,omitempty"`
	Tokens   int64         `json:"tokens,omitempty"`
	Steps    int           `json:"steps"`
}

// A Setup names, by digests, the program and the settings for which a trial counts.
type Setup struct {
	Build    string `json:"build"`
	Settings string `json:"settings"`
}

// A Briefing says which of its topics BRIEFING.md has an answer for.
type Briefing struct {
	Answered []string `json:"answered,omitempty"`
	Open     []string `json:"open,omitempty"`
}

// A Result is the verdict on one item.
type Result string

// The results.
const (
	Holds   Result = "holds"
	Broken  Result = "broken"
	Skipped Result = "skipped" // it was not checked
)

// A Trial is something that only trying can show.
type Trial string

// The trials.
const (
	HarnessTrial Trial = "harness"
	SealTrial    Trial = "seal"
	StopTrial    Trial = "stop"
	ModesTrial   Trial = "modes"
)

// Trials lists them in the order in which they are made.
func Trials() []Trial { return []Trial{HarnessTrial, SealTrial, StopTrial, ModesTrial} }

// A Proof is how a trial came out.
type Proof struct {
	Trial    Trial  `json:"trial"`
	Result   Result `json:"result"`
	Evidence string `json:"evidence"`
	Setup
}
