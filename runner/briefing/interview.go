package briefing

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"sbx/internal/render"
)

// A Draft has the lines that were typed, by the key of their question.
type Draft map[string][]string

// An Interview puts the questions to a person.
type Interview struct {
	Say   func(string)
	Ask   func(prompt string) (string, error)
	Check func(Answers) error // judges all the answers so far
	Draft Draft               // of a sitting that was cut short
	Keep  func(Draft) error   // is called after each answer

	answers Answers
}

// Hold asks each question until its answer can be used.
func (i *Interview) Hold(questions []Question) (Answers, error) {
	if len(i.Draft) > 0 {
		i.Say("your answers from last time are offered again")
	} else {
		i.Draft = Draft{}
	}
	for n, q := range questions {
		if n == 0 || q.Topic != questions[n-1].Topic {
			i.Say(fmt.Sprintf("— %d of %d: %s —", slices.Index(Topics(), q.Topic)+1, len(Topics()), q.Topic))
		}
		i.Say(strings.Join(append([]string{q.Text}, q.Notes...), "\n  "))
		ask := i.askOne
		if q.Many {
			ask = i.askMany
		}
		if err := ask(q); err != nil {
			return nil, err
		}
	}
	return i.answers, nil
}

func (i *Interview) askOne(q Question) error {
	earlier := strings.Join(i.Draft[q.Key], "")
	prompt := ">"
	if usual := cmp.Or(earlier, q.Usual); usual != "" {
		prompt = "[" + render.Line(usual, 300) + "] >"
	}
	for {
		line, err := i.Ask(prompt)
		if err != nil {
			return err
		}
		if line = cmp.Or(strings.TrimSpace(line), earlier); i.take(q, line) {
			return i.keep(q, line)
		}
	}
}

func (i *Interview) askMany(q Question) error {
	before := i.answers
	lines := slices.DeleteFunc(slices.Clone(i.Draft[q.Key]), func(line string) bool { return !i.take(q, line) })
	for _, line := range lines {
		i.Say("  from last time: " + line)
	}
	for typed := false; ; {
		prompt := "[none] >"
		if len(lines) > 0 {
			prompt = "[no more; - starts over] >"
		}
		line, err := i.Ask(prompt)
		switch line = strings.TrimSpace(line); {
		case err == nil && isNone(line) && len(lines) > 0 && !typed: // it may mean "no more"
			i.Say("Press Enter to keep those from last time, or type - to drop them.")
			continue
		case err != nil || line == "" || isNone(line):
			return err
		case line == "-":
			i.answers, lines = before, nil
		case i.take(q, line):
			lines, typed = append(lines, line), true
		}
		if err := i.keep(q, lines...); err != nil {
			return err
		}
	}
}

// take adds a line to the answers, or says what is wrong with it.
func (i *Interview) take(q Question, line string) bool {
	more, err := q.Read(line)
	all := i.answers.With(more)
	if err == nil && more != nil {
		err = i.Check(all)
	}
	if err != nil {
		i.Say(err.Error())
		return false
	}
	i.answers = all
	return true
}

func (i *Interview) keep(q Question, lines ...string) error {
	if i.Draft[q.Key] = lines; strings.Join(lines, "") == "" {
		delete(i.Draft, q.Key)
	}
	return i.Keep(i.Draft)
}
