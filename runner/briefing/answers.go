package briefing

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"sbx/internal/config"
)

// Answers have the keys of sbx.toml, the keys of wordings, and a table of foreseen questions.
type Answers config.Table

const questionsKey = "questions"

// A wording is an answer that is words for the model, and no setting.
type wording struct{ key, label string }

func wordings() []wording {
	return []wording{
		{"goal", "Goal"}, {"success", "Success"}, {"why", "Why"}, {"kept", "Decisions kept"},
		{"delegated", "Delegated"}, {"access", "Hardware and access"}, {"unforeseen", "Other questions"},
	}
}

// ParseAnswers reads a file of answers.
func ParseAnswers(sources config.Sources, path, text string) (Answers, error) {
	var words []string
	for _, w := range wordings() {
		words = append(words, w.key)
	}
	return config.ParseAnswers(sources, path, text, words, questionsKey)
}

// Settings returns the answers that belong in sbx.toml.
func (a Answers) Settings() config.Table {
	settings := maps.Clone(a)
	delete(settings, questionsKey)
	for _, w := range wordings() {
		delete(settings, w.key)
	}
	return settings
}

// With returns a copy of a with more in it.
func (a Answers) With(more Answers) Answers { return config.Merged(a, more) }

// at returns the value under a dotted key, or nil.
func (a Answers) at(key string) (value any) {
	value = config.Table(a)
	for name := range strings.SplitSeq(key, ".") {
		table, _ := value.(config.Table)
		value = table[name]
	}
	return value
}

// answer returns the Answers that hold one value under a dotted key.
func answer(key string, value any) Answers {
	if name, rest, nested := strings.Cut(key, "."); nested {
		return Answers{name: config.Table(answer(rest, value))}
	}
	return Answers{key: value}
}

// Take puts the answers in the page. What sbx enforces stands in sbx.toml alone, and the page says where.
func (p *Page) Take(a Answers) error {
	for _, w := range wordings() {
		words, _ := a[w.key].(string)
		p.Set(w.label, words)
	}
	if p.About(Goal) == "" {
		return errors.New(`the goal is missing, and has no default: add a line such as goal = "a till for the café"`)
	}
	for _, pointer := range []struct{ label, words string }{
		{"Keys", "Those under `[[secret]]` in sbx.toml. Each variable holds a placeholder, which works at that secret's hosts."},
		{"Standing limits", "Publish, send, pay, move or restore only what a `[[publish]]` table in sbx.toml allows. sbx refuses the rest, so take another route."},
		{"Budget", "The caps under `[budget]` in sbx.toml. Near one, I am told and the pace slows. At it, the run moves to the next model or pauses."},
		{"Confidentiality", "`[confidential]` in sbx.toml says how far each path may travel, and `mode` and `[[model]]` whether the model may be remote."},
		{"Reporting", "Keep STATE.md current. sbx sends me notices, as `[notify]` in sbx.toml says."},
	} {
		if p.About(topicOf(pointer.label)) == "" || pointer.label == "Keys" && a["secret"] != nil && p.Answer(pointer.label) == "" {
			p.Set(pointer.label, pointer.words)
		}
	}
	questions, _ := a[questionsKey].(config.Table)
	for _, question := range slices.Sorted(maps.Keys(questions)) {
		words, _ := questions[question].(string)
		p.Set(strings.TrimRight(strings.ReplaceAll(question, "**", ""), "?: ")+"?", words)
	}
	return nil
}
