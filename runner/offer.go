package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"sbx/internal/config"
	"sbx/runner/models"
	"sbx/runner/suggest"
)

// An Offer is the one question of a first run: what sbx would use, and what of that needs a yes.
type Offer struct {
	Model     string   // as things would stand after a yes
	Others    []string // how to have another
	Check     string
	Image     string   // the project's own Dockerfile or the like, which needs a yes of its own
	Bases     []string // what that yes approves
	Suggested config.Answer
	Pending   *config.Pending // the project's file, when it awaits approval
	project   *Project
	consent   *consent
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
	if flags.Agent != "" && !fileHasModel {
		if err := offer.suggestRoute(ctx, c, flags); err != nil {
			return nil, err
		}
	} else if len(c.Models) == 0 && flags.Endpoint+flags.Replay == "" && !fileHasModel {
		if err := offer.suggestModel(ctx, c, flags); err != nil {
			return nil, err
		}
	}
	// Someone who wrote a file for the project has said what they want.
	if _, noFile := os.Lstat(filepath.Join(p.Path, "sbx.toml")); noFile != nil && flags.Config == "" {
		suggestion := suggest.For(p.Path)
		if c.Check == "" && flags.Check == nil {
			offer.Check, offer.Suggested.Check = suggestion.Check, suggestion.Check
		}
		if withFile && !loaded.Answered && c.Image+flags.Image == "" {
			offer.Image, offer.Bases = p.OwnImage(c)
		}
		if !loaded.Answered && c.Mode != config.Offline {
			offer.Suggested.Presets = slices.DeleteFunc(suggestion.Presets, func(preset string) bool { return slices.Contains(c.Network.Allow, preset) })
		}
	}
	if s := offer.Suggested; s.Model == nil && s.Check == "" && len(s.Presets) == 0 && offer.Image == "" && offer.Pending == nil && offer.consent == nil {
		return nil, nil
	}
	if offer.Model == "" && flags.Agent == "" && (!fileHasModel || flags.NamesModel()) {
		model, err := models.Pick(ctx, &c, flags.Wish)
		if err != nil {
			return nil, err
		}
		offer.Model = models.Describe(model, flags.Wish)
	}
	return offer, nil
}

// suggestModel offers the best model that can be found. One nearby that --model names needs no yes.
func (o *Offer) suggestModel(ctx context.Context, c config.Config, flags Flags) error {
	found, err := models.Find(ctx, c.Mode, flags.Wish)
	i := slices.IndexFunc(found, func(m models.Found) bool { return flags.Selects(m.Model) })
	if i < 0 || flags.Model != "" && found[i].Key == nil {
		return err
	}
	best := found[i]
	best.Context = 0 // it is asked for at each start, since the server may be restarted with another
	o.Model, o.Suggested.Model = best.Describe(c.Budget), &best.Model
	if best.Key != nil {
		o.Suggested.Secret, o.Suggested.Budget = best.Key, cmp.Or(c.Budget.USD, new(models.FirstCap))
	}
	for _, other := range found {
		if other.Key != nil && other.Key != best.Key && flags.Model == "" {
			o.Others = append(o.Others, fmt.Sprintf("--model %s would use %s", other.Name, other.Key.Name))
		}
	}
	return nil
}

// SavesModel reports whether a yes keeps the model, or the use of its provider, for later runs.
func (o *Offer) SavesModel() bool { return o.Suggested.Model != nil || o.consent != nil }

// Accept records and saves the yes.
func (o *Offer) Accept(ctx context.Context) error {
	answer, err := json.Marshal(o.Suggested)
	if err != nil {
		return err
	}
	if o.Suggested.Image != "" {
		if err := o.project.ApproveBases(ctx, o.Bases); err != nil {
			return err
		}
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
		return errors.Join(o.saveConsent(c), config.SaveAnswer(c.sources, o.Suggested))
	})
}
