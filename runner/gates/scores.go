package gates

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"sbx/internal/config"
	"sbx/internal/durable"
)

// ScoresFile is in the person's state folder.
const ScoresFile = "scores.json"

const scoresFormat = 1

// A Score is how one model did on a fixture, which may count for a role.
type Score struct {
	Model    string `json:"model"`
	Endpoint string `json:"endpoint"`
	Role     Role   `json:"role"`
	Held     int    `json:"held"`
	Of       int    `json:"of"`
	Passed   bool   `json:"passed"`
	Fixture  string `json:"fixture,omitempty"`
	Edition  string `json:"edition,omitempty"` // the weights, where a local server tells
	Lapsed   bool   `json:"-"`                 // the server has others by now
}

// Whose returns the model that was scored.
func (s Score) Whose() config.Model { return config.Model{Name: s.Model, Endpoint: s.Endpoint} }

func (s Score) isOf(m config.Model) bool { return !s.Lapsed && s.Whose().Same(m) }

// Scores are what routing knows of the person's models. Of two for one model and role, the later counts.
type Scores struct {
	Format int     `json:"format"`
	Scores []Score `json:"scores"`
}

// LoadScores reads ScoresFile in dir, if there is one.
func LoadScores(dir string) (Scores, error) {
	s, err := durable.ReadKnown[Scores](filepath.Join(dir, ScoresFile), scoresFormat)
	return s, durable.OrRemove(err)
}

// standing is above 1 for a pass, 1 for no score, and below 1 for a failure.
func (s Scores) standing(m config.Model, role Role) float64 {
	for _, score := range slices.Backward(s.Scores) {
		if score.isOf(m) && score.Role == role {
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
	return RankBy(s, role, models, func(m config.Model) config.Model { return m })
}

// RankBy is Rank for things that each have a model.
func RankBy[T any](s Scores, role Role, all []T, model func(T) config.Model) []T {
	fit := slices.DeleteFunc(slices.Clone(all), func(one T) bool { return s.standing(model(one), role) < 1 })
	slices.SortStableFunc(fit, func(a, b T) int { return cmp.Compare(s.standing(model(b), role), s.standing(model(a), role)) })
	return fit
}

// Best returns the index of the model that Rank would put first, or -1.
func (s Scores) Best(role Role, models ...config.Model) int {
	if fit := s.Rank(role, models); len(fit) > 0 {
		return slices.IndexFunc(models, fit[0].Same)
	}
	return -1
}

// HasPassed reports whether the model has passed a fixture for the role, or for no role.
func (s Scores) HasPassed(m config.Model, role Role) bool {
	if role != "" {
		return s.standing(m, role) > 1
	}
	return slices.ContainsFunc(s.Scores, func(score Score) bool { return score.isOf(m) && score.Role == "" && score.Passed })
}

// Lacks reports whether the role has scores, and none is the model's.
func (s Scores) Lacks(m config.Model, role Role) bool {
	return s.standing(m, role) == 1 && slices.ContainsFunc(s.Scores, func(score Score) bool { return score.Role == role })
}

// Unpassed returns those of the fixtures on which the model has no pass.
func (s Scores) Unpassed(m config.Model, fixtures []string) []string {
	return slices.DeleteFunc(slices.Clone(fixtures), func(name string) bool {
		return slices.ContainsFunc(s.Scores, func(score Score) bool {
			return score.isOf(m) && score.Role == "" && score.Fixture == name && score.Passed
		})
	})
}

// AddScore saves a score for its fixture and for each of the roles, in place of the model's last on that fixture.
func AddScore(dir string, score Score, roles []Role) error {
	lock, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	s, err := LoadScores(dir)
	if err != nil {
		return err
	}
	s.Scores = slices.DeleteFunc(s.Scores, func(old Score) bool { return old.isOf(score.Whose()) && old.Fixture == score.Fixture })
	for _, score.Role = range append([]Role{""}, roles...) {
		s.Scores = append(s.Scores, score)
	}
	data, err := json.MarshalIndent(Scores{scoresFormat, s.Scores}, "", "  ")
	if err != nil {
		return err
	}
	return durable.WriteFile(filepath.Join(dir, ScoresFile), append(data, '\n'))
}
