package briefing

import (
	"slices"
	"testing"
)

func TestALineThatNoLongerPassesLeavesTheDraftWhole(t *testing.T) {
	typed := []string{"no question", "Which currency? euros"}
	i := Interview{
		Say: func(string) {}, Ask: func(string) (string, error) { return "", nil }, Check: func(Answers) error { return nil },
		Draft: Draft{questionsKey: slices.Clone(typed)},
	}
	_, err := i.Hold([]Question{{Topic: Questions, Key: questionsKey, Many: true, read: readQuestion}})
	if got := i.Draft[questionsKey]; err != nil || !slices.Equal(got, typed) {
		t.Errorf("the draft has %q, and the error is %v", got, err)
	}
}

func TestNoneIsNotTakenToKeepTheLinesFromLastTime(t *testing.T) {
	typed := []string{"none", "-", ""}
	i := Interview{
		Say: func(string) {}, Check: func(Answers) error { return nil }, Keep: func(Draft) error { return nil }, Draft: Draft{questionsKey: {"Which currency? euros"}},
		Ask: func(string) (line string, _ error) { line, typed = typed[0], typed[1:]; return line, nil },
	}
	if _, err := i.Hold([]Question{{Topic: Questions, Key: questionsKey, Many: true, read: readQuestion}}); err != nil || len(i.Draft[questionsKey]) > 0 {
		t.Errorf("the draft has %q, and the error is %v", i.Draft[questionsKey], err)
	}
}
