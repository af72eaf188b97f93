package runner

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/checkpoint/rules"
	"sbx/internal/config"
	"sbx/internal/record"
	"sbx/runner/imaging"
	"sbx/runner/recipe"
)

// keptOut picks what no build may read. An image outlasts a run's policy, so that is every class.
func keptOut(c config.Config) rules.Patterns {
	patterns := slices.Clone(c.Hide)
	for _, class := range c.Confidential {
		if class.Reach != config.ToPublic {
			patterns = append(patterns, asHidden(class.Pattern)...)
		}
	}
	return rules.NewPatterns(patterns...)
}

func (p *Project) readRecipe(setting string, c config.Config) (*recipe.Recipe, error) {
	return recipe.Project{Path: p.Path, KeptOut: keptOut(c)}.Read(setting)
}

func (p *Project) approvedBases() imaging.Approvals {
	return imaging.Approvals(p.stateDir("approvals", "bases.json"))
}

// PendingBases returns the images that the project's own Dockerfile, devcontainer file or archive
// starts from and that await approval. The settings are those of file, or else of sbx.toml.
func (p *Project) PendingBases(file string) ([]string, error) {
	loaded, err := p.settings(Flags{Config: file})
	if err != nil || !filepath.IsAbs(loaded.Config.Image) {
		return nil, err
	}
	return p.pendingBases(loaded.Config.Image, loaded.Config)
}

func (p *Project) pendingBases(setting string, c config.Config) ([]string, error) {
	r, unread := p.readRecipe(setting, c)
	approved, err := p.approvedBases().Names()
	if err := cmp.Or(unread, err); err != nil || !r.InProject {
		return nil, err
	}
	return slices.DeleteFunc(r.Bases, func(name string) bool { return slices.Contains(approved, name) }), nil
}

// ApproveBases lets sbx pull those images with the person's logins, and lets presets take their hosts from them.
func (p *Project) ApproveBases(ctx context.Context, names []string) error {
	return p.withClerk(ctx, func(c clerk) error {
		approved, err := p.approvedBases().Names()
		if err := errors.Join(err, os.MkdirAll(c.sources.Approvals, 0o700)); err != nil {
			return err
		}
		if err := keep(c.record, record.KindApproval, "approved the images "+strings.Join(names, ", ")); err != nil {
			return err
		}
		return p.approvedBases().Save(append(approved, names...))
	})
}

// OwnImage returns the project's devcontainer file or Dockerfile and the bases that using it
// would approve. The path is empty if there is none that sbx can use.
func (p *Project) OwnImage(c config.Config) (path string, bases []string) {
	for _, name := range []string{".devcontainer/devcontainer.json", ".devcontainer.json", "Dockerfile", "Containerfile"} {
		if bases, err := p.pendingBases(filepath.Join(p.Path, name), c); err == nil {
			return filepath.Join(p.Path, name), bases
		}
	}
	return "", nil
}
