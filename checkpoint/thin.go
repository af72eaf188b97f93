package checkpoint

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"sbx/checkpoint/store"
	"sbx/checkpoint/tree"
	"sbx/internal/durable"
)

// roots returns every stored tree that a state names and may read.
func (s *state) roots() []store.ID {
	ids := []store.ID{s.Lineage.Seen, s.Lineage.Base, s.Lineage.Start, s.Handed.Tree}
	for _, set := range []trees{s.Trees, s.Rollback} {
		for _, id := range set {
			ids = append(ids, id)
		}
	}
	return ids
}

// slack is what the snapshots that are not vital may take in any case, so that those which cost next to nothing stay.
const slack = 64 << 10

// A candidate is a snapshot or a delivery that a collection keeps or drops.
type candidate struct {
	state   // of a snapshot
	needs   []store.ID
	vital   bool
	age     float64 // the oldest go first
	dropped bool
}

// age is how many steps lie between two, but a tenth of that for each zero that ends the earlier one.
func age(step, last int) float64 {
	if step == 0 {
		return 0
	}
	steps := float64(last - step)
	for ; step%10 == 0; step /= 10 {
		steps /= 10
	}
	return steps
}

// A thinning decides what stays of a project's runs.
type thinning struct {
	runs       map[string][]*candidate // by Dir, oldest first
	deliveries map[string]*candidate   // by file
	all        []*candidate
	marks      *tree.Marks
	round      int // of the last marks that count
}

// newThinning marks what must stay in any case. If keep is not zero, it drops all but that many newest snapshots of each run.
func newThinning(ctx context.Context, forest *tree.Forest, dirs []string, keep int) (*thinning, error) {
	t := &thinning{runs: map[string][]*candidate{}, deliveries: map[string]*candidate{}, marks: forest.NewMarks()}
	for _, dir := range dirs {
		states, err := history(dir)
		if errors.Is(err, fs.ErrNotExist) { // an import that was cut short
			continue
		}
		if err := errors.Join(err, t.addDeliveries(filepath.Join(dir, deliveriesDir))); err != nil {
			return nil, err
		}
		for i, s := range states {
			last := &states[len(states)-1]
			c := &candidate{state: s, needs: s.roots(), age: age(s.Snapshot.Step, last.Snapshot.Step)}
			c.vital = i == len(states)-1 || slices.Contains(last.Pinned, s.Snapshot.ID)
			c.dropped = !c.vital && keep > 0 && i < len(states)-keep
			t.runs[dir], t.all = append(t.runs[dir], c), append(t.all, c)
		}
	}
	for _, c := range t.all {
		if c.vital {
			if err := t.mark(ctx, c.needs); err != nil {
				return nil, err
			}
		}
	}
	return t, nil
}

// addDeliveries keeps all that a merge looks at: without one, it could see a conflict where there is none.
func (t *thinning) addDeliveries(dir string) error {
	files, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	newer := 0
	for _, file := range slices.Backward(files) {
		path, c := filepath.Join(dir, file.Name()), &candidate{dropped: true}
		if file.Name()[0] != '.' && newer < recentDeliveries {
			line, err := os.ReadFile(path)
			if err != nil {
				return err
			}
			d, err := decodeLine[delivery](path, line)
			if err != nil {
				return err
			}
			newer++
			c = &candidate{needs: []store.ID{d.Base, d.Tree}, vital: true}
		}
		t.deliveries[path], t.all = c, append(t.all, c)
	}
	return nil
}

func (t *thinning) mark(ctx context.Context, roots []store.ID) error {
	for _, id := range roots {
		if err := t.marks.Add(ctx, id); err != nil {
			return err
		}
	}
	return nil
}

// fit keeps the youngest snapshots for as long as all that is kept takes no more than budget.
func (t *thinning) fit(ctx context.Context, budget int64) error {
	rest := slices.DeleteFunc(t.all, func(c *candidate) bool { return c.vital || c.dropped })
	slices.SortFunc(rest, func(a, b *candidate) int {
		return cmp.Or(cmp.Compare(a.age, b.age), b.Snapshot.Time.Compare(a.Snapshot.Time))
	})
	budget = max(budget, t.marks.Bytes+slack)
	for _, c := range rest {
		if t.marks.Bytes <= budget {
			t.marks.Round++
			if err := t.mark(ctx, c.needs); err != nil {
				return err
			}
		}
		if c.dropped = t.marks.Bytes > budget; !c.dropped {
			t.round = t.marks.Round
		}
	}
	return nil
}

func (t *thinning) needs(id store.ID) bool { return t.marks.Needed(id, t.round) }

// unlist removes what names the dropped. It returns the number of snapshots among them, and the commits of the others.
func (t *thinning) unlist() (dropped int, commits []string, err error) {
	for path, c := range t.deliveries {
		if c.dropped {
			if err := errors.Join(os.Remove(path), durable.SyncDir(filepath.Dir(path))); err != nil {
				return 0, nil, err
			}
		}
	}
	for dir, candidates := range t.runs {
		var journal []byte
		before := dropped
		for i, c := range candidates {
			if c.dropped {
				dropped++
				continue
			}
			if i+1 < len(candidates) && candidates[i+1].dropped && c.ThinnedFrom == nil {
				c.ThinnedFrom = &candidates[i+1].Snapshot.Step
			}
			c.Format = format
			line, err := json.Marshal(c.state)
			if err != nil {
				return 0, nil, err
			}
			journal, commits = append(append(journal, line...), '\n'), append(commits, c.Snapshot.Commit)
		}
		if dropped > before {
			if err := durable.WriteFile(filepath.Join(dir, journalFile), journal); err != nil {
				return 0, nil, err
			}
		}
	}
	return dropped, commits, nil
}
