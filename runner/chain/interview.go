package chain

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"sbx/internal/lazy"
	"sbx/internal/render"
	"sbx/runner/markdown"
	"sbx/runner/plan"
)

// MaxAnswer bounds one answer, and the file of one turn's questions.
const MaxAnswer = 64 << 10

// An Exchange is a question to the person, and their answer once they have given it.
type Exchange struct {
	Number   int    `json:"number"`
	Entry    string `json:"entry,omitempty"` // of the register, if sbx asks about one
	Question string `json:"question"`
	Answer   string `json:"answer,omitempty"`
}

var (
	exchangeTitle = lazy.Regexp(`^A(\d{1,9})(?: \((U\d+)\))?: (.*)`)
	answerID      = lazy.Regexp(`\bA(\d{1,9})\b`)
)

// ID is the name by which the answer is cited.
func (e Exchange) ID() string { return fmt.Sprint("A", e.Number) }

func (e Exchange) defers() bool { return e.opens("defer") }

// The other words also open answers that are no yes, as in "OK, but".
func (e Exchange) agrees() bool {
	return e.opens("yes") || len(words(e.Answer)) == 1 && e.opens("y", "ok", "okay", "approve", "approved", "sí")
}

func (e Exchange) opens(oneOf ...string) bool {
	said := words(e.Answer)
	return len(said) > 0 && slices.Contains(oneOf, said[0])
}

// Transcript words exchanges as the interview's file has them. Answers are quoted, so that none can pass for a heading.
func Transcript(exchanges []Exchange) string {
	var text strings.Builder
	for _, e := range exchanges {
		name := e.ID()
		if e.Entry != "" {
			name += " (" + e.Entry + ")"
		}
		fmt.Fprintf(&text, "\n## %s: %s\n\n> %s\n", name, e.Question, strings.ReplaceAll(e.Answer, "\n", "\n> "))
	}
	return text.String()
}

// filed returns the exchanges in the interview's file.
func (a *audit) filed() (exchanges []Exchange) {
	if !a.Has(InterviewFile) || a.page(InterviewFile) == nil {
		return nil
	}
	p := a.page(InterviewFile)
	for _, h := range p.headings {
		if found := exchangeTitle().FindStringSubmatch(h.title); found != nil {
			number, _ := strconv.Atoi(found[1]) // the pattern has seen to it
			answer := strings.ReplaceAll("\n"+strings.Join(p.raw[h.line:h.end], "\n"), "\n> ", "\n")
			exchanges = append(exchanges, Exchange{number, found[2], found[3], strings.TrimSpace(answer)})
		}
	}
	return exchanges
}

func (a *audit) interview() []Exchange {
	if a.exchanges == nil {
		a.exchanges = append(a.filed(), a.Unfiled...)
	}
	return a.exchanges
}

// Interview returns all that the person has been asked.
func (p Project) Interview() ([]Exchange, error) {
	a := p.audit(nil)
	return a.interview(), a.refusal()
}

// Unfile returns those of the exchanges that the interview's file lacks.
func (p Project) Unfile(exchanges []Exchange) []Exchange {
	filed := p.audit(nil).filed()
	return slices.DeleteFunc(slices.Clone(exchanges), func(e Exchange) bool {
		return slices.ContainsFunc(filed, func(had Exchange) bool { return had.Number == e.Number })
	})
}

// citesAnswer reports whether text names an answer that the person gave.
func (a *audit) citesAnswer(text string) bool {
	cited := answerID().FindAllString(text, -1)
	return slices.ContainsFunc(a.interview(), func(e Exchange) bool { return slices.Contains(cited, e.ID()) })
}

// approves reports whether text names the person's last answer to a question about a decision, and that is a yes.
func (a *audit) approves(text, decision string) bool {
	for _, e := range slices.Backward(a.interview()) {
		if slices.Contains(words(e.Question), strings.ToLower(decision)) {
			return slices.Contains(answerID().FindAllString(text, -1), e.ID()) && e.agrees()
		}
	}
	return false
}

// Questions returns those in the text of QuestionsFile that the person has yet to be asked.
func Questions(text string, asked []Exchange) (questions []Exchange) {
	p := parsePage(QuestionsFile, text)
	isList := slices.ContainsFunc(p.lines, func(line string) bool { return markdown.Item(line) != "" })
	var found []string
	for _, line := range p.lines {
		level, _ := markdown.Heading(line)
		switch item := markdown.Item(line); {
		case level > 0 || strings.TrimSpace(line) == "":
		case !isList:
			found = append(found, line)
		case item != "" && (len(found) == 0 || !strings.HasPrefix(line, "  ")):
			found = append(found, item)
		case len(found) > 0:
			found[len(found)-1] += " " + strings.TrimSpace(line)
		}
	}
	known := map[string]bool{"": true}
	for _, e := range asked {
		known[anchor(e.Question)] = true
	}
	for _, question := range found {
		if question = render.Line(strings.TrimSpace(question), 2000); !known[anchor(question)] {
			known[anchor(question)], questions = true, append(questions, Exchange{Question: question})
		}
	}
	return questions
}

// OwnFiles returns the files that sbx writes, as they must read when a stage has passed.
func (p Project) OwnFiles() (map[string]string, error) {
	files := map[string]string{}
	if len(p.Unfiled) > 0 {
		old, err := p.Read(InterviewFile, plan.MaxFile)
		if err != nil {
			return nil, err
		}
		grown, err := plan.Extend(InterviewFile, []byte(cmp.Or(string(old), "# Interview\n")), Transcript(p.Unfiled))
		if err != nil {
			return nil, err
		}
		files[InterviewFile] = string(grown)
	}
	a := p.audit(nil)
	if len(p.Sources) > 0 {
		files[SourcesFile] = a.manifest()
	}
	return files, a.refusal()
}
