package config

import "errors"

// Sources says where the settings are.
type Sources struct {
	Project   string
	File      string
	Personal  string
	Approvals string
	CheckRule func(string) error
}

// Loaded is the settings in force.
type Loaded struct {
	Config   Config
	Pending  *Pending
	Answered bool
}

// Pending is the project's file when it is not approved as it stands.
type Pending struct {
	Path, Text string
	Ignored    []string
	Kept       []string // keys of the version last approved whose limits still bind
}

// An Answer is the person's yes to the first question.
type Answer struct {
	Model   *Model
	Check   string
	Presets []string
}

// Load reads the settings.
func Load(Sources) (Loaded, error) { return Loaded{}, errors.ErrUnsupported }

// Approve approves the content that was shown.
func Approve(Sources, *Pending) error { return errors.ErrUnsupported }

// SaveAnswer keeps the answer.
func SaveAnswer(Sources, Answer) error { return errors.ErrUnsupported }
