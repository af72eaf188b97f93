package egress

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"
)

// maxPath bounds a path as it is sent.
const maxPath = 8 << 10

// A urlPath is a path as it is sent, and the ways in which a server may read it.
// An allow rule must match both strict readings; for a deny rule the loose one is enough.
type urlPath struct {
	escaped  string
	segments []string // split at slashes, then decoded
	decoded  []string // decoded, then split at slashes
	loose    []string // also split at backslashes, in lower case, with no ;parameters or empty segments
}

// parsePath reads an escaped path. It refuses one that could lead out of where it seems to lead.
func parsePath(raw string) (urlPath, error) {
	if raw == "" {
		raw = "/"
	}
	p := urlPath{escaped: escapeStray(raw)}
	if len(p.escaped) > maxPath {
		return p, fmt.Errorf("the path is longer than %d bytes", maxPath)
	}
	for strings.Contains(p.escaped, "/./") { // as apt sends for a flat repository
		p.escaped = strings.ReplaceAll(p.escaped, "/./", "/")
	}
	rest, rooted := strings.CutPrefix(p.escaped, "/")
	if !rooted {
		return p, errors.New("the path does not begin with a slash")
	}
	n := strings.Count(rest, "/") + 1
	room := make([]string, 3*n) // one allocation serves the usual path
	p.segments, p.decoded, p.loose = room[:0:n], room[n:n:2*n], room[2*n:2*n]
	for segment := range strings.SplitSeq(rest, "/") {
		plain, err := url.PathUnescape(segment)
		if err != nil || strings.ContainsFunc(plain, unicode.IsControl) {
			return p, errors.New("the path has a bad escape or a control character")
		}
		p.segments = append(p.segments, plain)
		p.decoded = slices.AppendSeq(p.decoded, strings.SplitSeq(plain, "/"))
		if twice, err := url.PathUnescape(plain); err == nil {
			plain = twice
		}
		for part := range strings.FieldsFuncSeq(strings.ToLower(plain), func(r rune) bool { return r == '/' || r == '\\' }) {
			if part, _, _ = strings.Cut(part, ";"); part != "" {
				p.loose = append(p.loose, part)
			}
		}
	}
	if slices.Contains(p.loose, ".") || slices.Contains(p.loose, "..") {
		return p, errors.New("the path has a . or .. segment")
	}
	return p, nil
}

// escapeStray escapes the bytes that would make net/url encode the whole path afresh,
// which turns %2F into a slash.
func escapeStray(raw string) string {
	stray := func(c rune) bool {
		return c <= ' ' || c >= unicode.MaxASCII || strings.ContainsRune("\"#<>?\\^`{|}", c)
	}
	if !strings.ContainsFunc(raw, stray) {
		return raw
	}
	var out strings.Builder
	for _, c := range []byte(raw) {
		if stray(rune(c)) {
			fmt.Fprintf(&out, "%%%02X", c)
		} else {
			out.WriteByte(c)
		}
	}
	return out.String()
}

// sentPath returns u's path as its sender wrote it.
func sentPath(u *url.URL) string {
	if u.RawPath != "" {
		return u.RawPath
	}
	return u.EscapedPath()
}

// matchSegments matches a pattern in which ** is any number of segments, and * any part of one.
func matchSegments(pattern, segments []string) bool {
	return matchWild(pattern, segments, "**", func(want, got string) bool {
		return matchWild([]byte(want), []byte(got), '*', func(a, b byte) bool { return a == b })
	})
}

// matchWild matches a sequence in which wild stands for any run, in time bounded by the product of the lengths.
func matchWild[T comparable](pattern, items []T, wild T, match func(want, got T) bool) bool {
	p, i, afterWild, resume := 0, 0, -1, 0
	for i < len(items) {
		switch {
		case p < len(pattern) && pattern[p] == wild:
			p++
			afterWild, resume = p, i
		case p < len(pattern) && match(pattern[p], items[i]):
			p, i = p+1, i+1
		case afterWild >= 0:
			resume++
			p, i = afterWild, resume
		default:
			return false
		}
	}
	return !slices.ContainsFunc(pattern[p:], func(rest T) bool { return rest != wild })
}
