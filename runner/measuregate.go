package runner

import (
	"fmt"
	"path"
	"slices"

	"sbx/checkpoint"
	"sbx/checkpoint/rules"
	"sbx/internal/render"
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
	var old verdict
	if v.passed {
		var before float64
		if old, before, err = j.measure("measure-before", gates.Paths(j.edits, gates.Any)); err != nil {
			return v, err
		}
		if v.result = fmt.Sprintf("%v, and there was no reading before the change", after); old.passed {
			v.passed, v.result = gates.Moved(measure, before, after, j.claim.Refactor)
		}
	}
	j.verified = append(j.verified, v.command+": "+v.result)
	if err := j.recordGate("measure", j.number, v); err != nil || !v.passed {
		return v, err
	}
	if old.cutShort() {
		if v, err = j.reviewReading(after, old); err != nil || !v.passed {
			return v, err
		}
	}
	return j.sameMeasureGate(measure.Command, old.passed)
}

// reviewReading has a reviewer judge a reading whose counterpart was cut short.
func (j *hearing) reviewReading(after float64, old verdict) (verdict, error) {
	measure := j.settings.Gates.Measure
	v, by, err := j.submit(review{
		of: "measure", matters: j.tests().Has, from: showsNothing(old),
		question: fmt.Sprintf("With the work, `%s` reads %v, where %s is better. There is nothing to compare that with, since %s. "+
			"Accept only if the work improves the measure, as you have seen for yourself.\n\n# The task\n%s",
			measure.Command, after, measure.Direction, showsNothing(old), j.assignment.text),
	})
	j.remarks = append(j.remarks, fmt.Sprintf("%s, and %s accepted the new reading", showsNothing(old), by))
	return v, err
}

// sameMeasureGate has a reviewer judge readings that were taken by different scripts.
func (j *hearing) sameMeasureGate(command string, compared bool) (verdict, error) {
	tests, err := j.workspace.PassedFiles()
	tests = slices.DeleteFunc(tests, func(file string) bool { return !j.tests().Has(file) })
	isTested := func(file string) bool {
		return slices.ContainsFunc(tests, func(test string) bool { return gates.Names(j.passedFile(test), file) })
	}
	either := func(file string) []byte { // a new file can take the place of a library
		if text := j.passedFile(file); text != nil || !compared {
			return text
		}
		return j.savedFile(file)
	}
	instrument := rules.NewPatterns(gates.Instrument(either, command, isTested)...)
	changed := gates.Paths(j.edits, func(e checkpoint.Edit) bool {
		if e.Added {
			return compared && instrument.Covers(e.Path, false)
		}
		return instrument.Covers(e.Path, false) || gates.IsBenchmark(command, e.Path, j.passedFile(e.Path)) ||
			path.Base(e.Path) == "package.json" && instrument.Covers(".npmrc", false) && gates.Weakens(e.Path, j.passedFile, j.savedFile)
	})
	if len(changed) == 0 || err != nil {
		return held, err
	}
	v, by, err := j.submit(review{
		of: "measure", matters: func(file string) bool { return slices.Contains(changed, file) }, from: "the work changes what takes the measure, " + render.Some(changed),
		question: fmt.Sprintf("The work changes %s, on which `%s` relies to take the measure. Accept only if that still measures the same thing in the same way: a change to the thing itself is welcome.\n\n# The task\n%s",
			render.Some(changed), command, j.assignment.text),
	})
	j.remarks = append(j.remarks, fmt.Sprintf("what takes the measure was changed, which %s accepted: %s", by, render.Some(changed)))
	return v, err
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
