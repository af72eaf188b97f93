package runner

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"sbx/internal/render"
	"sbx/runner/gates"
)

func (j *hearing) tests() gates.Tests { return gates.NewTests(j.settings.Gates.Tests) }

func (j *hearing) runsTests() bool { return j.settings.Check != "" || len(j.assignment.validate) > 0 }

// newTestsGate requires the tests to fail once the rest of the change is taken out.
// A project that sets `tests` asks that of every change, not only of one that brings tests.
func (j *hearing) newTestsGate() (verdict, error) {
	split := j.tests().Split(j.edits)
	if !j.runsTests() || j.claim.Refactor {
		return held, nil
	}
	spliced, changesCode := map[string]string{}, len(split.Code)
	for _, e := range j.inlineTestEdits(split.Code) {
		if e.before.SameCode(e.after) {
			changesCode--
		}
		if e.after.HasTests() {
			spliced[e.path], split.Written = e.before.WithTestsOf(e.after), true
		}
	}
	if changesCode == 0 || !split.Written && len(j.settings.Gates.Tests) == 0 {
		return held, nil
	}
	j.say("running the tests without the change")
	verdicts, err := j.runGateWith(fmt.Sprint("new-tests-", j.number), split.Code, spliced, j.suite())
	if err != nil {
		return verdict{}, err
	}
	v := last(verdicts)
	v.passed, v.result = !v.passed, v.result+" without the change"
	v.problem = "the tests also pass without the change, so they do not show that it works: add one that fails without it, " +
		"or, if behaviour is meant to stay the same, put the line `Refactor: yes` in the summary"
	if v.what == "setup" || v.what == "install" {
		j.remarks = append(j.remarks, "the "+v.what+" fails without the change, so the tests were not seen to")
	} else {
		j.verified = append(j.verified, "the tests fail without the change")
	}
	return v, j.recordGate("new-tests", j.number, v)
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
		return held, nil
	}
	if len(split.Altered) == 0 {
		mayTest := func(path string) bool { return tests.Has(path) || readRust(j.passedFile, path).HasTests() }
		if before, err := j.workspace.PassedFiles(); err != nil || !slices.ContainsFunc(before, mayTest) {
			return held, err
		}
	}
	j.say("running the tests as they were")
	verdicts, err := j.runGateWith(fmt.Sprint("old-tests-", j.number), leftOut, spliced, j.suite())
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
		of: "tests", matters: func(path string) bool { return slices.Contains(split.Tests, path) }, from: "the pass needs the changes to " + changed,
		question: fmt.Sprintf("The work passes only because tests were changed, skipped, deleted or added: %s. With the tests as they were, `%s` ended so:\n%s\n\n"+
			"Accept only if the task itself calls for that change to the tests, and they still guard all that they should.\n\n# The task\n%s",
			changed, v.command, render.Cut(v.output, 1000), j.assignment.text),
	})
	j.remarks = append(j.remarks, fmt.Sprintf("the pass needs changes to tests, which %s accepted: %s", by, changed))
	return v, err
}

// maxSource bounds a file that is read to find tests in it.
const maxSource = 16 << 20

// One that cannot be read counts as empty, which differs from any version that has tests or their settings.
func (j *hearing) passedFile(path string) []byte {
	data, _ := j.workspace.PassedFile(path, maxSource)
	return data
}

func (j *hearing) savedFile(path string) []byte {
	data, _ := j.workspace.SavedFile(path, maxSource)
	return data
}

func readRust(read gates.Reader, path string) gates.Rust {
	if !strings.HasSuffix(path, ".rs") {
		return gates.Rust{}
	}
	return gates.ParseRust(string(read(path)))
}

// An inlineEdit changes the tests inside a source file.
type inlineEdit struct {
	path          string
	before, after gates.Rust
}

// inlineTestEdits leaves out new files, whose tests cannot be run without them.
func (j *hearing) inlineTestEdits(code []string) (edits []inlineEdit) {
	for _, path := range code {
		e := inlineEdit{path, readRust(j.passedFile, path), readRust(j.savedFile, path)}
		if !e.before.SameTests(e.after) && j.passedFile(path) != nil {
			edits = append(edits, e)
		}
	}
	return edits
}

// launchers returns patterns for the files through which the check finds its tests.
func (j *hearing) launchers() []string {
	patterns := gates.LaunchersIn(j.passedFile, append([]string{j.settings.Check}, j.assignment.validate...)...)
	for _, e := range j.edits {
		if gates.HoldsSettings(e.Path) && gates.SettingsChanged(e.Path, j.passedFile(e.Path), j.savedFile(e.Path)) {
			patterns = append(patterns, "/"+e.Path)
		}
	}
	return patterns
}
