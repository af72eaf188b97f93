package runner

import (
	"fmt"
	"slices"

	"sbx/internal/render"
	"sbx/runner/gates"
)

func (j *hearing) tests() gates.Tests { return gates.NewTests(j.settings.Gates.Tests) }

func (j *hearing) runsTests() bool { return j.settings.Check != "" || len(j.assignment.validate) > 0 }

// newTestsGate requires the tests to fail once the rest of the change is taken out.
// A project that sets `tests` asks that of every change, not only of one that brings tests.
func (j *hearing) newTestsGate() (verdict, error) {
	split := j.tests().Split(j.edits)
	if !j.runsTests() || j.claim.Refactor || len(split.Code) == 0 || !split.Written && len(j.settings.Gates.Tests) == 0 {
		return held, nil
	}
	j.say("running the tests without the change")
	verdicts, err := j.runGate(fmt.Sprint("new-tests-", j.number), split.Code, j.suite())
	if err != nil {
		return verdict{}, err
	}
	v := last(verdicts)
	v.passed, v.result = !v.passed, v.result+" without the change"
	v.problem = "the tests also pass without the change, so they do not show that it works: add one that fails without it, " +
		"or, if behaviour is meant to stay the same, put the line `Refactor: yes` in the summary"
	j.verified = append(j.verified, "the tests fail without the change")
	return v, j.recordGate("new-tests", j.number, v)
}

// oldTestsGate runs the tests as they were. A pass that needs them changed, or needs
// a new file that switches them off, counts only once a reviewer accepts that.
func (j *hearing) oldTestsGate() (verdict, error) {
	tests := j.tests().With(j.launchers()...)
	split := tests.Split(j.edits)
	if !j.runsTests() || len(split.Tests) == 0 {
		return held, nil
	}
	if len(split.Altered) == 0 {
		if before, err := j.workspace.PassedFiles(); err != nil || !slices.ContainsFunc(before, tests.Has) {
			return held, err
		}
	}
	j.say("running the tests as they were")
	verdicts, err := j.runGate(fmt.Sprint("old-tests-", j.number), split.Tests, j.suite())
	if err != nil {
		return verdict{}, err
	}
	v := last(verdicts)
	v.result += " with the tests as they were"
	if err := j.recordGate("old-tests", j.number, v); err != nil {
		return v, err
	}
	if v.passed {
		if len(split.Altered) > 0 {
			j.remarks = append(j.remarks, "these tests were changed, and the work also passes them as they were: "+render.Some(split.Altered))
		}
		return v, nil
	}
	changed := render.Some(split.Tests)
	v, by, err := j.submit(review{
		of: "tests", matters: tests.Has, from: "the pass needs the changes to " + changed,
		question: fmt.Sprintf("The work passes only because tests were changed, skipped, deleted or added: %s. With the tests as they were, `%s` ended so:\n%s\n\n"+
			"Accept only if the task itself calls for that change to the tests, and they still guard all that they should.\n\n# The task\n%s",
			changed, v.command, render.Cut(v.output, 1000), j.assignment.text),
	})
	j.remarks = append(j.remarks, fmt.Sprintf("the pass needs changes to tests, which %s accepted: %s", by, changed))
	return v, err
}

// launchers returns patterns for the files through which the check finds its tests.
func (j *hearing) launchers() []string {
	patterns := gates.Launchers(append([]string{j.settings.Check}, j.assignment.validate...)...)
	const manifest = "package.json" // most changes to it only add a dependency
	before, _ := j.workspace.PersonsFile(manifest, MaxText)
	after, _ := j.workspace.SavedFile(manifest, MaxText) // one that cannot be read has lost its scripts
	if gates.ScriptsChanged(before, after) {
		patterns = append(patterns, "/"+manifest)
	}
	return patterns
}
