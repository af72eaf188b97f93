package publish

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"sbx/internal/durable"
	"sbx/internal/money"
	"sbx/internal/record"
)

// A Charge is what one act takes from one limit.
type Charge struct {
	Limit record.Limit
	Count int
	Price money.Micros
}

// Key names the limit's count. A new max, price or cap goes on with the same one.
func (c Charge) Key() string {
	l := c.Limit
	l.Max, l.Price, l.PriceField, l.Cap = 0, nil, "", nil
	text, _ := json.Marshal(l) // it holds only text and numbers
	return fmt.Sprintf("%.16x", sha256.Sum256(text))
}

// A Use is a charge that was made.
type Use struct {
	At    time.Time
	Count int
	Price money.Micros
}

// Counts reports whether u is in the period that ends now. One from the future is, so a clock set back frees nothing.
func (c Charge) Counts(u Use, now time.Time) bool {
	return c.Limit.Per == 0 || now.Sub(u.At) < period(c.Limit)
}

// Total sums the uses that are in the period.
func (c Charge) Total(uses []Use, now time.Time) (sum Use) {
	for _, u := range uses {
		if c.Counts(u, now) {
			sum.Count, sum.Price = sum.Count+u.Count, min(sum.Price+u.Price, 2*money.Max)
		}
	}
	return sum
}

// A UsedUpError says that a limit has no room for a charge.
type UsedUpError struct{ reason string }

func (e *UsedUpError) Error() string { return e.reason }

// Fits returns a *UsedUpError unless the limit has room for c beside what is used in the period.
func (c Charge) Fits(used Use) error {
	switch l := c.Limit; {
	case l.Max > 0 && used.Count+c.Count > l.Max:
		return &UsedUpError{fmt.Sprintf("the limit is %d %s, %d are used, and this takes %d", l.Max, describePeriod(l), used.Count, c.Count)}
	case l.Cap != nil && used.Price+c.Price > *l.Cap:
		return &UsedUpError{fmt.Sprintf("the cap is %s %s, %s is used, and this costs %s", l.Cap, describePeriod(l), used.Price, c.Price)}
	}
	return nil
}

// Counts are one person's uses, outside every run: a folder for each limit, with an empty file for each use.
// The name says it all, so no crash leaves half of one, and no run holds a lock against another.
type Counts struct {
	Dir string
	mu  sync.Mutex // spares this process's own requests a contest
}

// useName begins with the format, and then has the time in nanoseconds, the count, the price and a random part.
const useName = "1_%d_%d_%d_%x"

// contestedTries bounds how often Take starts again after another run took the same room.
const contestedTries = 8

// Uses returns those of c's limit that are on disk.
func (s *Counts) Uses(c Charge) ([]Use, error) {
	return s.read(c, func(string, Use) bool { return true })
}

// read returns the uses that keep accepts, given the name of each one's file.
func (s *Counts) read(c Charge, keep func(name string, u Use) bool) (uses []Use, err error) {
	dir := filepath.Join(s.Dir, c.Key())
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read the counts of publishes: %w", err)
	}
	for _, entry := range entries {
		var u Use
		var nanos int64
		if _, err := fmt.Sscanf(entry.Name(), useName, &nanos, &u.Count, &u.Price, new(uint64)); err != nil || u.Count < 0 || u.Price < 0 {
			return nil, fmt.Errorf("%q in %s is no count that this sbx reads: upgrade sbx, or remove the file", entry.Name(), dir)
		}
		if u.At = time.Unix(0, nanos); keep(entry.Name(), u) {
			uses = append(uses, u)
		}
	}
	return uses, nil
}

// Check is Take without the taking.
func (s *Counts) Check(charges []Charge, now time.Time) error {
	return check(charges, now, s.Uses)
}

func check(charges []Charge, now time.Time, usesOf func(Charge) ([]Use, error)) error {
	for _, c := range charges {
		uses, err := usesOf(c)
		if err == nil {
			err = c.Fits(c.Total(uses, now))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// A Claim is the files of the uses that were taken.
type Claim []string

// Cancel is for an act that did not leave. A file that stays counts too much, never too little.
func (c Claim) Cancel() {
	for _, path := range c {
		_ = os.Remove(path)
	}
}

// Take makes all of the charges or none, and returns once they are on disk.
func (s *Counts) Take(charges []Charge, now time.Time) (Claim, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for try := 1; ; try++ {
		if err := s.Check(charges, now); err != nil {
			return nil, err
		}
		claim, err := s.write(charges, now)
		// Each run writes its use and only then looks again. Of two that race for
		// the same room, at least one therefore sees both, and yields.
		if err == nil {
			err = check(charges, now, func(c Charge) ([]Use, error) { return s.prune(c, now, claim) })
		}
		if err == nil {
			return claim, nil
		}
		claim.Cancel()
		if _, contested := errors.AsType[*UsedUpError](err); !contested || try == contestedTries {
			return nil, err
		}
		time.Sleep(rand.N(time.Millisecond << try))
	}
}

func (c Claim) nameIn(key string) string {
	if i := slices.IndexFunc(c, func(path string) bool { return filepath.Base(filepath.Dir(path)) == key }); i >= 0 {
		return filepath.Base(c[i])
	}
	return ""
}

// Merged returns one charge for each count: the dearest, where limits share one.
func Merged(charges []Charge) map[string]Charge {
	merged := map[string]Charge{}
	for _, c := range charges {
		if key := c.Key(); c.Price >= merged[key].Price {
			merged[key] = c
		}
	}
	return merged
}

func (s *Counts) write(charges []Charge, now time.Time) (claim Claim, err error) {
	for key, c := range Merged(charges) {
		dir := filepath.Join(s.Dir, key)
		path := filepath.Join(dir, fmt.Sprintf(useName, now.UnixNano(), c.Count, int64(c.Price), rand.Uint64()))
		claim = append(claim, path)
		if err := errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(path, nil, 0o600),
			durable.SyncDir(dir), durable.SyncDir(s.Dir), durable.SyncDir(filepath.Dir(s.Dir))); err != nil {
			return claim, fmt.Errorf("write the counts of publishes: %w", err)
		}
	}
	return claim, nil
}

// prune removes the uses whose period is over, and returns the rest but for the claim's own.
// It keeps one for an hour more, since another request may be judged by an earlier moment.
func (s *Counts) prune(c Charge, now time.Time, claim Claim) ([]Use, error) {
	key := c.Key()
	own := claim.nameIn(key)
	return s.read(c, func(name string, u Use) bool {
		if !c.Counts(u, now.Add(-time.Hour)) {
			_ = os.Remove(filepath.Join(s.Dir, key, name)) // another run may have been first
			return false
		}
		return name != own
	})
}
