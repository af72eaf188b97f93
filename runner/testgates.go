package runner

import (
	"fmt"
	"maps"
	"slices"

	"sbx/internal/render"
	"sbx/runner/gates"
)

func (j *hearing) tests() gates.Tests { return gates.NewTests(j.settings.Gates.Tests) }

func (j *hearing) runsTests() bool { return j.settings.Check != "" || len(j.assignment.validate) > 0 }

func (j *hearing) suiteTexts() []string {
	return append([]string{j.settings.Check}, j.assignment.validate...)
}

// runSuite returns the verdict on which the suite ends, with the tally of its check.
func (j *hearing) runSuite(name string, on staging) (verdict, error) {
	verdicts, err := j.runGateWith(fmt.Sprint(name, "-", j.number), on, j.suite())
	if err != nil {
		return verdict{}, err
	}
	v := last(verdicts)
	v.tally.Ran = checksTally(verdicts).Ran
	return v, nil
}

// checksTally returns what the check among verdicts says of its tests.
func checksTally(verdicts []verdict) gates.Tally {
	if i := slices.IndexFunc(verdicts, func(v verdict) bool { return v.what == "check" }); i >= 0 {
		return verdicts[i].tally
	}
	return gates.Tally{}
}

// oldTestsGate runs the tests as they were. A pass that needs them changed, or needs
// a new file that switches them off, counts only once a reviewer accepts that.
func (j *hearing) oldTestsGate() (verdict, error) {
	if !j.runsTests() {
		return held, nil
	}
	tests := j.tests().With(j.launchers()...)
	split, spliced := tests.Split(j.edits), map[string]string{}
	for _, e := range j.inlineTestEdits(split.Code) {
		if e.before.HasTests() {
			spliced[e.path] = e.after.WithTestsOf(e.before)
		}
	}
	leftOut, inline := split.Tests, slices.Sorted(maps.Keys(spliced))
	if split.Tests, split.Altered = slices.Concat(leftOut, inline), slices.Concat(split.Altered, inline); len(split.Tests) == 0 {
		return j.asManyGate(j.ran)
	}
	if len(split.Altered) == 0 {
		mayTest := func(path string) bool { return tests.Has(path) || gates.HasEmbedded(path, j.passedFile) }
		if before, err := j.workspace.PassedFiles(); err != nil {
			return held, err
		} else if !slices.ContainsFunc(before, tests.Has) && !slices.ContainsFunc(before, mayTest) {
			return j.asManyGate(j.ran)
		}
	}
	j.say("running the tests as they were")
	v, err := j.runSuite("old-tests", staging{leftOut: leftOut, texts: spliced})
	if err != nil {
		return v, err
	}
	v.result += " with the tests as they were"
	if err := j.recordGate("old-tests", j.number, v); err != nil {
		return v, err
	}
	if v.passed {
		if len(split.Altered) > 0 {
			j.remarks = append(j.remarks, "these tests were changed, and the work also passes them as they were: "+render.Some(split.Altered))
		}
		return j.asManyGate(v.tally.Ran)
	}
	changed := render.Some(split.Tests)
	v, by, err := j.submit(review{
		of: "tests", matters: func(path string) bool { return slices.Contains(split.Tests, path) }, from: "the pass needs the changes to " + changed,
		question: fmt.Sprintf("The work passes only because tests were changed, skipped, deleted or added: %s. With the tests as they were, `%s` ended so:\n%s\n\n"+
			"Accept only if the task itself calls for that change to the tests, and they still guard all that they should.\n\n# The task\n%s",
			changed, v.command, render.Cut(v.output, 1000), j.assignment.text),
	})
	j.remarks = append(j.remarks, fmt.Sprintf("the pass needs changes to tests, which %s accepted: %s", by, changed))
	return v, err
}

// asManyGate notices tests that are switched off by any means at all, where the check says how many it ran.
func (j *hearing) asManyGate(ran int) (verdict, error) {
	uncounted := j.recount && len(j.edits) > 0
	if ran >= j.ranBefore && !uncounted || j.settings.Check == "" {
		return held, nil
	}
	j.say("counting the tests without the change")
	// The person may have taken tests away since they were counted.
	before, err := j.runSuite("counted", staging{leftOut: gates.Paths(j.edits, gates.Any)})
	if before.cutShort() {
		before.tally.Ran = max(before.tally.Ran, j.ranBefore)
	}
	if err != nil || ran >= before.tally.Ran {
		return held, err
	}
	fewer := fmt.Sprintf("the check runs fewer tests than before the change (%d, down from %d)", ran, before.tally.Ran)
	if ran == 0 {
		fewer += ", or prints no totals when it passes"
	}
	v, by, err := j.submit(review{
		of: "tests", matters: j.tests().Has, from: fewer,
		question: fmt.Sprintf("By the output of `%s`, %s. Find out which, and why. Accept only if the task itself calls for that, or no test is really lost.\n\n# The task\n%s",
			j.settings.Check, fewer, j.assignment.text),
	})
	j.remarks = append(j.remarks, fmt.Sprintf("%s, which %s accepted", fewer, by))
	return v, err
}

// maxSource bounds a file that is read to find tests in it.
const maxSource = 16 << 20

// One that cannot be read counts as missing, which differs from any version that has tests or their settings.
func (j *hearing) passedFile(path string) []byte {
	data, _ := j.workspace.PassedFile(path, maxSource)
	return data
}

func (j *hearing) savedFile(path string) []byte {
	data, _ := j.workspace.SavedFile(path, maxSource)
	return data
}

// An inlineEdit changes the tests inside a source file.
type inlineEdit struct {
	path          string
	before, after gates.Rust
}

// inlineTestEdits leaves out new files, whose tests cannot be run without them.
func (j *hearing) inlineTestEdits(code []string) (edits []inlineEdit) {
	for _, path := range code {
		e := inlineEdit{path, gates.ReadRust(j.passedFile, path), gates.ReadRust(j.savedFile, path)}
		if !e.before.SameTests(e.after) && j.passedFile(path) != nil {
			edits = append(edits, e)
		}
	}
	return edits
}

// launchers returns patterns for the files through which the check finds its tests, and for those whose change weakens tests inside them.
func (j *hearing) launchers() []string {
	patterns := j.tests().Launchers(j.passedFile, j.suiteTexts()...)
	for _, path := range j.tests().Split(j.edits).Code {
		if gates.KeepsOwnChecks(path, j.passedFile, j.savedFile) {
			patterns = slices.DeleteFunc(patterns, func(p string) bool { return p == "/"+path })
		}
		if gates.Weakens(path, j.passedFile, j.savedFile) {
			patterns = append(patterns, gates.Only(path))
		}
	}
	return patterns
}
