// Package briefing reads and writes BRIEFING.md, and holds the questions that `sbx init` asks.
package briefing

import (
	"slices"
	"strings"
	"unicode"
)

// A Topic is one of the things that only the person can settle.
type Topic string

// The topics.
const (
	Goal            Topic = "goal"
	Decisions       Topic = "decisions"
	Access          Topic = "access"
	Limits          Topic = "standing limits"
	Budget          Topic = "budget"
	Confidentiality Topic = "confidentiality"
	Reporting       Topic = "reporting"
	Questions       Topic = "foreseen questions"
)

// Topics lists all eight, in the order in which they are asked.
func Topics() []Topic {
	return []Topic{Goal, Decisions, Access, Limits, Budget, Confidentiality, Reporting, Questions}
}

// Answered returns the topics that the text of a BRIEFING.md answers, in order.
func Answered(text string) []Topic {
	page := Parse(text)
	return slices.DeleteFunc(Topics(), func(t Topic) bool { return page.About(t) == "" })
}

// Missing returns the other topics.
func Missing(text string) []Topic {
	answered := Answered(text)
	return slices.DeleteFunc(Topics(), func(t Topic) bool { return slices.Contains(answered, t) })
}

// topicOf returns the topic of the first word in a label that has one, or "".
func topicOf(label string) Topic {
	if strings.HasSuffix(label, "?") && len(strings.Fields(label)) > 1 {
		return Questions
	}
	for word := range strings.FieldsFuncSeq(strings.ToLower(label), func(r rune) bool { return !unicode.IsLetter(r) }) {
		switch strings.TrimSuffix(word, "s") {
		case "goal", "succes", "why", "motive", "purpose", "objective", "aim":
			return Goal
		case "decision", "delegated", "delegation", "kept":
			return Decisions
		case "acces", "account", "key", "hardware", "credential", "secret":
			return Access
		case "standing", "limit", "publishing":
			return Limits
		case "budget":
			return Budget
		case "confidentiality", "confidential", "privacy":
			return Confidentiality
		case "reaching", "reporting", "report", "progres", "notice", "contact", "update":
			return Reporting
		case "question", "foreseen", "foreseeable", "default":
			return Questions
		}
	}
	return ""
}
