package gates

import (
	"crypto/sha256"
	"slices"

	"sbx/internal/lazy"
)

// The steps in a row with nothing new after which a worker is warned, and after which it has stalled.
const (
	StaleWarning = 4
	StaleLimit   = 12
)

// A Watch notices steps that do what an earlier one did, and see what it saw. The zero Watch is ready.
type Watch struct {
	seen  [][sha256.Size]byte
	stale int
}

// noise is what differs between two runs of one failing test.
var noise = lazy.Regexp(`\d+\.\d+ ?(?:[mµn]?s|sec|seconds)\b|\d+ ?ms\b|duration_ms:? [\d.]+|0x[0-9a-f]{6,}|/tmp/[\w.-]+`)

// Note takes a step's gist, and returns how many steps in a row have now brought nothing new.
func (w *Watch) Note(gist string, failed bool) int {
	const remembered = 32
	if failed {
		gist = noise().ReplaceAllString(gist, "")
	}
	sum := sha256.Sum256([]byte(gist))
	if w.stale++; !slices.Contains(w.seen, sum) {
		w.stale = 0
	}
	w.seen = append(w.seen[max(0, len(w.seen)-remembered):], sum)
	return w.stale
}
