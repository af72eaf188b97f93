package gates

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"sbx/internal/config"
)

// ScoresFile is in the person's state folder.
const ScoresFile = "scores.json"

const scoresFormat = 1

// A Score is how one model did in one role on a fixture.
type Score struct {
	Model    string `json:"model"`
	Endpoint string `json:"endpoint"`
	Role     Role   `json:"role"`
	Held     int    `json:"held"`
	Of       int    `json:"of"`
	Passed   bool   `json:"passed"`
}

// Scores are what routing knows of the person's models. Of two for one model and role, the later counts.
type Scores struct {
	Format int     `json:"format"`
	Scores []Score `json:"scores"`
}

// LoadScores reads ScoresFile in dir, if there is one.
func LoadScores(dir string) (s Scores, err error) {
	path := filepath.Join(dir, ScoresFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	} else if err != nil {
		return s, err
	}
	if err := json.Unmarshal(data, &s); err != nil {
		return s, fmt.Errorf("%s is damaged, so remove it: %w", path, err)
	}
	if s.Format > scoresFormat {
		return s, fmt.Errorf("%s has format %d, which is newer than this sbx reads (%d): upgrade sbx", path, s.Format, scoresFormat)
	}
	return s, nil
}

// standing is above 1 for a pass, 1 for no score, and below 1 for a failure.
func (s Scores) standing(m config.Model, role Role) float64 {
	for _, score := range slices.Backward(s.Scores) {
		if score.Model == m.Name && score.Endpoint == m.Endpoint && score.Role == role {
			share := float64(score.Held) / float64(max(score.Of, 1))
			if score.Passed {
				return 2 + share
			}
			return share / 2
		}
	}
	return 1
}

// Rank returns the models that may play role, best first: those that passed for it, then
// those not scored, each in the order given. One that failed is left out.
func (s Scores) Rank(role Role, models []config.Model) []config.Model {
	fit := slices.DeleteFunc(slices.Clone(models), func(m config.Model) bool { return s.standing(m, role) < 1 })
	slices.SortStableFunc(fit, func(a, b config.Model) int { return cmp.Compare(s.standing(b, role), s.standing(a, role)) })
	return fit
}

// Best returns the index of the model that Rank would put first, or -1.
func (s Scores) Best(role Role, models ...config.Model) int {
	if fit := s.Rank(role, models); len(fit) > 0 {
		return slices.IndexFunc(models, fit[0].Same)
	}
	return -1
}
