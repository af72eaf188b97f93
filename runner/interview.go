package runner

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sbx/internal/record"
	"sbx/internal/render"
	"sbx/runner/chain"
	"sbx/runner/gates"
	"sbx/runner/step"
)

const (
	// aQuestion is what a run waits for in an interview.
	aQuestion = "question"
	// answersPage is in the window, for a stage whose answers outgrow its prompt.
	answersPage = "answers.md"
)

// questionsFirst ends a turn, so that the person can be asked.
type questionsFirst struct{}

func (questionsFirst) Error() string { return "the model has questions for the person" }
func (questionsFirst) Unwrap() error { return errTurnOver }

// checkReply refuses what is no answer to a question.
func checkReply(a Answer) error {
	switch {
	case strings.TrimSpace(a.Summary) == "" || a.No+a.Edit != "" || a.Accept:
		return errors.New("a question awaits you, which `sbx status` shows: answer it with `sbx proceed \"ANSWER\"` alone")
	case len(a.Summary) > chain.MaxAnswer:
		return fmt.Errorf("an answer may have %s: put the rest in a file of the project, and name that", render.Size(chain.MaxAnswer))
	}
	return nil
}

// takeQuestions takes the model's questions out of the workspace, and reports whether one is new.
func (p *planner) takeQuestions(j *hearing) (asks bool, err error) {
	if !slices.Contains(gates.Paths(j.edits, gates.Any), chain.QuestionsFile) {
		return false, nil
	}
	err = p.view(nil, func(files chain.Project) error {
		asked, err := files.Interview()
		text, _ := files.Read.Text(chain.QuestionsFile) // what is no text asks nothing
		p.state.Open = chain.Questions(render.Cut(text, chain.MaxAnswer), asked)
		return err
	})
	if err = cmp.Or(err, p.saveState()); err == nil {
		err = j.discardEdits([]string{chain.QuestionsFile}, "Take the questions")
	}
	if err != nil {
		return false, err
	}
	j.judged = j.workspace.Last().ID
	j.edits, err = j.pendingEdits(j.pages)
	return len(p.state.Open) > 0, err
}

// ask has the person answer the first of the questions: with `sbx proceed`, on the terminal, or else later.
func (p *planner) ask(open []chain.Exchange) error {
	first := open[0]
	a, given := p.answered(aQuestion)
	if !given || p.state.Shown != first.Question {
		p.state.Shown, p.progress.Waiting = first.Question, &awaited{For: aQuestion}
		if err := cmp.Or(p.saveState(), p.saveProgress()); err != nil {
			return err
		}
		if a, given = p.askOnTerminal(first); !given {
			return cmp.Or(p.halted(), error(&Ending{State: Waiting, Reason: spellQuestions(open), Asks: true}))
		}
	}
	p.workMu.Lock()
	defer p.workMu.Unlock()
	if err := p.viewPassed(func(files chain.Project) error {
		asked, err := files.Interview()
		for _, e := range asked {
			first.Number = max(first.Number, e.Number)
		}
		return err
	}); err != nil {
		return err
	}
	first.Number, first.Answer = first.Number+1, render.Text(strings.TrimSpace(strings.ReplaceAll(a.Summary, "\r\n", "\n")))
	p.state.Answered = append(p.state.Answered, first)
	p.state.Open = slices.DeleteFunc(p.state.Open, func(e chain.Exchange) bool { return e.Question == first.Question })
	if p.progress.Waiting = nil; len(open) == 1 {
		p.progress.remember(step.Past{Result: "The person has answered: see the end of the task."})
	}
	if err := cmp.Or(p.saveState(), p.saveProgress()); err != nil {
		return err
	}
	_, err := p.record.Append(record.Entry{Kind: record.KindAnswer, Text: render.Cut(first.ID()+": "+first.Question+"\n"+first.Answer, 2000)})
	return err
}

func (p *planner) askOnTerminal(question chain.Exchange) (a Answer, given bool) {
	if p.console.Ask == nil {
		return a, false
	}
	for p.say("%s", question.Question); strings.TrimSpace(a.Summary) == ""; {
		var err error
		if a.Summary, err = p.console.Ask(p.ctx, "your answer, or Ctrl-D for later:"); err != nil {
			return a, false
		}
	}
	return a, true
}

func spellQuestions(open []chain.Exchange) string {
	lines := []string{"a question awaits you:", "  " + open[0].Question}
	if len(open) > 1 {
		lines = append(lines, fmt.Sprintf("Then %d more, one at a time:", len(open)-1))
	}
	for _, e := range open[1:min(len(open), 10)] {
		lines = append(lines, "  "+render.Line(e.Question, 300))
	}
	return strings.Join(lines, "\n")
}
