package loop

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"sbx/internal/render"
	"sbx/runner/step"
)

const rules = `You work alone on a project, in a sandbox, one action a step. Nobody will answer, so never ask or wait: decide, record it with choose, and go on.
You remember only what this prompt shows. Keep STATE.md current and under a page: what is known, what is done, what is next.
Look things up before you rely on them: search, then read the lines that matter. Test your changes before you say done.
`

const format = `Reply with exactly one JSON object, as plain text:
{"tool":"search","pattern":"regex","path":"."}
{"tool":"read","path":"file","start":1,"lines":80}
{"tool":"edit","path":"file","old":"exact text, found once","new":"text"}
{"tool":"write","path":"file","content":"the whole file"}
{"tool":"run","cmd":"shell command"}
{"tool":"state","content":"all of STATE.md"}
{"tool":"choose","question":"","choice":"","reason":"","reversible":true,"undo":"how"}
{"tool":"done","summary":"what changed"}`

const (
	frameWeight   = 64 * token  // the chat template, headings and step number
	leastWorkroom = 300 * token // for STATE.md and the last actions
	headingWeight = 100 * token // what stands around one action's output
	shownAtLength = 2           // of the newest actions
)

type prompt struct {
	system string
	user   []string // first what stays the same all through a task, and last each recent step and the request
	room   int      // bytes of the next action's output that the next prompt can show
}

func (p prompt) tokens() int { return tokensIn(weight(p.system) + weight(p.text())) }

func (p prompt) text() string { return strings.Join(p.user, "") }

// buildPrompt orders the parts from the most stable to the least, since providers cache by prefix.
func buildPrompt(c step.Context) (prompt, error) {
	window := c.Model.ContextTokens
	budget := min(window/2, window-c.Model.ReplyTokens) * token
	task, check, overrides := section("Task", c.Task), gateSections(c), overrideSections(c.Overrides)
	free := budget - frameWeight - weight(rules+format+task+check+overrides)

	skill := section("Skill", c.Skill)
	if short := section("Skill", c.ShortSkill); skill == "" ||
		short != "" && weight(short) < weight(skill) && free-weight(skill) < max(budget/4, leastWorkroom) {
		skill = short
	}
	if free -= weight(skill); free < leastWorkroom {
		need := tokensIn(budget - free + leastWorkroom)
		return prompt{}, fmt.Errorf("the prompt needs about %d tokens (task %d, skill %d, overrides %d), "+
			"but a window of %d with %d kept for the reply allows %d: shorten these, give a short form of the skill, or use a model with a context of %d or more",
			need, tokensIn(weight(task+check)), tokensIn(weight(skill)), tokensIn(weight(overrides)),
			window, c.Model.ReplyTokens, max(budget/token, 0), max(2*need, need+c.Model.ReplyTokens))
	}

	briefing := section(briefingTitle, c.Briefing)
	if weight(briefing) > free/2 {
		briefing = fit(section("BRIEFING.md (too long to show whole: read what you need)", c.Briefing), free/2)
	}
	free -= weight(briefing)
	state := section("STATE.md", cmp.Or(strings.TrimSpace(c.State), "(empty)"))
	if weight(state) > free/2 {
		state = fit(section("STATE.md (too long to show whole: rewrite it shorter)", c.State), free/2)
	}
	free -= weight(state)
	newest := free * 3 / 5
	recent, ask := listRecent(c.Recent, newest, free-newest), fmt.Sprintf("This is step %d. Reply with one action.", c.Number)
	if len(recent) > 0 {
		recent[0], ask = "# Last actions\n"+recent[0], "\n"+ask
	}
	return prompt{
		system: rules + format,
		user:   slices.Concat([]string{task + check + briefing + skill, state + overrides}, recent, []string{ask}),
		room:   min(max(newest-headingWeight, newest/3)/typicalMix, step.MaxExcerpt),
	}, nil
}

func section(title, body string) string {
	if strings.TrimSpace(body) == "" {
		return ""
	}
	return "# " + title + "\n" + strings.TrimSuffix(body, "\n") + "\n\n"
}

const briefingTitle = "BRIEFING.md: the person's standing answers and limits"

func gateSections(c step.Context) string {
	return section("Check: done counts only if this command passes", c.Check) + section("Role and gates", c.Guide)
}

func overrideSections(overrides []step.Override) string {
	var pending, applied strings.Builder
	for _, o := range overrides {
		if question := render.Line(o.Question, 300); o.Applied {
			fmt.Fprintf(&applied, "%s: %s\nOverride: %s\n", o.ID, question, o.Text)
		} else {
			fmt.Fprintf(&pending, "%s: %s\nYou chose: %s\nOverride: %s\n", o.ID, question, render.Line(o.Choice, 300), o.Text)
		}
	}
	return section("Earlier overrides: applied, and still in force", applied.String()) +
		section("Overrides: the person's corrections. Apply them now, and undo what depended on the old choice", pending.String())
}

const otherAgentsRules = "Nobody will answer, so never ask or wait. Where nothing settles a question, decide, record that with " +
	"`sbx choose QUESTION CHOICE --reason WHY --undo HOW`, and go on. Keep a page on where the work stands with `sbx state TEXT`. " +
	"Your last message is your summary."

// Brief is the prompt for another agent, which has tools and a memory of its own.
func Brief(c step.Context) string {
	var notices strings.Builder
	for _, past := range c.Recent {
		if past.Action.Tool == "" || past.Action.Tool == step.Done {
			notices.WriteString(strings.TrimSpace(past.Result+"\n"+render.Cut(past.Output, 4000)) + "\n\n")
		}
	}
	return section("Task", c.Task) + gateSections(c) + section("Rules", otherAgentsRules) +
		section(briefingTitle, render.Cut(c.Briefing, 16<<10)) + section("Skill", cmp.Or(c.Skill, c.ShortSkill)) +
		section("STATE.md", render.Cut(c.State, 16<<10)) + overrideSections(c.Overrides) + section("From the supervisor, oldest first", notices.String())
}

// listRecent gives the newest action, and the one before if there is room, the
// first share. Older ones are cut the same way at every step, so that they stay cached.
func listRecent(recent []step.Past, newest, older int) []string {
	each := older / 3
	shown := make([]string, len(recent))
	end := len(recent)
	for ; end > max(len(recent)-shownAtLength, 0) && newest >= each; end-- {
		shown[end-1] = describe(recent[end-1], newest)
		newest -= weight(shown[end-1])
	}
	first := end
	for ; first > 0; first-- {
		shown[first-1] = describe(recent[first-1], each)
		if older -= weight(shown[first-1]); older < 0 {
			break
		}
	}
	// Dropping one action a step would change the prefix every time. Starting at a
	// round step number drops several at once, and then none for as many steps.
	if count := end - first; count >= 4 && recent[first].Number > 1 {
		stride := 1 << (bits.Len(uint(count)) - 2)
		for i := first; i < first+stride; i++ {
			if recent[i].Number%stride == 0 {
				return shown[i:]
			}
		}
	}
	return shown[first:]
}

func describe(past step.Past, limit int) string {
	heading := "## Notice"
	if action := past.Action; action.Tool != "" {
		action.Content = render.Cut(action.Content, 400)
		heading = fmt.Sprintf("## Step %d: %s", past.Number, fit(encode(action), limit/3))
	}
	text := strings.TrimSuffix(heading+"\n"+past.Result, "\n") + "\n"
	text = strings.TrimSuffix(text+past.Output, "\n") + "\n"
	if past.File != "" && past.Output != "" {
		text += "(full output: " + past.File + ")\n"
	}
	return fit(text, limit)
}

// encode writes JSON that leaves <, > and & as they are, as a model would.
func encode(plainData any) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(plainData) // plain data always encodes
	return strings.TrimSuffix(out.String(), "\n")
}
