package loop

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"sbx/runner/step"
)

func inWindow(tokens int) step.Context {
	return step.Context{Model: step.Model{ContextTokens: tokens, ReplyTokens: 512}, Number: 1, Task: "THE-TASK"}
}

func mustBuild(t *testing.T, c step.Context) prompt {
	t.Helper()
	p, err := buildPrompt(c)
	must(t, err)
	return p
}

func TestAPromptStaysUnderHalfTheWindow(t *testing.T) {
	text := rapid.Custom(func(t *rapid.T) string {
		return strings.Repeat(rapid.SampledFrom([]string{"a", "word ", "7", "漢", "😀", "{};\n", "\xff"}).Draw(t, "unit"), rapid.IntRange(0, 9000).Draw(t, "count"))
	})
	rapid.Check(t, func(t *rapid.T) {
		c := inWindow(rapid.IntRange(4096, 40000).Draw(t, "window"))
		c.Model.ReplyTokens = rapid.IntRange(1, c.Model.ContextTokens*2/3).Draw(t, "reply")
		c.State, c.Skill, c.ShortSkill = text.Draw(t, "state"), text.Draw(t, "skill"), "short"
		c.Overrides = []step.Override{{ID: "C1", Text: "THE-OVERRIDE"}}
		for i, output := range rapid.SliceOfN(text, 1, 12).Draw(t, "outputs") {
			c.Recent = append(c.Recent, step.Past{Number: i + 1, Action: step.Action{Tool: step.Run, Cmd: output}, Output: output + "THE-END"})
		}
		p, err := buildPrompt(c)
		limit := min(c.Model.ContextTokens/2, c.Model.ContextTokens-c.Model.ReplyTokens)
		if err != nil || p.tokens() >= limit || utf8.RuneCountInString(p.system+p.text()) > 3*limit {
			t.Fatalf("%d tokens of %d, %v", p.tokens(), limit, err)
		}
		for _, want := range []string{"THE-TASK", "THE-OVERRIDE", "THE-END", fmt.Sprintf("## Step %d", len(c.Recent))} {
			if !strings.Contains(p.text(), want) {
				t.Fatalf("no %s in\n%s", want, p.text())
			}
		}
	})
}

func TestTheSkillIsWholeOrShortAndTheTaskIsNeverCut(t *testing.T) {
	long := strings.Repeat("FULL skill ", 3000)
	for window, want := range map[int]string{4096: "SHORT", 100_000: long} {
		c := inWindow(window)
		c.Skill, c.ShortSkill = long, "SHORT"
		if got := mustBuild(t, c).text(); !strings.Contains(got, want) || strings.Contains(got, "FULL") == strings.Contains(got, "SHORT") {
			t.Errorf("a window of %d has the wrong form", window)
		}
	}
	for _, c := range []step.Context{{Task: long}, {Skill: long}, {Task: strings.Repeat("漢", 2000)}, {Overrides: []step.Override{{Text: long}}}} {
		c.Model = inWindow(4096).Model
		err, failure := Fits(c), Propose(t.Context(), c, nil).Failure
		if err == nil || failure == nil || failure.Message != err.Error() {
			t.Errorf("got %v and %+v", err, failure)
		}
	}
}

func TestWhatReadShowsIsWholeInTheNextPrompt(t *testing.T) {
	for _, line := range []string{"plain words here\n", "0123456789\n", "漢字漢字\n", "x"} {
		b, c := newBench(t), inWindow(4096)
		b.put("big", strings.Repeat(line, 50_000))
		b.Room = mustBuild(t, c).room
		action := step.Action{Tool: step.Read, Path: "big", Lines: 5000}
		outcome, output := b.act(action)
		past := step.Past{Number: 1, Action: action, Result: outcome.Result, Output: output, File: ".agent/some-run/out/step-1.txt"}
		c.Recent = []step.Past{past, past, past}
		if got := mustBuild(t, c).text(); len(output) < 300 || !strings.Contains(got, output) || !strings.Contains(got, past.File) {
			t.Errorf("%q is not whole in\n%s", output, got)
		}
	}
}

func TestOldActionsAreDroppedSeveralAtATime(t *testing.T) {
	c, moves, oldest := inWindow(32768), 0, ""
	for c.Number = 1; c.Number <= 100; c.Number++ {
		c.Recent = append(c.Recent, step.Past{Number: c.Number, Action: step.Action{Tool: step.Run, Cmd: "make"}, Output: strings.Repeat("out ", 200)})
		_, recent, _ := strings.Cut(mustBuild(t, c).text(), "## Step ")
		if first, _, _ := strings.Cut(recent, ":"); first != oldest {
			oldest, moves = first, moves+1
		}
	}
	if moves < 2 || moves > 25 {
		t.Errorf("the oldest action changed %d times in 100 steps", moves)
	}
}
