package limits

import (
	"bufio"
	"crypto/sha256"
	"maps"
	"slices"
	"sync"

	"github.com/tidwall/gjson"
)

// leastCounted is the size of history below which an earlier count saves too little to lean on.
const leastCounted = 16 << 10

// A fingerprint is long enough that no sender can make two histories hash alike.
type fingerprint [sha256.Size]byte

// maxPieces bounds a history. Of a longer one, only the beginning is recognised.
const maxPieces = 1 << 17

// A history is a call's conversation. Each of its beginnings has a fingerprint, which is worked out only when asked for.
type history struct {
	pieces       []string
	turns        []turn
	cut          bool
	fingerprints func() []fingerprint // one for each turn
}

// A turn stands for a conversation up to and including one message.
type turn struct {
	pieces int
	bound  int64 // what a call's bound on input allows for those messages
}

// begin takes in the settings that decide how much of a conversation a server leaves out.
func (h *history) begin(model string, fields object) {
	h.fingerprints = sync.OnceValue(h.hash)
	h.add(model)
	for _, key := range []string{"thinking", "reasoning", "context_management", "truncation"} {
		h.add(fields[key].Raw)
	}
}

// add takes in pieces of JSON, which hold no NUL.
func (h *history) add(pieces ...string) {
	if h.cut = h.cut || len(h.pieces) > maxPieces; !h.cut {
		h.pieces = append(h.pieces, pieces...)
	}
}

// addBlock leaves out the cache mark, which moves from call to call.
func (h *history) addBlock(block object) {
	for _, key := range slices.Sorted(maps.Keys(block)) {
		if key != "cache_control" {
			h.add(key, block[key].Raw)
		}
	}
}

// addText takes text in as the block that it stands for.
func (h *history) addText(text gjson.Result) { h.add("text", text.Raw, "type", `"text"`) }

func (h *history) endTurn(bound int64) {
	if len(h.turns) > 0 {
		bound += h.turns[len(h.turns)-1].bound
	}
	if h.add(""); !h.cut {
		h.turns = append(h.turns, turn{len(h.pieces), bound})
	}
}

// isWorthCounting is false for a history that is cut, since a count is of the whole.
func (h *history) isWorthCounting() bool {
	return !h.cut && len(h.turns) > 0 && h.turns[len(h.turns)-1].bound >= leastCounted
}

func (h *history) hash() (all []fingerprint) {
	sum, done := sha256.New(), 0
	into := bufio.NewWriter(sum) // none of its calls can fail
	for _, t := range h.turns {
		for _, piece := range h.pieces[done:t.pieces] {
			_, _ = into.WriteString(piece)
			_ = into.WriteByte(0)
		}
		_ = into.Flush()
		all, done = append(all, fingerprint(sum.Sum(nil))), t.pieces
	}
	return all
}
