package checkpoint

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"sbx/checkpoint/tree"
	"sbx/internal/paths"
)

const (
	// reserve is what a run leaves free on a disk, or else a quarter of what was free at its start.
	reserve = 1 << 30
	// headroom lets a run that starts over its quota be used to delete files.
	headroom = 1 << 20
	// recount is how long the disks' own figures are trusted. What others free can hide a run's growth there.
	recount = time.Minute
	// recountPerName shortens that after a step, to some fifty times what a count takes.
	recountPerName = 100 * time.Microsecond
)

// An Allowance is how much some folders may take together.
type Allowance struct {
	Folders []string
	Quota   int64 // as resources.disk sets it
	Growth  int64 // about what they may gain, if Quota is zero
	// For the error: what they hold, in the plural, and what to do.
	Files, Remedy string
}

// A Meter keeps what a run writes within bounds. It walks the folders only if
// their disks have filled by enough to pass their quota. It is safe for concurrent use.
type Meter struct {
	Allowance

	mu      sync.Mutex
	disks   []disk
	allowed int64
	used    int64 // as of counted
	grown   int64 // the most that can have been added since
	net     int64 // how much fuller the disks are since
	stirred bool  // their figures have changed since
	names   int64
	counted time.Time
}

type disk struct {
	path         string
	floor, taken int64
}

// NewMeter starts from the folders as they are.
func NewMeter(ctx context.Context, a Allowance) *Meter {
	m := &Meter{Allowance: a}
	devices := map[uint64]bool{}
	for _, folder := range m.Folders {
		var st unix.Stat_t
		if space, ok := paths.DiskSpace(folder); ok && unix.Stat(folder, &st) == nil && !devices[st.Dev] {
			devices[st.Dev], m.disks = true, append(m.disks, disk{folder, min(reserve, space.Free/4), space.Taken})
		}
	}
	if m.allowed = m.Quota; m.Quota > 0 {
		if m.count(ctx); m.used > m.Quota {
			m.allowed = m.used + headroom
		}
	}
	return m
}

// Check returns an error if the run must halt.
func (m *Meter) Check(ctx context.Context) error { return m.check(ctx, false) }

// CheckStep is Check for when the run has just been at work.
func (m *Meter) CheckStep(ctx context.Context) error { return m.check(ctx, true) }

func (m *Meter) check(ctx context.Context, stepped bool) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for i := range m.disks {
		d := &m.disks[i]
		space, ok := paths.DiskSpace(d.path)
		if !ok {
			continue
		}
		free, taken := space.Free, space.Taken
		if free < d.floor {
			return fmt.Errorf("the disk of %s has only %s of space left: free some, as with `sbx gc` or `sbx rm`, and start again", d.path, mebibytes(free))
		}
		m.stirred = m.stirred || taken != d.taken
		m.grown, m.net, d.taken = m.grown+max(0, taken-d.taken), m.net+taken-d.taken, taken
	}
	// Few runs come this far, so the others are spared the first count.
	if m.allowed == 0 && m.grown > m.Growth/16 {
		gained := max(m.net, 0)
		m.count(ctx)
		m.allowed = max(m.used-gained, 0) + m.Growth
	}
	age := time.Since(m.counted)
	stale := m.stirred && age > recount || stepped && age > min(recount, time.Duration(m.names)*recountPerName)
	if m.allowed > 0 && (m.used+m.grown > m.allowed || stale) {
		if m.count(ctx); m.used > m.allowed && m.Quota == 0 {
			return fmt.Errorf("%s have grown by over %s, to %s: %s", m.Files, mebibytes(m.Growth), mebibytes(m.used), m.Remedy)
		} else if m.used > m.allowed {
			return fmt.Errorf("%s take %s, and resources.disk allows %s: %s", m.Files, mebibytes(m.used), mebibytes(m.Quota), m.Remedy)
		}
	}
	return nil
}

// Room returns how many bytes can be written before Check could fail.
func (m *Meter) Room() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	room := cmp.Or(m.allowed, m.Growth) - m.used - m.grown
	for _, d := range m.disks {
		if space, ok := paths.DiskSpace(d.path); ok {
			room = min(room, space.Free-d.floor)
		}
	}
	return room
}

func (m *Meter) count(ctx context.Context) {
	var seen, guess int64
	m.names = 0
	for _, folder := range m.Folders {
		bytes, names, whole := tree.Usage(ctx, folder)
		m.names += names
		// All that the disks gained may lie in a folder that denies its owner.
		if seen += bytes; !whole {
			guess = m.used + m.net
		}
	}
	m.used, m.grown, m.net, m.stirred, m.counted = max(seen, guess), 0, 0, false, time.Now()
}
