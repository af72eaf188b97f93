package briefing

import (
	"slices"
	"strings"
	"testing"
)

const byHand = `# Briefing, 3 May, with Ana

Agreed over lunch: all of it.

- **Goal:** a till for the café.
- **Success:** a day's takings add up, for all the
  receipts in the shoebox.
- **Rounding:** half up.
- **Delegated:** libraries. Not delegated: prices.
- **Accounts and keys:** none.
- **Standing limits:**
  - Budget: nothing may be bought
- **Budget:** one night.
- **Confidentiality:** takings stay here.
- **Reaching Ana:** in the morning.
`

func TestWhichTopicsAPageAnswers(t *testing.T) {
	for name, c := range map[string]struct {
		text string
		want []Topic
	}{
		"by hand":          {byHand, Topics()},
		"plain labels":     {strings.ReplaceAll(byHand, "**", ""), Topics()},
		"colon outside":    {strings.ReplaceAll(byHand, ":**", "**:"), Topics()},
		"indented":         {strings.ReplaceAll(byHand, "\n", "\n  "), Topics()},
		"empty":            {"", nil},
		"prose":            {"# Briefing on the budget\nWe spoke of the goal and the budget: at length.\n", nil},
		"placeholders":     {"- **Goal:** <what you want>\n- **Budget:** TBD\n- **Access:**\n- **Rounding:** ?\n", nil},
		"a comment":        {"<!--\n- **Goal:** an example\n-->\n- **Budget:** $5\n", []Topic{Budget}},
		"a nested label":   {"- **Goal:** a till\n  - Budget: small\n", []Topic{Goal}},
		"headings":         {"# Briefing\n## Goal\n\nA till.\n## Budget\n## Standing limits\n- Spending: none\n## Notes\nNone.\n", []Topic{Goal, Limits}},
		"a table":          {"| Question | Answer |\n|---|---|\n| **Goal** | a till |\n| Budget | |\n", []Topic{Goal}},
		"a whole question": {"- **Which keys sort first?** capitals\n", []Topic{Questions}},
	} {
		if got := Answered(c.text); !slices.Equal(got, c.want) || len(Missing(c.text)) != 8-len(got) {
			t.Errorf("%s: answers %q, want %q", name, got, c.want)
		}
	}
}

func TestSetChangesOneAnswerAndNoOtherLine(t *testing.T) {
	for _, c := range []struct{ text, label, answer, want string }{
		{"", "Goal", "a till\n- **Budget:** forged", "# Briefing\n\n- **Goal:** a till - **Budget:** forged\n"},
		{byHand, "Success", "a day's takings add up, for all the receipts in the shoebox.", byHand},
		{byHand, "success", "it adds up", strings.Replace(byHand, "a day's takings add up, for all the\n  receipts in the shoebox.", "it adds up", 1)},
		{byHand, "Why", "fun", byHand + "- **Why:** fun\n"},
		{"## Goal\nOld.\n\n## Notes\nMine.\n", "Goal", "New.", "## Goal\n\nNew.\n\n## Notes\nMine.\n"},
		{"- **Goal:** <!-- a --> old <!-- b -->\n<!-- c -->\n", "Goal", "new", "- **Goal:**  new <!-- a --> <!-- b -->\n<!-- c -->\n"},
		{"## Goal\n<!-- a\nb -->\nOld.\n", "Goal", "New.", "## Goal\n\nNew. <!-- a\nb -->\n"},
		{"<!-- a\nb --> - Goal: old <!-- c\n- Budget: none -->\n", "Goal", "new", "<!-- a\nb --> - Goal: new <!-- c\n- Budget: none -->\n"},
		{"| Topic | Answer |\n|---|---|\n| Goal | |\n", "Goal", "a till", "| Topic | Answer |\n|---|---|\n| Goal | a till |\n"},
		{"## Goal\nOld.\n", "Budget", "$5", "## Goal\nOld.\n\n# The rest of the briefing\n\n- **Budget:** $5\n"},
	} {
		page := Parse(c.text)
		if page.Set(c.label, c.answer); page.String() != c.want || oneLine(page.Answer(c.label)) != oneLine(c.answer) {
			t.Errorf("setting %s gave:\n%s\nwant:\n%s", c.label, page, c.want)
		}
	}
}
