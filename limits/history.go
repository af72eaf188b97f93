package limits

import (
	"bufio"
	"crypto/sha256"
	"hash"
	"maps"
	"slices"

	"github.com/tidwall/gjson"
)

// leastCounted is the size of history below which an earlier count saves too little to lean on.
const leastCounted = 16 << 10

// A fingerprint is long enough that no sender can make two histories hash alike.
type fingerprint [sha256.Size]byte

// A history is a call's conversation, as a fingerprint of each of its beginnings.
type history struct {
	hash  hash.Hash
	into  *bufio.Writer // spares each piece a copy of its own
	turns []turn
}

// A turn stands for a conversation up to and including one message.
type turn struct {
	fingerprint fingerprint
	bound       int64 // what a call's bound on input allows for those messages
}

// begin takes in the settings that decide how much of a conversation a server leaves out.
func (h *history) begin(model string, fields object) {
	h.hash = sha256.New()
	h.into = bufio.NewWriter(h.hash)
	h.add(model)
	for _, key := range []string{"thinking", "reasoning", "context_management", "truncation"} {
		h.add(fields[key].Raw)
	}
}

// add takes in pieces of JSON, which hold no NUL.
func (h *history) add(pieces ...string) {
	for _, piece := range pieces {
		_, _ = h.into.WriteString(piece) // it never fails
		_ = h.into.WriteByte(0)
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
	_ = h.into.Flush()
	h.turns = append(h.turns, turn{fingerprint(h.hash.Sum(nil)), bound})
}
