// Package limits decides what a run may spend. It keeps the spend ledger, bounds the
// cost of a model call before it leaves, and reads the usage in the reply. It uses no network.
package limits

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"sbx/internal/money"
)

// Caps bound one run's spend, and that of all the person's runs in a UTC day.
// A nil cap is not set. A priced call needs at least one.
type Caps struct{ Run, Daily *money.Micros }

// Totals are what was charged, and what is held for calls that have not ended.
type Totals struct {
	Spent    money.Micros `json:"spent_usd"`
	Reserved money.Micros `json:"reserved_usd"`
}

func (t Totals) plus(u Totals) Totals {
	return Totals{Spent: min(t.Spent+u.Spent, money.Max), Reserved: t.Reserved + u.Reserved}
}

func (t Totals) committed() money.Micros { return t.Spent + t.Reserved }

// An OverBudgetError says that a cap leaves no room for a call.
type OverBudgetError struct {
	Daily           bool // the daily cap decided, not the run's
	Cap, Left, Need money.Micros
}

func (e *OverBudgetError) Error() string {
	name, raise := "the run's budget", "with --budget, or usd under [budget]"
	if e.Daily {
		name, raise = "the daily budget", "with daily_usd under [budget], or wait for the next UTC day"
	}
	return fmt.Sprintf("%s of %s has %s left, and this call could cost %s or more: raise it %s", name, e.Cap, e.Left, e.Need, raise)
}

// An Account is one run's part of the ledger. It is safe for concurrent use. Any
// process may read Totals, but only the one that holds the run's lock may do the rest.
type Account struct {
	ledger ledger
	run    string
	caps   Caps
	now    func() time.Time

	mu       sync.Mutex
	enrolled string // the last day under which this process listed the run
	written  bool
	closed   bool
}

// OpenAccount does no I/O. runID is unique among the person's runs, and safe as a file name.
func OpenAccount(ledgerDir, runID string, caps Caps) *Account {
	return &Account{ledger: ledger(ledgerDir), run: runID, caps: caps, now: time.Now}
}

// Capped reports whether any cap is set.
func (a *Account) Capped() bool { return a.caps.Run != nil || a.caps.Daily != nil }

// Totals returns the run's totals as they are on disk.
func (a *Account) Totals() (Totals, error) {
	b, err := a.ledger.read(a.run)
	if err != nil {
		return Totals{}, err
	}
	return b.total(), nil
}

// ForfeitOpen turns the holds that a dead supervisor left into spend, since their
// calls may have been billed. Call it before the first Reserve.
func (a *Account) ForfeitOpen() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	b, err := a.ledger.read(a.run)
	if err != nil || b.total().Reserved == 0 {
		return err
	}
	for day, t := range b.Days {
		b.Days[day] = Totals{Spent: min(t.committed(), money.Max)}
	}
	return a.ledger.write(a.run, b)
}

// Close refuses new holds. Those that are open can still be settled.
func (a *Account) Close() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.closed = true
	return nil
}

// A Hold is money set aside for one call.
type Hold struct {
	Amount  money.Micros
	account *Account
	day     string
	settled bool
}

// contestedTries bounds how often Reserve starts again after another run took the same room.
const contestedTries = 8

// Reserve holds as much as the caps leave, up to most, and returns once the hold is on
// disk. When they leave less than least, the error is an *OverBudgetError.
func (a *Account) Reserve(least, most money.Micros) (*Hold, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.closed:
		return nil, errors.New("the run's account is closed")
	case !a.Capped():
		return nil, errors.New("a priced call needs a cap: pass --budget, or set usd or daily_usd under [budget]")
	}
	day := a.now().UTC().Format(time.DateOnly)
	if a.enrolled != day {
		if err := a.ledger.enrol(a.run, day); err != nil {
			return nil, fmt.Errorf("write the spend ledger: %w", err)
		}
		a.enrolled = day
	}
	for try := 1; ; try++ {
		room, err := a.room(day, least)
		if err != nil {
			return nil, err
		}
		hold := &Hold{Amount: min(room, most), account: a, day: day}
		if err := a.add(day, Totals{Reserved: hold.Amount}); err != nil {
			return nil, err
		}
		if a.caps.Daily == nil {
			return hold, nil
		}
		// Every run writes its hold and only then looks at the others. Of two that
		// race for the same room, at least one therefore sees both holds, and yields.
		committed, err := a.ledger.committedOn(day)
		if err == nil && committed <= *a.caps.Daily {
			return hold, nil
		}
		if err := errors.Join(err, a.add(day, Totals{Reserved: -hold.Amount})); err != nil {
			return nil, err
		}
		if try == contestedTries {
			return nil, &OverBudgetError{Daily: true, Cap: *a.caps.Daily, Need: least}
		}
		time.Sleep(rand.N(time.Millisecond << try))
	}
}

// room returns what the tighter cap leaves, which is at least need.
func (a *Account) room(day string, need money.Micros) (money.Micros, error) {
	room := money.Max
	if limit := a.caps.Run; limit != nil {
		totals, err := a.Totals()
		if err != nil {
			return 0, err
		}
		if room = *limit - totals.committed(); room < need {
			return 0, &OverBudgetError{Cap: *limit, Left: max(room, 0), Need: need}
		}
	}
	if limit := a.caps.Daily; limit != nil {
		committed, err := a.ledger.committedOn(day)
		if err != nil {
			return 0, err
		}
		if room = min(room, *limit-committed); room < need {
			return 0, &OverBudgetError{Daily: true, Cap: *limit, Left: max(room, 0), Need: need}
		}
	}
	return room, nil
}

// add changes the balance on disk. The caller holds a.mu.
func (a *Account) add(day string, change Totals) error {
	b, err := a.ledger.read(a.run)
	if err != nil {
		return err
	}
	after := b.Days[day].plus(change)
	if a.written && len(b.Days) == 0 || after.Reserved < 0 {
		return fmt.Errorf("the spend ledger %s was removed or replaced during the run", a.ledger.runPath(a.run))
	}
	b.Days[day] = after
	if err := a.ledger.write(a.run, b); err != nil {
		return err
	}
	a.written = true
	return nil
}

// Settle releases the hold and charges cost, even when that is more than was held.
// Only the first call counts. When it fails, the hold stays.
func (h *Hold) Settle(cost money.Micros) error {
	h.account.mu.Lock()
	defer h.account.mu.Unlock()
	if h.settled {
		return nil
	}
	h.settled = true
	return h.account.add(h.day, Totals{Spent: cost, Reserved: -h.Amount})
}
