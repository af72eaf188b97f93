package briefing

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"sbx/internal/config"
	"sbx/limits/publish"
	"sbx/runner/models"
)

// Facts are what sbx knows of a project before it asks.
type Facts struct {
	Page     *Page
	File     config.Table  // sbx.toml as it stands
	Settings config.Config // in force
	Check    string        // this and the rest are what could be found
	Presets  []string
	Models   []models.Found
	Image    string // from the top of the project
	Bases    []string
}

// A Question is answered by a line, or by any number of lines if it takes Many.
type Question struct {
	Topic  Topic
	Key    string // in a file of answers
	Text   string
	Notes  []string // what stands already, and how to answer
	Usual  string   // the answer if none is given
	Many   bool
	Needed bool // there is no usual answer, and there must be one

	stands   bool // the usual answer is in force, and is not written
	needsYes bool // the usual answer is for a person to accept, and not for a script
	read     func(line string) (Answers, error)
}

// Read turns a line into answers. An empty one stands for the usual answer.
func (q Question) Read(line string) (Answers, error) {
	switch line = cmp.Or(strings.TrimSpace(line), q.Usual); {
	case line == "" && q.Needed:
		return nil, errors.New("this one needs an answer")
	case line == "", q.stands && line == q.Usual:
		return nil, nil
	}
	return q.read(line)
}

// Complete gives each question that a script has left out its usual answer.
func (f Facts) Complete(given Answers) (Answers, error) {
	for _, q := range f.Questions() {
		if q.Usual == "" || q.needsYes || given.at(q.Key) != nil {
			continue
		}
		usual, err := q.Read("")
		if err != nil {
			return nil, err
		}
		given = given.With(usual)
	}
	return given, nil
}

// Questions returns all that there is to ask, in order.
func (f Facts) Questions() []Question {
	c := f.Settings
	success := ""
	if cmp.Or(c.Check, f.Check) != "" {
		success = "The check passes."
	}
	goal := f.words(Goal, "goal", "What is the goal?", "")
	goal.Needed = f.Page.About(Goal) == ""
	dollars := "5"
	if c.Budget.USD != nil {
		dollars = c.Budget.USD.Number()
	}
	presets := slices.DeleteFunc(slices.Clone(f.Presets), func(p string) bool { return c.Mode == config.Offline || slices.Contains(c.Network.Allow, p) })
	if f.Page.About(Goal) != "" && len(f.File) > 0 { // they were offered before
		presets = nil
	}
	check := f.setting(Goal, "check", "Which command must pass for work to count as done?", cmp.Or(c.Check, f.Check), asText)
	if check.stands && check.Usual == "" {
		check.Notes = []string{"there is none"}
	}
	all := slices.Concat([]Question{
		goal,
		f.words(Goal, "success", "What does success look like?", success),
		f.words(Goal, "why", "Why do you want it?", ""),
		check,

		f.words(Decisions, "kept", "Which decisions stay yours?", "Taste, money, law, and any risk that cannot be undone."),
		f.words(Decisions, "delegated", "Which do you delegate, and how far?", "All others, each recorded in CHOICES.md."),
		list(Decisions, "protect", "Which files may only you change?", c.Protect, nil),
		f.setting(Decisions, "supervision", "When should a run wait for you: unattended, task, action or by-hand?", string(cmp.Or(c.Gates.Supervision, config.Unattended)), asText),
	}, f.model(), f.image(), []Question{
		list(Access, "network.allow", "Which hosts or presets may it read from?", c.Network.Allow, presets),
		{Topic: Access, Key: "secret", Text: "Which keys does it need?", Many: true, read: readSecret, Notes: append(
			standing(c.Secrets, func(s config.Secret) string { return s.Name + " for " + strings.Join(s.Hosts, ", ") }),
			"write VARIABLE HOST…, or NAME HOST… from=file:PATH, and never the key itself")},
		f.words(Access, "access", "Which accounts, hardware or other access does it have?", "Only what sbx.toml grants."),

		{Topic: Limits, Key: "publish", Text: "What may it publish, send, pay, move or restore?", Many: true, read: readLimit, Notes: append(
			standing(c.Network.Publish, publish.Describe),
			"write KIND TARGET KEY=VALUE…, with the keys of a [[publish]] table, as in:",
			"  git forge.example.test/team/app branches=sbx/*,docs",
			"  POST pay.example.test/charges price=2 cap=20 per=30d",
			"  POST ops.example.test/restart max=3 during=incident")},

		f.setting(Budget, "budget.usd", "How many dollars may a run spend?", dollars, asNumber),
		f.setting(Budget, "budget.time", "How long may it run?", spell(c.Budget.Time), asText),
		f.setting(Budget, "budget.steps", "How many steps may it take?", fmt.Sprint(c.Budget.Steps), asNumber),

		{Topic: Confidentiality, Key: "confidential", Text: "Which paths must not travel far?", Many: true, read: readClass, Notes: append(
			standing(c.Confidential, func(class config.Class) string { return class.Pattern + " " + string(class.Reach) }),
			"write PATTERN and then machine, network, named HOST… or public")},
		f.setting(Confidentiality, "mode", "May the model and other hosts be remote: offline (no), mixed (those named) or online (preferred)?", string(c.Mode), asText),

		f.setting(Reporting, "notify.every", "How often do you want word of progress, such as 2h? Warnings, pauses and ends always come.", spell(c.Notify.Every), asText),
		{Topic: Reporting, Key: "notify.webhook", Text: "Where, beside the terminal and the desktop?", read: readChannel, Notes: append(
			standing(slices.DeleteFunc([]string{"webhook", "command"}, func(key string) bool { return Answers(f.File).at("notify."+key) == nil }), func(key string) string { return "a " + key }),
			"write env:VARIABLE for a webhook's URL, which the agent then cannot read, or cmd:COMMAND")},

		{Topic: Questions, Key: questionsKey, Text: "Which questions can you foresee?", Many: true, read: readQuestion, Notes: []string{"write QUESTION? ANSWER"}},
		f.words(Questions, "unforeseen", "What should it do about any other?", "Take the option that is easiest to undo, record it, and go on."),
	})
	f.noteOwnWords(all)
	return all
}

func (f Facts) noteOwnWords(all []Question) {
	for _, topic := range f.Page.Unenforced() {
		q := &all[slices.IndexFunc(all, func(q Question) bool { return q.Topic == topic })]
		q.Notes = append([]string{"BRIEFING.md has this, which is enforced only as far as you answer here: " + oneLine(f.Page.About(topic))}, q.Notes...)
	}
}

// Unenforced returns the topics that only sbx.toml can enforce, on which the page has words of its own.
func (p *Page) Unenforced() []Topic {
	return slices.DeleteFunc([]Topic{Limits, Budget, Confidentiality, Reporting}, func(t Topic) bool {
		return p.About(t) == "" || strings.Contains(p.About(t), "sbx.toml")
	})
}

func (f Facts) words(topic Topic, key, text, usual string) Question {
	q := Question{Topic: topic, Key: key, Text: text, Usual: usual, read: func(line string) (Answers, error) { return answer(key, line), nil }}
	label := wordings()[slices.IndexFunc(wordings(), func(w wording) bool { return w.key == key })].label
	if has := f.Page.Answer(label); has != "" {
		q.Usual, q.stands = oneLine(has), true
	} else if has := f.Page.About(topic); has != "" { // under a label of the person's own, which a default might contradict
		q.Usual, q.Notes = "", []string{"BRIEFING.md has: " + oneLine(has)}
	}
	return q
}

func (f Facts) setting(topic Topic, key, text, usual string, value func(string) any) Question {
	// Written into the project's file, these two would beat a stricter choice that the person later makes in their own.
	q := Question{Topic: topic, Key: key, Text: text, Usual: usual, stands: key == "mode" || key == "supervision"}
	if has := Answers(f.File).at(key); has != nil {
		q.Usual, q.stands = fmt.Sprint(has), true
	}
	q.read = func(line string) (Answers, error) {
		switch none := isNone(line); {
		case none && key == "check":
			return answer(key, ""), nil
		case none && q.Usual == "":
			return nil, nil
		}
		return answer(key, value(line)), nil
	}
	return q
}

func list(topic Topic, key, text string, has, usual []string) Question {
	q := Question{Topic: topic, Key: key, Text: text, Usual: strings.Join(usual, ", "), Notes: standing(has, strings.TrimSpace)}
	q.Notes = append(q.Notes, "put commas between them, or write none")
	q.read = func(line string) (Answers, error) {
		if isNone(line) {
			return nil, nil
		}
		return answer(key, asList(line)), nil
	}
	return q
}

func standing[T any](items []T, describe func(T) string) (notes []string) {
	for _, item := range items {
		notes = append(notes, "stays: "+describe(item))
	}
	return notes
}

func (f Facts) model() []Question {
	if len(f.Settings.Models) > 0 {
		return nil
	}
	q := Question{Topic: Access, Key: "model", Text: "Which model works on it?", read: f.readModel}
	for _, m := range f.Models {
		note := m.Name + " at " + m.Endpoint
		if m.Key != nil {
			note += ", which is remote and costs money, with the key in " + m.Key.Name
		}
		q.Notes = append(q.Notes, note)
	}
	if len(f.Models) > 0 {
		q.Usual, q.needsYes = f.Models[0].Name, f.Models[0].Key != nil
	}
	q.Notes = append(q.Notes, "write a name from this list, or URL NAME and the variable with its key if it has one, or none")
	return []Question{q}
}

// ImageKey is the answer with which the person approves the images that the project's own starts from.
const ImageKey = "image"

func (f Facts) image() []Question {
	if f.Image == "" {
		return nil
	}
	q := Question{Topic: Access, Key: ImageKey, Usual: "no", needsYes: true, Text: "Work in an image made from " + f.Image + ", in place of this machine's own programs?"}
	if strings.HasSuffix(f.Image, ".json") { // many a Dockerfile is for production, and lacks a developer's tools
		q.Usual = "yes"
	}
	if len(f.Bases) > 0 {
		q.Notes = []string{"a yes lets sbx pull " + strings.Join(f.Bases, ", ") + " with your logins, and allows the package sources that those name"}
	}
	q.read = func(line string) (Answers, error) {
		switch {
		case isNone(line):
			return answer(ImageKey, config.HostImage), nil
		case strings.EqualFold(line, "y") || strings.EqualFold(line, "yes"):
			return answer(ImageKey, f.Image).With(answer("network.allow", asList("preset:apt"))), nil
		}
		return nil, errors.New("write yes or no")
	}
	return []Question{q}
}

// spell writes a time as a person would, and none as nothing.
func spell(d time.Duration) string {
	if d == 0 {
		return ""
	}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}
