package runner

import (
	"fmt"

	"sbx/runner/gates"
)

// measureGate takes the measure with the change and without it, under like conditions.
func (j *hearing) measureGate() (verdict, error) {
	measure := j.settings.Gates.Measure
	if measure.Command == "" {
		return held, nil
	}
	j.say("taking the measure: %s", measure.Command)
	v, after, err := j.measure("measure", nil)
	if err != nil {
		return v, err
	}
	if v.passed {
		old, before, err := j.measure("measure-before", gates.Paths(j.edits, gates.Any))
		if err != nil {
			return v, err
		}
		if v.result = fmt.Sprintf("%v, and there was no reading before the change", after); old.passed {
			v.passed, v.result = gates.Moved(measure, before, after, j.claim.Refactor)
		}
	}
	j.verified = append(j.verified, v.command+": "+v.result)
	return v, j.recordGate("measure", j.number, v)
}

func (j *hearing) measure(name string, leftOut []string) (v verdict, reading float64, err error) {
	verdicts, err := j.runGate(fmt.Sprint(name, "-", j.number), leftOut, append(j.building(), gateCommand{"measure", j.settings.Gates.Measure.Command}))
	if err != nil {
		return v, 0, err
	}
	if v = last(verdicts); v.passed {
		if reading, err = gates.Reading(v.output); err != nil {
			v.passed, v.result = false, err.Error()
		}
	}
	return v, reading, nil
}
