package limits

import (
	"bytes"
	"encoding/json"
	"strconv"

	"github.com/tidwall/gjson"
)

// maxMetered bounds a reply, or one line of a streamed one. Usage in a longer one is not read.
const maxMetered = 8 << 20

// A Meter reads the usage in one reply as it passes. It is not safe for concurrent use.
type Meter struct {
	byLine bool
	read   func(*Meter, []byte)

	pending  []byte
	overlong bool

	usage            Usage
	final            bool // the usage is the whole call's, though the reply has not ended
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
	if !m.overlong && !m.ended {
		m.read(m, m.pending)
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
	if !m.ended && !m.final || m.usage == (Usage{}) {
		return Usage{}, false
	}
	return m.usage, true
}

// RefusedMaxTokens reports whether the server asked for max_completion_tokens instead; see Terms.
func (m *Meter) RefusedMaxTokens() bool { return m.refusedMaxTokens }

func parseReply(data []byte) gjson.Result {
	if !json.Valid(data) {
		return gjson.Result{}
	}
	return gjson.ParseBytes(data)
}

func tokens(count gjson.Result) (int64, bool) {
	n, err := strconv.ParseUint(count.Raw, 10, 48)
	if err != nil {
		return 0, false
	}
	return int64(n), true
}
