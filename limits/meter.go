package limits

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"

	"sbx/internal/money"
)

// maxMetered bounds a reply, or one line of a streamed one. Usage in a longer one is not read.
const maxMetered = 8 << 20

// maxCount bounds a count of tokens in a reply.
const maxCount = 1 << 48

// A Meter reads the usage in one reply as it passes. It is not safe for concurrent use.
type Meter struct {
	byLine bool
	events bool // the lines are server-sent events
	read   func(*Meter, []byte)

	pending  []byte
	overlong bool

	counts           map[string]int64 // by their keys, for a format that reports each apart
	finished         int64            // of the replies that were asked for
	usage            Usage
	final            bool // the usage is the whole call's, though the reply has not ended
	running          bool // it is not, even if the reply ends
	ended            bool
	refusedMaxTokens bool
}

// Feed takes the next bytes of the reply.
func (m *Meter) Feed(data []byte) {
	for m.byLine {
		line, rest, whole := bytes.Cut(data, []byte("\n"))
		if !whole {
			break
		}
		m.keep(line)
		m.flush()
		data = rest
	}
	m.keep(data)
}

func (m *Meter) keep(data []byte) {
	if m.overlong = m.overlong || len(m.pending)+len(data) > maxMetered; !m.overlong {
		m.pending = append(m.pending, data...)
	}
}

func (m *Meter) flush() {
	data, isData := m.pending, true
	if m.events {
		data, isData = bytes.CutPrefix(data, []byte("data:"))
	}
	if isData && !m.overlong && !m.ended {
		m.read(m, bytes.TrimSpace(data))
	}
	if m.overlong && !m.ended && !m.final { // the line may have held a later count
		m.usage = Usage{}
	}
	m.pending, m.overlong = m.pending[:0], false
}

// End says that the whole reply has come. It is not called for one that was cut.
func (m *Meter) End() {
	m.flush()
	m.ended = true
}

// Ended reports whether the reply is over, which a stream says before its last byte.
func (m *Meter) Ended() bool { return m.ended }

// Usage returns the whole call's usage, if the server reported it. A count of nothing is no report.
func (m *Meter) Usage() (Usage, bool) {
	if m.running || !m.ended && !m.final || m.usage.Input+m.usage.Output == 0 {
		return Usage{}, false
	}
	return m.usage, true
}

// RefusedMaxTokens reports whether the server asked for max_completion_tokens instead; see Quirks.
func (m *Meter) RefusedMaxTokens() bool { return m.refusedMaxTokens }

// parseReply returns nothing for data that has none of the keys, which spares most events their parsing.
func parseReply(data []byte, keys ...string) gjson.Result {
	if !slices.ContainsFunc(keys, func(key string) bool { return bytes.Contains(data, []byte(key)) }) || !json.Valid(data) {
		return gjson.Result{}
	}
	return gjson.ParseBytes(data)
}

func tokens(count gjson.Result) (int64, bool) {
	n, err := strconv.ParseUint(count.Raw, 10, 64)
	if err != nil || n > maxCount {
		return 0, false
	}
	return int64(n), true
}

// part returns zero for a count that is left out.
func part(usage gjson.Result, path string) int64 {
	n, _ := tokens(usage.Get(path))
	return n
}

// readOpenAIUsage reads the usage of a reply in either of OpenAI's formats, which differ in what they call the counts.
func (m *Meter) readOpenAIUsage(reply gjson.Result, inputKey, outputKey string) bool {
	usage := reply.Get("usage")
	input, hasInput := tokens(usage.Get(inputKey))
	output, hasOutput := tokens(usage.Get(outputKey))
	if !hasInput || !hasOutput {
		return false
	}
	details := usage.Get(inputKey + "_details")
	m.usage = Usage{
		Input: input, Output: output, CacheRead: part(details, "cached_tokens"), CacheWrite: part(details, "cache_write_tokens"),
		tier: reply.Get("service_tier").Str, billed: dollars(usage.Get("cost")),
	}.withCacheInInput()
	// Some providers count reasoning in the total alone.
	m.usage.Output = max(output, part(usage, "total_tokens")-m.usage.Input)
	if usage.Get("is_byok").Bool() { // the cost is then only OpenRouter's own fee
		upstream := dollars(usage.Get("cost_details.upstream_inference_cost"))
		if m.usage.billed = min(m.usage.billed+upstream, money.Max); upstream == 0 {
			m.usage.billed = 0
		}
	}
	return true
}

// dollars rounds a reported cost up, but not the noise in a binary fraction.
func dollars(cost gjson.Result) money.Micros {
	if cost.Type != gjson.Number || cost.Num <= 0 {
		return 0
	}
	return money.Micros(min(math.Ceil(cost.Num*float64(money.Dollar)-1e-6), float64(money.Max)))
}
