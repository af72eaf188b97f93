package egress

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// shortSecret is the length below which a secret, such as "ollama", is likely to be an ordinary word too.
const shortSecret = 8

// A mask is the texts that must not reach the agent. Each is overwritten by as many stars, so lengths hold.
type mask [][]byte

// with adds the forms in which a server may give value back. A short value is hidden in
// a good reply only as a credential, because hiding every such word would corrupt the reply.
func (m mask) with(value string, failed bool) mask {
	if len(value) < shortSecret && !failed {
		return append(m, []byte("Bearer "+value))
	}
	quoted, _ := json.Marshal(value) // a string always encodes
	inJSON := string(quoted[1 : len(quoted)-1])
	forms := []string{
		value, inJSON, strings.ReplaceAll(inJSON, "/", `\/`), url.QueryEscape(value),
		base64.RawStdEncoding.EncodeToString([]byte(value)),
	}
	slices.Sort(forms)
	for _, form := range slices.Compact(forms) {
		m = append(m, []byte(form))
	}
	return m
}

func (m mask) apply(data []byte) {
	if !slices.ContainsFunc(m, func(hidden []byte) bool { return bytes.Contains(data, hidden) }) {
		return
	}
	// One text may lie within another, so all are looked for in the original.
	original := bytes.Clone(data)
	for _, hidden := range m {
		for at := 0; ; at += len(hidden) {
			found := bytes.Index(original[at:], hidden)
			if found < 0 {
				break
			}
			at += found
			copy(data[at:], bytes.Repeat([]byte("*"), len(hidden)))
		}
	}
}

func (m mask) text(s string) string {
	data := []byte(s)
	m.apply(data)
	return string(data)
}

func (m mask) header(header http.Header) {
	if len(m) == 0 {
		return
	}
	for name, values := range header {
		if slices.ContainsFunc(m, func(hidden []byte) bool {
			return len(hidden) >= shortSecret && strings.Contains(strings.ToLower(name), strings.ToLower(string(hidden)))
		}) {
			delete(header, name)
		}
		for i, value := range values {
			values[i] = m.text(value)
		}
	}
}

// undecided returns how many bytes at the end of data could be the start of a hidden text.
func (m mask) undecided(data []byte) (longest int) {
	for _, hidden := range m {
		for n := min(len(hidden)-1, len(data)); n > longest; n-- {
			if tail := data[len(data)-n:]; tail[0] == hidden[0] && bytes.HasPrefix(hidden, tail) {
				longest = n
			}
		}
	}
	return longest
}

// A maskedReader holds back only what may be the start of a secret, so events still pass as they come.
type maskedReader struct {
	source io.Reader
	mask   mask
	held   []byte // as it came
	shown  []byte // held, with what is known to be hidden overwritten
	ready  []byte
	err    error
}

func (r *maskedReader) Read(p []byte) (int, error) {
	for len(r.ready) == 0 && r.err == nil && len(p) > 0 {
		var n int
		n, r.err = r.source.Read(p)
		r.held = append(r.held, p[:n]...)
		out := bytes.Clone(r.held)
		r.mask.apply(out)
		for i, c := range r.shown {
			if c == '*' {
				out[i] = c
			}
		}
		cut := len(out)
		if !errors.Is(r.err, io.EOF) {
			cut -= r.mask.undecided(r.held)
		}
		r.ready, r.shown, r.held = out[:cut], out[cut:], append(r.held[:0], r.held[cut:]...)
	}
	n := copy(p, r.ready)
	if r.ready = r.ready[n:]; len(r.ready) > 0 {
		return n, nil
	}
	return n, r.err
}
