package agents

import (
	"bytes"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"sbx/internal/tomltext"
)

// A Launch is what fills a profile's blanks for one start of its agent.
type Launch struct {
	*Profile
	Backend     Backend
	Program     string // in place of the command's first word, if set
	Interactive bool
	Project     string
	Endpoint    string
	Model       string // empty to leave that to the agent
	Key         string // a placeholder
	Conversation
}

// A Conversation is what an agent can take up again. The zero Conversation is a new one.
type Conversation struct {
	Begun   bool   `json:"begun,omitempty"`
	Session string `json:"session,omitempty"` // empty when the agent did not say
}

func (l Launch) blanks(prompt string) *strings.Replacer {
	origin := strings.TrimSuffix(strings.TrimSuffix(l.Endpoint, "/v1"), "/v1beta")
	return strings.NewReplacer(
		"{endpoint}", l.Endpoint, "{origin}", origin, "{model}", l.Model, "{project}", l.Project,
		"{key}", l.Key, "{key_end}", l.Key[max(0, len(l.Key)-20):], "{session}", l.Session, "{prompt}", prompt,
	)
}

// Form returns the profile's command, which is empty if the agent has no such form.
func (p *Profile) Form(interactive bool) []string {
	if interactive {
		return p.Interactive
	}
	return p.Headless
}

// TakesPrompt reports whether the interactive agent can be told something at its start.
func (p *Profile) TakesPrompt() bool { return len(p.WithPrompt) > 0 || p.PromptFile != "" }

func (l Launch) resumption() []string {
	switch {
	case l.Session != "" && len(l.Resume) > 0:
		return l.Resume
	case l.Begun:
		return l.ResumeLast
	}
	return nil
}

// Resumes reports whether the agent will remember the conversation.
func (l Launch) Resumes() bool { return len(l.resumption()) > 0 }

// Command returns the agent's arguments, and its input: the prompt, unless an argument holds that.
func (l Launch) Command(prompt string) (args []string, input string) {
	args, input = slices.Clone(l.Form(l.Interactive)), prompt
	if l.Model != "" {
		args = append(args, l.WithModel...)
	}
	args = append(args, l.resumption()...)
	if l.Interactive && prompt != "" {
		args = append(args, l.WithPrompt...)
	}
	blanks := l.blanks(prompt)
	for i, arg := range args {
		if strings.Contains(arg, "{prompt}") {
			input = ""
		}
		args[i] = blanks.Replace(arg)
	}
	if l.Program != "" {
		args[0] = l.Program
	}
	return args, input
}

// Environment returns the agent's own variables, as NAME=value.
func (l Launch) Environment() (env []string) {
	blanks := l.blanks("")
	for _, set := range []map[string]string{l.Env, l.Backend.Env} {
		for _, name := range slices.Sorted(maps.Keys(set)) {
			env = append(env, name+"="+blanks.Replace(set[name]))
		}
	}
	return env
}

type encoding struct {
	read  func([]byte, any) error
	write func(any) ([]byte, error)
}

func encodings() map[string]encoding {
	readJSON := func(data []byte, into any) error {
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		return decoder.Decode(into)
	}
	return map[string]encoding{".json": {readJSON, json.Marshal}, ".toml": {tomltext.Unmarshal, toml.Marshal}}
}

// SettingsFile returns the agent's file of that name, with the profile's keys put over its
// present content. What the agent keeps there stays, unless it cannot be read.
func (l Launch) SettingsFile(name string, present []byte) ([]byte, error) {
	format := encodings()[path.Ext(name)]
	var kept map[string]any
	if format.read(present, &kept) != nil {
		kept = nil
	}
	own, _ := fill(l.Settings[name], l.blanks("")).(map[string]any)
	return format.write(overlay(kept, own))
}

func fill(value any, blanks *strings.Replacer) any {
	switch value := value.(type) {
	case string:
		return blanks.Replace(value)
	case []any:
		filled := make([]any, len(value))
		for i, item := range value {
			filled[i] = fill(item, blanks)
		}
		return filled
	case map[string]any:
		filled := map[string]any{}
		for key, item := range value {
			filled[blanks.Replace(key)] = fill(item, blanks)
		}
		return filled
	}
	return value
}
