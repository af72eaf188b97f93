package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"sbx/internal/durable"
	"sbx/internal/money"
)

// What is kept in Sources.Approvals.
const (
	savedVersion  = 1
	approvalsName = "approved.json"
	answerName    = "answer.json"
)

type savedApprovals struct {
	Version int               `json:"version"`
	Files   map[string]string `json:"files"` // the approved text, by real path
}

// Approve approves the content that was shown, not what the file holds by now.
func Approve(sources Sources, pending *Pending) error {
	approvals, err := readApprovals(sources)
	if err != nil {
		return err
	}
	files := overlay(approvals.Files, map[string]string{pending.Path: pending.Text})
	return save(sources, approvalsName, savedApprovals{savedVersion, files})
}

func readApprovals(sources Sources) (approvals savedApprovals, err error) {
	_, err = readSaved(sources, approvalsName, &approvals)
	return approvals, err
}

// An Answer is what the person said yes to at the first question.
type Answer struct {
	Model   *Model        `json:"model,omitempty"`
	Secret  *Secret       `json:"secret,omitempty"` // a hosted model's key, and the cap for each run
	Budget  *money.Micros `json:"budget,omitempty"`
	Check   string        `json:"check,omitempty"`
	Image   string        `json:"image,omitempty"`
	Presets []string      `json:"presets,omitempty"` // as rules, such as "preset:go"
}

type savedAnswer struct {
	Version int `json:"version"`
	Answer
}

// SaveAnswer keeps the answer for later runs. What it leaves out stays as an earlier one had it.
func SaveAnswer(sources Sources, answer Answer) error {
	var earlier savedAnswer
	if _, err := readSaved(sources, answerName, &earlier); err != nil {
		return err
	}
	if answer.Model == nil {
		answer.Model, answer.Secret, answer.Budget = earlier.Model, earlier.Secret, earlier.Budget
	}
	answer.Check, answer.Presets = cmp.Or(answer.Check, earlier.Check), union(earlier.Presets, answer.Presets)
	answer.Image = cmp.Or(answer.Image, earlier.Image)
	return save(sources, answerName, savedAnswer{savedVersion, answer})
}

func (c *Config) grantAnswer(sources Sources) (answered bool, err error) {
	var answer savedAnswer
	if answered, err = readSaved(sources, answerName, &answer); !answered {
		return false, err
	}
	if answer.Model != nil {
		c.Models = []Model{*answer.Model}
	}
	if answer.Secret != nil && !hasSecret(c.Secrets, answer.Secret.Name) {
		c.Secrets = append(c.Secrets, *answer.Secret)
	}
	c.Budget.USD = cmp.Or(c.Budget.USD, answer.Budget)
	if answer.Check != "" {
		c.Check = answer.Check
	}
	c.Image = cmp.Or(answer.Image, c.Image)
	c.Network.Allow = union(c.Network.Allow, answer.Presets)
	return true, nil
}

func save(sources Sources, name string, content any) error {
	data, err := json.MarshalIndent(content, "", "  ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(sources.Approvals, 0o700); err != nil {
		return err
	}
	return durable.WriteFile(filepath.Join(sources.Approvals, name), append(data, '\n'))
}

func readSaved(sources Sources, name string, content any) (found bool, err error) {
	if !filepath.IsAbs(sources.Approvals) { // it would be looked for in the project
		return false, fmt.Errorf("the folder for approvals, %q, is not a whole path: check XDG_STATE_HOME", sources.Approvals)
	}
	path := filepath.Join(sources.Approvals, name)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	var head struct{ Version int }
	err = json.Unmarshal(data, &head)
	if head.Version > savedVersion {
		return false, fmt.Errorf("%s has format %d, and this sbx reads up to %d: upgrade sbx", path, head.Version, savedVersion)
	}
	if err != nil || head.Version < 1 || json.Unmarshal(data, content) != nil {
		return false, fmt.Errorf("%s is damaged: delete it, and sbx will ask again", path)
	}
	return true, nil
}
