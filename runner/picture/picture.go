// Package picture folds a run's record, one entry at a time, into what a person wants to see of it.
// It does no I/O. Its text is the agent's, and is not yet safe to show.
package picture

import (
	"slices"
	"time"

	"sbx/internal/money"
	"sbx/internal/record"
)

// A Picture is a run as far as its record has been read. The zero Picture is ready.
type Picture struct {
	Steps    []*Step // by number; 0 holds what came before the first
	Choices  []*Choice
	Tasks    []Task // each time that one passed or was given up
	Reviews  []Review
	Briefing *record.Briefing // as the last supervisor that found one read it
	Terms    *record.Terms    // of the last supervisor; nil in an old record
	Setups   []record.Setup   // each under which a step was taken; the zero Setup for an unknown one
	Agents   []string         // other agents that have worked in the run
	Ending   *Ending          // nil while a supervisor has the run, or after it died
	Worked   time.Duration    // while a supervisor had it
	Work
	Spend

	choices map[string]*Choice
	last    time.Time
}

// An Ending is how the last supervisor left the run.
type Ending struct {
	record.End
	Reason string
}

// A Choice is one of the agent's, with what the person has made of it.
type Choice struct {
	record.Decision
	Step      int  `json:"step"`
	Inherited bool `json:"inherited,omitempty"` // an earlier run made it, or the person did
	Applied   bool `json:"applied,omitempty"`   // work has passed under the override
}

// Pending reports whether the choice has an override under which no work has passed yet.
func (c *Choice) Pending() bool { return c.Override != "" && !c.Applied }

// A Review is a reviewer's verdict, and the step at which it came.
type Review struct {
	record.Review
	Step int
}

// Add takes the next entry, as a record.Reader passes them on.
func (p *Picture) Add(e record.Entry) {
	if e.Time.After(p.last) { // a request comes with its response, after later lines
		afterCrash := e.End != nil && e.State == "crashed" // the next supervisor writes that
		if e.Kind != record.KindStart && !afterCrash && p.Ending == nil && !p.last.IsZero() {
			p.Worked += e.Time.Sub(p.last)
		}
		p.last = e.Time
	}
	step := p.step(e.Step, e.Time)
	step.add(e)
	p.judge(e, step)
	switch {
	case e.Kind == record.KindStart:
		if p.Ending = nil; e.Terms != nil {
			p.Terms = e.Terms
		}
	case e.End != nil:
		p.Ending = &Ending{*e.End, e.Text}
	case e.Request != nil || e.Response != nil:
		p.charge(e, step)
	case e.Action != nil:
		p.noteTerms(step)
	case e.Decision != nil:
		p.decide(e)
	case e.Review != nil:
		p.Reviews = append(p.Reviews, Review{*e.Review, e.Step})
	case e.Briefing != nil:
		p.Briefing = e.Briefing
	}
}

// Step returns the step of that number, or nil.
func (p *Picture) Step(number int) *Step {
	if i, found := p.find(number); found {
		return p.Steps[i]
	}
	return nil
}

func (p *Picture) find(number int) (int, bool) {
	return slices.BinarySearchFunc(p.Steps, number, func(s *Step, number int) int { return s.Number - number })
}

func (p *Picture) step(number int, at time.Time) *Step {
	i, found := p.find(number)
	if !found {
		p.Steps = slices.Insert(p.Steps, i, &Step{Number: number, Time: at, Cap: p.limit()})
	}
	return p.Steps[i]
}

func (p *Picture) limit() *money.Micros {
	if p.Terms == nil {
		return nil
	}
	return p.Terms.USD
}

func (p *Picture) noteTerms(step *Step) {
	var terms record.Terms
	if step.Cap = p.limit(); p.Terms != nil {
		terms = *p.Terms
	}
	if !slices.Contains(p.Setups, terms.Setup) {
		p.Setups = append(p.Setups, terms.Setup)
	}
	if terms.Agent != "" && !slices.Contains(p.Agents, terms.Agent) {
		p.Agents = append(p.Agents, terms.Agent)
	}
}

func (p *Picture) decide(e record.Entry) {
	c := p.choices[e.Decision.ID]
	if c == nil {
		if p.choices == nil {
			p.choices = map[string]*Choice{}
		}
		c = &Choice{Decision: *e.Decision, Step: e.Step, Inherited: e.Kind != record.KindChoice}
		p.Choices, p.choices[c.ID] = append(p.Choices, c), c
	}
	c.Override, c.Applied = e.Decision.Override, e.Kind == record.KindApplied
}

// Withdraw takes in that CHOICES.md has no override of a choice.
func (p *Picture) Withdraw(id string) {
	if c := p.choices[id]; c != nil && c.Pending() {
		c.Override = ""
	}
}

// Override takes in an override that stands in CHOICES.md, and that no supervisor may have read yet.
func (p *Picture) Override(d record.Decision) {
	p.decide(record.Entry{Kind: record.KindOverride, Decision: &d})
}
