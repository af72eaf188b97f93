package plan

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"

	"sbx/internal/config"
)

// An Approval is the person's yes to a catalogue. It is kept outside the project, so that no copy has it.
type Approval struct {
	Sum       string            `json:"sum"`
	Documents map[string]string `json:"documents"`       // the sum of each authority document
	Gates     map[string]string `json:"gates,omitempty"` // for each phase that they passed, the work that they passed it on
}

// Covers reports whether the plan and its documents are as they were approved.
func (f Facts) Covers(p *Plan) bool {
	return !p.IsCatalog() || f.Approval.Sum == p.Sum() && maps.Equal(f.Approval.Documents, f.Documents)
}

// The bounds of one authority document, and of all together.
const (
	maxDocument  = 32 << 20
	maxDocuments = 128 << 20
)

func sum(value any) string {
	data, _ := json.Marshal(value) // plain data always encodes
	return fmt.Sprintf("%x", sha256.Sum256(data))
}

// Sum covers all that the plan orders, and neither its layout nor its progress.
func (p *Plan) Sum() string {
	orders := []any{p.Horizon, p.Harness, p.Phases}
	for _, t := range p.Tasks {
		t.Done, t.Evidence, t.Note = false, "", fmt.Sprint(t.Retired())
		orders = append(orders, t)
	}
	return sum(orders)
}

func (p *Plan) gateSum(phase string) string {
	var work []string
	for _, t := range p.TasksOf(phase) {
		work = append(work, t.ID, t.Evidence)
	}
	return sum(work)
}

// DocumentSums returns a sum of each authority document, which is empty for one that is not there.
func (p *Plan) DocumentSums(from Source) (map[string]string, error) {
	sums, total := map[string]string{}, 0
	for _, t := range p.Tasks {
		for _, file := range t.Documents() {
			if _, known := sums[file]; known {
				continue
			}
			data, err := from(file, maxDocument)
			if err != nil {
				return nil, err
			}
			if total += len(data); total > maxDocuments {
				return nil, fmt.Errorf("the plan's authority documents are over %d MiB together: cite fewer or shorter ones", maxDocuments>>20)
			}
			if text, err := config.DecodeText(data); err == nil {
				data = []byte(text)
			}
			if sums[file] = ""; len(data) > 0 {
				sums[file] = fmt.Sprintf("%x", sha256.Sum256(data))
			}
		}
	}
	return sums, nil
}

// Pass notes that the person passed a phase's gate on the work that the plan shows.
func (a *Approval) Pass(p *Plan, phase string) {
	a.Gates = with(a.Gates, phase, p.gateSum(phase))
}
