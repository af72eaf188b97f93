package limits

import (
	"hash/maphash"
	"maps"
	"slices"
	"sync"

	"github.com/tidwall/gjson"
)

const (
	maxCounts = 4096
	// leastCounted is the size of history below which an earlier count saves too little to lean on.
	leastCounted = 16 << 10
)

// historySeed is this process's secret, so that no sender can make two histories hash alike.
var historySeed = sync.OnceValue(maphash.MakeSeed)

// A history is a call's conversation, as a fingerprint of each of its beginnings.
type history struct {
	hash  maphash.Hash
	turns []turn
}

// A turn stands for a conversation up to and including one message.
type turn struct {
	fingerprint uint64
	bound       int64 // what a call's bound on input allows for those messages
}

// begin takes in the settings that decide how much of a conversation a server leaves out.
func (h *history) begin(model string, fields object) {
	h.hash.SetSeed(historySeed())
	h.add(model)
	for _, key := range []string{"thinking", "reasoning", "context_management", "truncation"} {
		h.add(fields[key].Raw)
	}
}

// add takes in pieces of JSON, which hold no NUL.
func (h *history) add(pieces ...string) {
	for _, piece := range pieces {
		_, _ = h.hash.WriteString(piece) // it never fails
		_ = h.hash.WriteByte(0)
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
	h.add("")
	h.turns = append(h.turns, turn{h.hash.Sum64(), bound})
}

// Counts are the input tokens that one server reported for earlier calls. A call that carries
// on such a conversation needs no more than that count for the part that it repeats.
type Counts struct {
	mu    sync.Mutex
	input map[uint64]int64
}

func (c *Counts) learn(h *history, input int64) {
	if c == nil || len(h.turns) == 0 || h.turns[len(h.turns)-1].bound < leastCounted || input == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.input == nil || len(c.input) == maxCounts {
		c.input = map[uint64]int64{}
	}
	whole := h.turns[len(h.turns)-1].fingerprint
	c.input[whole] = max(c.input[whole], input)
}

// saving returns how far the bound on h is above what is known of it.
func (c *Counts) saving(h *history) (most int64) {
	if c == nil {
		return 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, t := range h.turns {
		if input, known := c.input[t.fingerprint]; known {
			most = max(most, t.bound-input)
		}
	}
	return most
}
