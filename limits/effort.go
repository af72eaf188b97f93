package limits

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// Effort is what the caps on steps and time count.
type Effort struct {
	Steps int           `json:"steps"`
	Time  time.Duration `json:"time"`
}

// Share shows the run's own effort to its forks and its origin, and then returns theirs, removed runs included.
// So of two that race for the last step, at least one sees both claims.
func (a *Account) Share(own Effort) (others Effort, err error) {
	dir := filepath.Join(string(a.ledger), "effort", cmp.Or(a.caps.Origin, a.run))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return others, writeError(err)
	}
	if err := writeBalance(filepath.Join(dir, a.run), balance{Effort: own}); err != nil {
		return others, err
	}
	runs, err := listed(dir)
	for _, run := range runs {
		if run == a.run || strings.HasPrefix(run, ".") { // the latter is a write under way
			continue
		}
		b, err := readBalance(filepath.Join(dir, run), "the steps of its forks")
		if err != nil {
			return others, err
		}
		others = Effort{others.Steps + b.Effort.Steps, others.Time + b.Effort.Time}
	}
	return others, err
}
