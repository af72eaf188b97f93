package window

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"sbx/internal/lazy"
	"sbx/internal/program"
	"sbx/internal/render"
	"sbx/runner/step"
)

const choicesHeading = `# Choices

The agent made these choices without waiting. To change one, write what you want
after the last colon of its block.
`

// A Choice is one block of CHOICES.md.
type Choice struct {
	Number     int    `json:"number"`
	Question   string `json:"question"`
	Choice     string `json:"choice"`
	Reason     string `json:"reason"`
	Reversible bool   `json:"reversible"`
	Undo       string `json:"undo"`
	Override   string `json:"override,omitempty"` // only the person writes this
	Snapshot   string `json:"snapshot,omitempty"` // of the work before the choice
	Applied    string `json:"applied,omitempty"`  // the override under which work last passed, on one line
	AtRoot     string `json:"at_root,omitempty"`  // the override that the page at the project's root was last seen to have
}

// NewChoice records what the model chose. Each value is kept to one line, so that none can forge another.
func NewChoice(number int, action step.Action, snapshot string) Choice {
	line := func(value string) string { return render.Line(value, 1000) }
	return Choice{
		Number: number, Question: line(action.Question), Choice: line(action.Choice), Reason: line(action.Reason), Reversible: action.Reversible,
		Undo: cmp.Or(line(action.Undo), program.Sprintf("override it, or go back with `sbx restore %s`", snapshot)), Snapshot: snapshot,
	}
}

// ID is the choice's name, such as C2.
func (c Choice) ID() string { return "C" + strconv.Itoa(c.Number) }

// MaxChoices bounds what the agent's choices take of the page, which leaves room for the person's overrides.
const MaxChoices = MaxText / 2

// Full reports whether the page has no room for another choice.
func Full(choices []Choice) bool {
	const labels = 90
	size := 0
	for _, c := range choices {
		size += labels + len(c.Question) + len(c.Choice) + len(c.Reason) + len(c.Undo) + len(c.Snapshot) + len(c.Applied) + len(c.Override)
	}
	return size >= MaxChoices
}

// Places returns where in choices each number is.
func Places(choices []Choice) map[int]int {
	places := make(map[int]int, len(choices))
	for i, c := range choices {
		places[c.Number] = i
	}
	return places
}

// WithChoices returns text with a block added for each choice that it lacks, as it may
// when an editor saves an older copy.
func WithChoices(text string, choices []Choice) string {
	have := map[int]bool{}
	for line := range strings.Lines(text) {
		if number := headingOf(line); number >= 0 {
			have[number] = true
		}
	}
	if strings.TrimSpace(text) == "" {
		text = choicesHeading
	}
	var added strings.Builder
	for _, c := range choices {
		if have[c.Number] {
			continue
		}
		reversible := map[bool]string{true: "yes", false: "no"}[c.Reversible]
		fmt.Fprintf(&added, "\n## %s\n\nQuestion: %s\nChoice: %s\nReason: %s\nReversible: %s\nUndo: %s\n",
			c.ID(), c.Question, c.Choice, c.Reason, reversible, c.Undo)
		if c.Snapshot != "" {
			fmt.Fprintln(&added, "Snapshot:", c.Snapshot)
		}
		if c.Applied != "" {
			fmt.Fprintln(&added, "Applied:", c.Applied)
		}
		fmt.Fprintln(&added, strings.TrimSpace("Override: "+c.Override))
	}
	if added.Len() == 0 {
		return text
	}
	return strings.TrimRight(text, "\n") + "\n" + added.String()
}

// Editors and people add indentation, bullets and emphasis, and change case.
var (
	headingLine = lazy.Regexp(`(?i)^#+[\s\p{Zs}]*C(\d{1,9})\b`)
	fieldLine   = lazy.Regexp(`(?i)^[-*+>_\s\p{Zs}]*(question|choice|reason|reversible|undo|snapshot|applied|override)[*_\s\p{Zs}]*[:：](?:\*\*|__)?(.*)`)
)

// ParseChoices reads the blocks of CHOICES.md. An override runs on to the next block.
func ParseChoices(text string) []Choice {
	var choices []Choice
	var overrides [][]string // the lines of each block's
	overriding := false
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if number := headingOf(line); number >= 0 {
			choices, overrides, overriding = append(choices, Choice{Number: number}), append(overrides, nil), false
			continue
		}
		if len(choices) == 0 {
			continue
		}
		c := &choices[len(choices)-1]
		if field := fieldLine().FindStringSubmatch(line); field != nil {
			switch name, value := strings.ToLower(field[1]), strings.TrimSpace(field[2]); {
			case name == "override":
				overriding, line = true, value
			case overriding:
			case name == "question":
				c.Question = value
			case name == "choice":
				c.Choice = value
			case name == "reason":
				c.Reason = value
			case name == "reversible":
				c.Reversible = strings.EqualFold(value, "yes")
			case name == "undo":
				c.Undo = value
			case name == "snapshot":
				c.Snapshot = value
			case name == "applied":
				c.Applied = value
			}
		}
		if overriding && line != "" {
			overrides[len(choices)-1] = append(overrides[len(choices)-1], line)
		}
	}
	return joinCopies(choices, overrides)
}

// joinCopies makes one choice of blocks with one number, so that an override in a pasted copy counts.
func joinCopies(blocks []Choice, overrides [][]string) (choices []Choice) {
	joined := map[int][]string{}
	for i, block := range blocks {
		earlier, seen := joined[block.Number]
		if !seen {
			choices = append(choices, block)
		}
		if !seen || !slices.Equal(earlier, overrides[i]) {
			joined[block.Number] = append(earlier, overrides[i]...)
		}
	}
	for i, c := range choices {
		choices[i].Override = strings.Join(joined[c.Number], "\n")
	}
	return choices
}
