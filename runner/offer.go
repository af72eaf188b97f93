package runner

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"

	"sbx/internal/config"
	"sbx/runner/models"
	"sbx/runner/suggest"
)

// An Offer is the one question of a first run: what sbx would use, and what of that needs a yes.
type Offer struct {
	Model     string // as things would stand after a yes
	Check     string
	Suggested config.Answer
	Pending   *config.Pending // the project's file, when it awaits approval
	project   *Project
}

// Offer works out the question for job. It returns nil when there is nothing to ask.
// Without withFile, a project file that awaits approval is left out of it.
func (p *Project) Offer(ctx context.Context, job Job, withFile bool) (*Offer, error) {
	flags, _, err := p.resolve(job)
	if err != nil {
		return nil, err
	}
	loaded, err := p.settings(flags)
	if err != nil {
		return nil, err
	}
	c := loaded.Config
	offer := &Offer{Check: c.Check, project: p}
	if withFile {
		offer.Pending = loaded.Pending
	}
	fileHasModel := offer.Pending != nil && slices.Contains(offer.Pending.Ignored, "model")
	if len(c.Models) == 0 && flags.ModelFlags == (ModelFlags{}) && !fileHasModel {
		found := models.Discover(ctx)
		if len(found) == 0 {
			return nil, noModel("", nil)
		}
		// Its window is asked for at each start, since the server may be restarted with another.
		offer.Suggested.Model = &config.Model{Name: found[0].Name, Endpoint: found[0].Endpoint, API: found[0].API}
		c.Models = []config.Model{*offer.Suggested.Model}
	}
	// Someone who wrote a file for the project has said what they want.
	if _, noFile := os.Lstat(filepath.Join(p.Path, "sbx.toml")); noFile != nil && flags.Config == "" {
		suggestion := suggest.For(p.Path)
		if c.Check == "" && flags.Check == nil {
			offer.Check, offer.Suggested.Check = suggestion.Check, suggestion.Check
		}
		if !loaded.Answered && c.Mode != config.Offline {
			offer.Suggested.Presets = slices.DeleteFunc(suggestion.Presets, func(preset string) bool { return slices.Contains(c.Network.Allow, preset) })
		}
	}
	if s := offer.Suggested; s.Model == nil && s.Check == "" && len(s.Presets) == 0 && offer.Pending == nil {
		return nil, nil
	}
	if !fileHasModel || flags.ModelFlags != (ModelFlags{}) {
		model, err := pickModel(ctx, c, flags)
		if err != nil {
			return nil, err
		}
		offer.Model = describeModel(model, flags)
	}
	return offer, nil
}

func describeModel(model config.Model, flags Flags) string {
	switch {
	case flags.Replay != "":
		return "none (replies come from the recording " + flags.Replay + ")"
	case model.Name == "":
		return "the one at " + model.Endpoint
	}
	return model.Name + " at " + model.Endpoint
}

// Accept records and saves the yes.
func (o *Offer) Accept(ctx context.Context) error {
	answer, err := json.Marshal(o.Suggested)
	if err != nil {
		return err
	}
	return o.project.withClerk(ctx, func(c clerk) error {
		if o.Pending != nil {
			if err := c.approve(o.Pending); err != nil {
				return err
			}
		}
		if err := c.keepApproval("the answer to the first question, "+string(answer), answer); err != nil {
			return err
		}
		return config.SaveAnswer(c.sources, o.Suggested)
	})
}
