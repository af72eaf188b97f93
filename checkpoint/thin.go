package checkpoint

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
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

// A candidate is a snapshot that a collection keeps or drops.
type candidate struct {
	state
	vital   bool    // it is its run's last, or pinned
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

// A thinning decides which snapshots of a project's runs stay.
type thinning struct {
	runs  map[string][]*candidate // by Dir, oldest first
	marks *tree.Marks
	round int // of the last marks that count
}

// newThinning marks what must stay in any case. If keep is not zero, it drops all but that many newest of each run.
func newThinning(ctx context.Context, forest *tree.Forest, dirs []string, keep int) (*thinning, error) {
	t := &thinning{runs: map[string][]*candidate{}, marks: forest.NewMarks()}
	var vital []store.ID
	for _, dir := range dirs {
		states, err := history(dir)
		if errors.Is(err, fs.ErrNotExist) { // an import that was cut short
			continue
		} else if err != nil {
			return nil, err
		}
		for i, s := range states {
			last := &states[len(states)-1]
			c := &candidate{state: s, age: age(s.Snapshot.Step, last.Snapshot.Step)}
			if c.vital = i == len(states)-1 || slices.Contains(last.Pinned, s.Snapshot.ID); c.vital {
				vital = append(vital, s.roots()...)
			}
			c.dropped = !c.vital && keep > 0 && i < len(states)-keep
			t.runs[dir] = append(t.runs[dir], c)
		}
		deliveries, err := (&run{opts: Options{Dir: dir}}).deliveries()
		if err != nil {
			return nil, err
		}
		for _, d := range deliveries {
			vital = append(vital, d.Base, d.Tree)
		}
	}
	return t, t.mark(ctx, vital)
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
	var rest []*candidate
	for _, candidates := range t.runs {
		rest = append(rest, candidates...)
	}
	rest = slices.DeleteFunc(rest, func(c *candidate) bool { return c.vital || c.dropped })
	slices.SortFunc(rest, func(a, b *candidate) int {
		return cmp.Or(cmp.Compare(a.age, b.age), b.Snapshot.Time.Compare(a.Snapshot.Time))
	})
	for _, c := range rest {
		if t.marks.Bytes <= budget {
			t.marks.Round++
			if err := t.mark(ctx, c.roots()); err != nil {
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

// unlist takes the dropped snapshots out of the journals. It returns their number, and the commits of the others.
func (t *thinning) unlist() (dropped int, commits []string, err error) {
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
