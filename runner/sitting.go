package runner

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"sbx/egress"
	"sbx/internal/config"
	"sbx/internal/durable"
	"sbx/runner/briefing"
	"sbx/runner/models"
	"sbx/runner/suggest"
	"sbx/runner/window"
)

// draftFile, in a project's state, has the answers of a sitting that was cut short.
const draftFile = "briefing-draft.json"

// A Sitting is one `sbx init`. Nothing in the project changes before Save.
type Sitting struct {
	project *Project
	facts   briefing.Facts
	asked   bool
}

// Briefed is what a Sitting has written.
type Briefed struct {
	Changed    []string         `json:"changed"`
	Settings   string           `json:"settings"`             // the text of sbx.toml, as approved
	Unenforced []briefing.Topic `json:"unenforced,omitempty"` // on which BRIEFING.md has words of its own
}

// OpenSitting finds what there is to offer. It fails with config.ErrUnapproved if sbx.toml awaits approval.
func (p *Project) OpenSitting(ctx context.Context) (*Sitting, error) {
	if err := cmp.Or(p.checkSealable(), p.prepare()); err != nil {
		return nil, err
	}
	present, err := config.Amend(p.Sources(""), nil)
	if err != nil {
		return nil, err
	}
	page, _, err := p.readBriefingFile()
	loaded, unloaded := config.Load(p.Sources(""))
	if err := cmp.Or(err, unloaded); err != nil {
		return nil, err
	}
	c, found := loaded.Config, suggest.For(p.Path)
	f := briefing.Facts{Page: page, File: present.Before, Settings: c, Check: found.Check, Presets: found.Presets}
	if len(c.Models) == 0 {
		f.Models, _ = models.Find(ctx, c.Mode, models.Wish{}) // with none, the person names one
	}
	if c.Image == "" {
		f.Image, f.Bases = p.OwnImage(c)
		f.Image = strings.TrimPrefix(f.Image, p.Path+"/")
	}
	return &Sitting{project: p, facts: f}, os.MkdirAll(p.stateDir(), 0o700)
}

func (p *Project) readBriefingFile() (page *briefing.Page, data []byte, err error) {
	text, err := config.ReadBelow(p.Path, window.BriefingFile)
	if err == nil {
		data, err = os.ReadFile(filepath.Join(p.Path, window.BriefingFile))
	} else if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return briefing.Parse(text), data, err
}

// Interview asks on the console, and keeps each answer for the next sitting until Save.
func (s *Sitting) Interview(ctx context.Context, console Console) (briefing.Answers, error) {
	path := s.project.stateDir(draftFile)
	draft, err := durable.ReadKnown[briefing.Draft](path, 1)
	if err != nil {
		return nil, durable.OrRemove(err)
	}
	interview := briefing.Interview{
		Draft: draft, Say: console.Say, Check: s.check,
		Ask:  func(prompt string) (string, error) { return console.Ask(ctx, prompt) },
		Keep: func(draft briefing.Draft) error { return durable.WriteJSON(path, draft) },
	}
	s.asked = true
	return interview.Hold(s.facts.Questions())
}

// Read takes the answers from a script's text.
func (s *Sitting) Read(path, text string) (briefing.Answers, error) {
	given, err := briefing.ParseAnswers(s.project.Sources(""), path, text)
	if err != nil {
		return nil, err
	}
	return s.facts.Complete(given)
}

func (s *Sitting) check(answers briefing.Answers) error {
	_, err := s.amend(answers)
	return err
}

func (s *Sitting) amend(answers briefing.Answers) (*config.Amendment, error) {
	settings := answers.Settings()
	amended, err := config.Amend(s.project.Sources(""), settings)
	if err != nil && amended != nil { // it names a line of a file that is never written
		return nil, errors.New(regexp.MustCompile(`^.*?sbx\.toml(:\d+)?: `).ReplaceAllString(err.Error(), ""))
	}
	listed, _ := settings["model"].([]any)
	isRemote := func(item any) bool {
		entry, _ := item.(config.Table)
		endpoint, _ := entry["endpoint"].(string)
		return entry["remote"] == true || !egress.IsLocal(config.Model{Endpoint: endpoint})
	}
	if err == nil && settings["mode"] == string(config.Offline) && len(listed) == 1 && isRemote(listed[0]) {
		err = errors.New("the model is remote, so nothing could run offline: choose mixed, or start again with a local model")
	}
	return amended, err
}

// Save writes both files, and approves what it has added to sbx.toml.
func (s *Sitting) Save(ctx context.Context, answers briefing.Answers) (done Briefed, err error) {
	p := s.project
	done.Changed = []string{}
	ctx = context.WithoutCancel(ctx)
	err = p.withClerk(ctx, func(c clerk) error {
		// Both files are read afresh, since the person may have edited them meanwhile.
		amended, err := s.amend(answers)
		if err != nil {
			return err
		}
		page, before, err := p.readBriefingFile()
		if err != nil {
			return err
		}
		was := page.String()
		if err := page.Take(answers); err != nil {
			return err
		}
		after, err := config.InSameForm(before, page.String())
		if err != nil {
			return err
		}
		done.Settings, done.Unenforced = amended.Text, page.Unenforced()
		if amended.Changed {
			if err := amended.Write(); err != nil {
				return err
			}
			if err := c.approve(&amended.Pending); err != nil {
				return err
			}
			done.Changed = append(done.Changed, filepath.Base(amended.Path))
		}
		if page.String() == was {
			return nil
		}
		done.Changed = append(done.Changed, window.BriefingFile)
		return renameio.WriteFile(filepath.Join(p.Path, window.BriefingFile), after, 0o644, renameio.WithTempDir(p.Path))
	})
	if err != nil {
		return done, err
	}
	if s.asked {
		_ = os.Remove(p.stateDir(draftFile)) // one that stays only repeats what was saved
	}
	return done, s.approveBases(ctx, answers)
}

// approveBases approves what an image starts from, if this sitting chose that image.
func (s *Sitting) approveBases(ctx context.Context, answers briefing.Answers) error {
	if image := answers[briefing.ImageKey]; image == nil || image == s.facts.File[briefing.ImageKey] {
		return nil
	}
	bases, err := s.project.PendingBases("")
	if s.asked {
		bases = slices.DeleteFunc(bases, func(base string) bool { return !slices.Contains(s.facts.Bases, base) })
	}
	if err != nil || len(bases) == 0 {
		return err
	}
	return s.project.ApproveBases(ctx, bases)
}
