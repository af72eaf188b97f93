package runner

import (
	"fmt"
	"maps"
	"slices"

	"sbx/checkpoint"
	"sbx/internal/render"
	"sbx/runner/gates"
)

// newTests are those that a change writes, and the means to run them without the rest of it.
type newTests struct {
	files []string // that have them
	names []string // of those among them that are plainly new
	alone staging
}

// newTestsGate requires the tests to fail once the rest of the change is taken out.
// A project that sets `tests` asks that of every change, not only of one that brings tests.
func (j *hearing) newTestsGate() (verdict, error) {
	split := j.tests().Split(j.edits)
	if !j.runsTests() || j.claim.Refactor {
		return held, nil
	}
	written, changesCode := newTests{alone: staging{leftOut: split.Code, texts: map[string]string{}}}, len(split.Code)
	for _, e := range j.inlineTestEdits(split.Code) {
		if e.before.SameCode(e.after) {
			changesCode--
		}
		if e.after.HasTests() {
			written.alone.texts[e.path] = e.before.WithTestsOf(e.after)
		}
	}
	written.files = slices.AppendSeq(slices.Clone(split.Written), maps.Keys(written.alone.texts))
	if changesCode == 0 {
		return held, nil
	}
	var embedded []string
	if len(written.files) == 0 {
		embedded = slices.DeleteFunc(slices.Clone(split.Code), func(file string) bool { return !gates.GainsEmbedded(file, j.passedFile, j.savedFile) })
		if len(j.settings.Gates.Tests) == 0 {
			if len(embedded) > 0 {
				j.remarks = append(j.remarks, "these tests are among the code, and were not seen to fail without it: "+render.Some(embedded))
			}
			return held, nil
		}
	}
	j.say("running the tests without the change")
	v, err := j.runSuite("new-tests", written.alone)
	switch {
	case err != nil:
		return v, err
	case v.passed && len(embedded) > 0 && j.hasReviewer():
		return j.reviewNewTests(embedded, "the new tests in "+render.Some(embedded)+" are among the code, so sbx cannot run them without it")
	case v.passed:
	case v.what == "setup" || v.what == "install":
		j.remarks = append(j.remarks, "the "+v.what+" fails without the change, so the tests were not seen to")
	case len(written.files) == 0 && v.cutShort():
		j.remarks = append(j.remarks, showsNothing(v)+", so no test was seen to fail")
		return held, nil
	case len(written.files) == 0:
		j.verified = append(j.verified, "the "+v.what+" fails without the change")
	default:
		written.names = gates.NewNames(written.files, j.passedFile, j.savedFile)
		var known bool
		if v, known, err = j.blame(written, v); err != nil {
			return v, err
		} else if !known {
			return j.askAbout(written, v)
		}
		j.verified = append(j.verified, "the tests fail without the change")
	}
	v.passed, v.result = !v.passed, v.result+" without the change"
	v.problem = "the tests also pass without the change, so they do not show that it works: add one that fails without it, " +
		"or, if behaviour is meant to stay the same, put the line `Refactor: yes` in the summary"
	return v, j.recordGate("new-tests", j.number, v)
}

// blame takes the verdict of a suite that failed without the change, as it may have before there were new tests.
// It returns one that is known to be theirs, if it can get one.
func (j *hearing) blame(written newTests, failed verdict) (_ verdict, known bool, _ error) {
	added := gates.Paths(j.edits, func(e checkpoint.Edit) bool { return e.Added && j.tests().Has(e.Path) })
	old, err := j.workspace.PassedFiles()
	if err != nil {
		return failed, false, err
	}
	old = slices.DeleteFunc(old, func(file string) bool { return !j.tests().Has(file) })
	names := gates.NotIn(written.names, old, j.passedFile)
	isTheirs := func(v verdict) bool {
		return v.tally.Failed(names) || !v.cutShort() && j.tests().RunsOnly(v.command, added)
	}
	if theirs := isTheirs(failed); theirs || failed.cutShort() {
		return failed, theirs, nil
	}
	// A later command, such as a task's own, may well fail before the task.
	suite, unchanged := j.suite(), staging{leftOut: gates.Paths(j.edits, gates.Any)}
	upTo := slices.IndexFunc(suite, func(c gateCommand) bool { return c.text == failed.command })
	if before, err := j.runGateWith(fmt.Sprint("before-", j.number), unchanged, suite[:upTo+1]); err != nil || last(before).passed {
		return failed, true, err
	}

	launchers := j.tests().Launchers(j.passedFile, j.suiteTexts()...)
	old = slices.DeleteFunc(old, func(file string) bool {
		return !gates.IsCase(file) || slices.Contains(written.files, file) || slices.Contains(launchers, "/"+file)
	})
	if len(old) == 0 {
		return failed, false, nil
	}
	j.say("the %s failed before too, so the new tests are run apart from the old", failed.what)
	if with, err := j.runSuite("apart-with", staging{removed: old}); err != nil || !with.passed {
		return failed, false, err
	}
	written.alone.removed, unchanged.removed = old, old
	without, err := j.runSuite("apart-without", written.alone)
	switch {
	case err != nil:
		return failed, false, err
	case without.passed: // unless they are data, which the old ones read
		return without, slices.ContainsFunc(written.files, gates.IsCase), nil
	case isTheirs(without):
		return without, true, nil
	case without.cutShort():
		return without, false, nil
	}
	before, err := j.runSuite("apart-before", unchanged)
	return without, before.passed, err
}

func (j *hearing) hasReviewer() bool { return j.reviewer != nil && !j.Harness }

// askAbout leaves to a reviewer the new tests that the suite cannot show to fail. Nothing is claimed for them where there is
// none, where only old tests were edited, which is for oldTestsGate to judge, or where there was nothing to run them on.
func (j *hearing) askAbout(written newTests, failed verdict) (verdict, error) {
	slices.Sort(written.files)
	files := render.Some(written.files)
	old, err := j.workspace.PassedFiles()
	founds := !slices.ContainsFunc(old, gates.IsCase) && !slices.ContainsFunc(old, j.tests().Has)
	if err != nil || !j.hasReviewer() || len(written.names) == 0 || founds {
		j.remarks = append(j.remarks, fmt.Sprintf("%s, so these tests were not seen to fail by themselves: %s", showsNothing(failed), files))
		return held, err
	}
	return j.reviewNewTests(written.files, fmt.Sprintf("%s, so it does not show that the new tests in %s fail without the change", showsNothing(failed), files))
}

// showsNothing words why a failure without the change is no evidence.
func showsNothing(failed verdict) string {
	if failed.cutShort() {
		return fmt.Sprintf("the %s was cut short without the change (%s)", failed.what, failed.result)
	}
	return "the " + failed.what + " failed before too"
}

func (j *hearing) reviewNewTests(files []string, from string) (verdict, error) {
	v, by, err := j.submit(review{
		of: "new tests", matters: func(path string) bool { return slices.Contains(files, path) }, from: from,
		question: fmt.Sprintf("Judge only the tests that the work writes in %s. They pass with the work, under `%s`. Take the rest of the diff "+
			"out of your copy, and run them by themselves. Accept only if one of them fails then.", render.Some(files), last(j.suite()).text),
	})
	j.verified = append(j.verified, "the new tests accepted by "+by)
	return v, err
}
