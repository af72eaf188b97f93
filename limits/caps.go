package limits

import (
	"fmt"
	"math"
	"strconv"

	"sbx/internal/money"
)

// Caps bound the spend of a run and its forks together, and that of all the person's runs in a UTC day.
// A nil amount, or zero Tokens, is not set. Zero dollars allow nothing that costs.
type Caps struct {
	Run, Daily *money.Micros
	Tokens     int64
	Origin     string // for a fork, the ID of the run that is no fork and that it descends from
}

// A Cap is named by its key under [budget].
type Cap string

// The caps.
const (
	RunCap   Cap = "usd"
	DailyCap Cap = "daily_usd"
	TokenCap Cap = "tokens"
)

func (c Cap) show(quantity int64) string {
	if c == TokenCap {
		return strconv.FormatInt(quantity, 10) + " tokens"
	}
	return money.Micros(quantity).String()
}

// An amount is what a call may cost, or did.
type amount struct {
	usd    money.Micros
	tokens int64
}

// maxTokens keeps sums of tokens far from overflow.
const maxTokens = math.MaxInt64 >> 8

func (a amount) under(c Cap) int64 {
	if c == TokenCap {
		return a.tokens
	}
	return int64(a.usd)
}

func (a amount) within(room amount) bool { return a.usd <= room.usd && a.tokens <= room.tokens }

// Totals are what was charged, and what is held for calls that have not ended.
type Totals struct {
	Spent          money.Micros `json:"spent_usd"`
	Reserved       money.Micros `json:"reserved_usd"`
	SpentTokens    int64        `json:"spent_tokens,omitempty"`
	ReservedTokens int64        `json:"reserved_tokens,omitempty"`
}

func (t Totals) plus(u Totals) Totals {
	return Totals{
		Spent: min(t.Spent+u.Spent, money.Max), Reserved: t.Reserved + u.Reserved,
		SpentTokens: min(t.SpentTokens+u.SpentTokens, maxTokens), ReservedTokens: t.ReservedTokens + u.ReservedTokens,
	}
}

func (t Totals) spent() amount    { return amount{t.Spent, t.SpentTokens} }
func (t Totals) reserved() amount { return amount{t.Reserved, t.ReservedTokens} }

// A Gauge is how much of one cap is used, in tokens or in millionths of a dollar.
type Gauge struct {
	Cap                    Cap
	Limit, Spent, Reserved int64
	// The parts of Reserved that may yet come back: this run's, and those of other runs that are alive.
	own, others int64
}

// Share returns the part of the cap that is spent, from 0 up.
func (g Gauge) Share() float64 {
	if g.Limit == 0 {
		return 0
	}
	return float64(g.Spent) / float64(g.Limit)
}

// String is such as "the daily budget of $5.00".
func (g Gauge) String() string {
	if g.Cap == DailyCap {
		return "the daily budget of " + g.Cap.show(g.Limit)
	}
	return "the run's budget of " + g.Cap.show(g.Limit)
}

func (g Gauge) left() int64 { return g.Limit - g.Spent - g.Reserved }

// roomIn returns what the tightest of gauges leave, once what freed picks of each has come back.
func roomIn(gauges []Gauge, freed func(Gauge) int64) amount {
	room := amount{money.Max, maxTokens}
	for _, g := range gauges {
		if left := max(g.left()+freed(g), 0); g.Cap == TokenCap {
			room.tokens = left
		} else {
			room.usd = min(room.usd, money.Micros(left))
		}
	}
	return room
}

// An OverBudgetError says that a cap leaves no room for a call.
type OverBudgetError struct {
	Gauge Gauge
	Need  int64
}

func (e *OverBudgetError) Error() string {
	g := e.Gauge
	raise := map[Cap]string{
		RunCap:   "--budget, or usd under [budget]",
		DailyCap: "daily_usd under [budget], or wait for the next UTC day",
		TokenCap: "--max-tokens, or tokens under [budget]",
	}[g.Cap]
	return fmt.Sprintf("%s has %s left, and this call could cost %s or more: raise it with %s", g, g.Cap.show(max(g.left(), 0)), g.Cap.show(e.Need), raise)
}

// refuse returns nil when each of gauges has room for want.
func refuse(gauges []Gauge, want amount) *OverBudgetError {
	for _, g := range gauges {
		if need := want.under(g.Cap); need > max(g.left(), 0) {
			return &OverBudgetError{g, need}
		}
	}
	return nil
}
