package config

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
)

// Gates are what work must pass beside the check, and how it is pursued. A zero value is not set.
type Gates struct {
	Supervision Supervision
	Build       string
	BuildSteps  int      // how many changing steps may leave the build broken
	Routes      int      // how many routes a task may try
	Tests       []string // gitignore patterns
	Measure     Measure
	Skills      string // the folder of a skill library, absolute
}

// A Measure is a command that prints a number.
type Measure struct {
	Command   string
	Direction Direction
	Tolerance float64
}

// Direction is the way in which a measure gets better.
type Direction string

// The directions.
const (
	Up   Direction = "up"
	Down Direction = "down"
)

// Supervision says when a run waits for the person.
type Supervision string

// The kinds of supervision.
const (
	Unattended Supervision = "unattended"
	EachTask   Supervision = "task"
	EachAction Supervision = "action"
	ByHand     Supervision = "by-hand"
)

// supervisions lists them from the loosest to the closest.
func supervisions() []Supervision { return []Supervision{Unattended, EachTask, EachAction, ByHand} }

// ParseSupervision reads a kind of supervision.
func ParseSupervision(text string) (Supervision, error) {
	if !slices.Contains(supervisions(), Supervision(text)) {
		return "", fmt.Errorf("%q is no kind of supervision: write one of %q", text, supervisions())
	}
	return Supervision(text), nil
}

// withGates adds the keys of Gates to a schema.
func (f *file) withGates(schema map[string]fields) map[string]fields {
	g, top := &f.Gates, schema[""]
	top["supervision"] = func(v value) { g.Supervision = oneOf(v, supervisions()...) }
	top["build"] = func(v value) { g.Build = v.text() }
	top["build_steps"] = func(v value) { g.BuildSteps = v.count() }
	top["routes"] = func(v value) { g.Routes = v.count() }
	top["tests"] = func(v value) { g.Tests = v.list(value.pattern) }
	top["skills"] = func(v value) { g.Skills = v.resolve(v.text(), true) }
	top["measure"] = func(v value) { v.table("command", "direction") }
	schema["measure"] = fields{
		"command":   func(v value) { g.Measure.Command = v.text() },
		"direction": func(v value) { g.Measure.Direction = oneOf(v, Up, Down) },
		"tolerance": func(v value) {
			number, err := strconv.ParseFloat(v.decimal("a number with no quotes, such as 0.5"), 64)
			if g.Measure.Tolerance = number; err != nil || number < 0 || math.IsNaN(number) || math.IsInf(number, 0) {
				v.fail("%v is out of range: write a number from 0 up", number)
			}
		},
	}
	return schema
}

func (g *Gates) grant(f *file) {
	if slices.Contains(f.keys, "build") {
		g.Build = f.Gates.Build
	}
	if slices.Contains(f.keys, "skills") {
		g.Skills = f.Gates.Skills
	}
	g.Supervision = cmp.Or(f.Gates.Supervision, g.Supervision)
	g.BuildSteps, g.Routes = cmp.Or(f.Gates.BuildSteps, g.BuildSteps), cmp.Or(f.Gates.Routes, g.Routes)
	g.Tests = append(g.Tests, f.Gates.Tests...)
	g.Measure = cmp.Or(f.Gates.Measure, g.Measure)
}

// tighten takes up supervision that is closer than the present one.
func (g *Gates) tighten(to Supervision) (changed, whole bool) {
	now, asked := slices.Index(supervisions(), cmp.Or(g.Supervision, Unattended)), slices.Index(supervisions(), to)
	if asked > now {
		g.Supervision = to
	}
	return asked > now, asked >= now
}
