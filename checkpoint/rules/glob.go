// Package rules reads gitignore and gitattributes files, and matches paths as git does.
//
// Paths are relative, with slashes. The path of a folder that holds rules is empty or ends in a slash.
package rules

import (
	"slices"
	"strings"
)

// A byteSet has a bit for each byte that one position of a name may hold.
type byteSet [4]uint64

func (s *byteSet) add(low, high byte) {
	for b := int(low); b <= int(high); b++ {
		s[b/64] |= 1 << (b % 64)
	}
}

func (s *byteSet) has(b byte) bool { return s[b/64]&(1<<(b%64)) != 0 }

func everyByte() byteSet { return byteSet{^uint64(0), ^uint64(0), ^uint64(0), ^uint64(0)} }

// A token is a star, a set or a literal byte.
type token struct {
	set     *byteSet
	star    bool
	literal byte
}

func (t token) matches(b byte) bool {
	if t.set != nil {
		return t.set.has(b)
	}
	return t.literal == b
}

// A segment matches one name, or, if deep, any number of them.
type segment struct {
	tokens []token
	deep   bool
}

func (s segment) endings() (set byteSet) {
	if len(s.tokens) == 0 || s.tokens[len(s.tokens)-1].star {
		return everyByte()
	}
	last := s.tokens[len(s.tokens)-1]
	if last.set != nil {
		return *last.set
	}
	set.add(last.literal, last.literal)
	return set
}

func (s segment) matches(name string) bool {
	return wildcard(len(s.tokens), len(name),
		func(i int) bool { return s.tokens[i].star },
		func(i, at int) bool { return s.tokens[i].matches(name[at]) })
}

// wildcard matches a sequence against a pattern in which stars stand for any run.
// Only the latest star ever needs to take more, so the time is at most quadratic.
func wildcard(patternLength, length int, isStar func(i int) bool, matches func(i, at int) bool) bool {
	i, star, taken := 0, -1, 0
	for at := 0; at < length; {
		switch {
		case i < patternLength && isStar(i):
			star, taken, i = i, at, i+1
		case i < patternLength && matches(i, at):
			i, at = i+1, at+1
		case star < 0:
			return false
		default:
			taken++
			i, at = star+1, taken
		}
	}
	for i < patternLength && isStar(i) {
		i++
	}
	return i == patternLength
}

// compile returns nil for a malformed glob, which matches nothing.
func compile(glob string) []segment {
	segments := []segment{{}}
	for glob != "" {
		t := token{literal: glob[0]}
		switch glob = glob[1:]; t.literal {
		case '*':
			t.star = true
		case '?':
			t.set = new(everyByte())
		case '[':
			if t.set, glob = compileSet(glob); t.set == nil {
				return nil
			}
		case '\\':
			if glob == "" {
				return nil
			}
			t.literal, glob = glob[0], glob[1:]
		}
		if last := &segments[len(segments)-1]; t.literal == '/' {
			segments = append(segments, segment{})
		} else {
			last.tokens = append(last.tokens, t)
		}
	}
	for i, s := range segments {
		segments[i].deep = len(s.tokens) > 1 && !slices.ContainsFunc(s.tokens, func(t token) bool { return !t.star })
	}
	// At the end, two stars stand for at least one name.
	if segments[len(segments)-1].deep {
		segments = append(segments, segment{tokens: []token{{star: true}}})
	}
	return segments
}

// compileSet reads what follows an opening bracket.
func compileSet(glob string) (set *byteSet, rest string) {
	set = new(byteSet)
	negated := strings.HasPrefix(glob, "!") || strings.HasPrefix(glob, "^")
	if negated {
		glob = glob[1:]
	}
	take := func() (b byte) {
		if len(glob) > 1 && glob[0] == '\\' {
			glob = glob[1:]
		}
		b, glob = glob[0], glob[1:]
		return b
	}
	for first := true; first || !strings.HasPrefix(glob, "]"); first = false {
		if glob == "" {
			return nil, ""
		}
		if class, _, closed := strings.Cut(glob[:min(len(glob), len("[:xdigit:]"))], "]"); closed && len(class) > 2 && strings.HasPrefix(class, "[:") && strings.HasSuffix(class, ":") {
			ranges := classRanges(class[2 : len(class)-1])
			if ranges == "" {
				return nil, ""
			}
			for i := 0; i < len(ranges); i += 2 {
				set.add(ranges[i], ranges[i+1])
			}
			glob = glob[len(class)+1:]
			continue
		}
		low := take()
		set.add(low, low)
		if len(glob) > 1 && glob[0] == '-' && glob[1] != ']' {
			glob = glob[1:]
			set.add(low, take())
		}
	}
	if negated {
		for i := range set {
			set[i] = ^set[i]
		}
	}
	return set, glob[1:]
}

// classRanges returns the first and last byte of each range in a POSIX class.
func classRanges(name string) string {
	return map[string]string{
		"alnum": "09AZaz", "alpha": "AZaz", "blank": "  \t\t", "cntrl": "\x00\x1f\x7f\x7f", "digit": "09", "graph": "!~",
		"lower": "az", "print": " ~", "punct": "!/:@[`{~", "space": "  \t\n\r\r", "upper": "AZ", "xdigit": "09AFaf",
	}[name]
}
