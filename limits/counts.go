package limits

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

const (
	maxCounts = 4096
	// countLine begins with its format. A line that a crash tore does not scan.
	countLine = "1 %x %d.\n"
)

// Counts are the input tokens that one server reported for earlier calls. A call that carries on such
// a conversation needs no more than that count for the part that it repeats. They are kept for a resume
// or a fork as far as that works: without one, a call only holds more.
type Counts struct {
	path  string
	mu    sync.Mutex
	input map[fingerprint]int64
}

// Counts does no I/O. It returns nil for no account.
func (a *Account) Counts(endpoint string) *Counts {
	if a == nil {
		return nil
	}
	return &Counts{path: filepath.Join(string(a.ledger), "counts", cmp.Or(a.caps.Origin, a.run)+"-"+checksum([]byte(endpoint))[:16])}
}

// load is called with c.mu held.
func (c *Counts) load() {
	if c.input != nil {
		return
	}
	c.input = map[fingerprint]int64{}
	data, _ := os.ReadFile(c.path)
	for line := range strings.Lines(string(data)) {
		var of []byte
		var input int64
		if _, err := fmt.Sscanf(line, countLine, &of, &input); err == nil && len(of) == len(fingerprint{}) && input > 0 {
			c.input[fingerprint(of)] = max(c.input[fingerprint(of)], input)
		}
	}
}

func (c *Counts) learn(h *history, input int64) {
	if c == nil || !h.isWorthCounting() {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.load()
	whole, flags := h.fingerprints()[len(h.turns)-1], os.O_WRONLY|os.O_CREATE|os.O_APPEND
	if input <= c.input[whole] {
		return
	}
	if len(c.input) >= maxCounts {
		clear(c.input)
		flags |= os.O_TRUNC
	}
	c.input[whole] = input
	_ = os.MkdirAll(filepath.Dir(c.path), 0o700)
	if file, err := os.OpenFile(c.path, flags, 0o600); err == nil {
		_, _ = fmt.Fprintf(file, countLine, whole[:], input)
		_ = file.Close()
	}
}

// saving returns how far the bound on h is above the count of its longest beginning that has one.
func (c *Counts) saving(h *history) int64 {
	if c == nil {
		return 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.load()
	for i, of := range slices.Backward(h.fingerprints()) {
		if input, known := c.input[of]; known {
			return max(h.turns[i].bound-input, 0)
		}
	}
	return 0
}
