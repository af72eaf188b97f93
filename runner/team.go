package runner

import (
	"fmt"

	"sbx/internal/render"
	"sbx/runner/gates"
)

// A further context costs calls, so a researcher or a tester is called in only where a model has qualified as one.
func (t *task) hasQualified(r gates.Role) bool {
	model, err := t.modelFor(r)
	return err == nil && !t.byHand && t.scores.HasPassed(model.Model, r)
}

// research has a researcher look for the cause of a dead end, while the failed work is still there.
func (t *task) research(end *deadEnd) (advice []string, err error) {
	if !t.hasQualified(gates.Researcher) {
		return nil, nil
	}
	t.say("a researcher looks for another route")
	t.workMu.Lock()
	defer t.workMu.Unlock()
	words, err := t.consult(gates.Researcher, fmt.Sprintf("The work in this copy has failed, and is about to be taken back: %s\n"+
		"Find the cause, and end with a short summary of a different route.\n\n# The task\n%s", render.Cut(end.reason, 2000), render.Cut(t.assignment.text, 4000)), nil)
	if err != nil {
		return nil, err
	}
	t.note("the researcher says: %s", render.Line(words, 1500))
	return []string{"A researcher looked at the failed work, and says:\n" + render.Cut(words, 4000)}, nil
}

// testersWords has a tester try to break a milestone, and returns the findings for its reviewer. The caller holds workMu.
func (t *task) testersWords(r review) (string, error) {
	if !r.milestone || !t.hasQualified(gates.Tester) {
		return "", nil
	}
	t.say("a tester tries %s", r.of)
	words, err := t.consult(gates.Tester, "The work in this copy, which is thrown away, is said to meet the milestone below. Try to show that it does not. "+
		"End with a summary of what you tried, and of each failure with the command that shows it.\n\n"+render.Cut(t.assignment.criteria, 4000), nil)
	if err != nil {
		return "", err
	}
	t.note("the tester says: %s", render.Line(words, 1500))
	return "\n# A tester's findings, for you to confirm\n" + render.Cut(words, 2000), nil
}
