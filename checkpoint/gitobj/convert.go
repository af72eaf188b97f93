package gitobj

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"strings"
)

// A Conversion is what git does to a file on its way into a repository.
type Conversion byte

// The conversions.
const (
	Verbatim Conversion = iota
	Text                // CRLF becomes LF
	AutoText            // the same, unless the file looks binary
	LFS                 // a pointer takes the file's place
	Foreign             // a filter, an encoding or keywords, which sbx does not apply
)

// Apply returns content as git would store it.
func (c Conversion) Apply(content Content) (Content, error) {
	switch c {
	case Text, AutoText:
		stats, err := measure(content)
		if err != nil || stats.crlf == 0 || c == AutoText && stats.binary() {
			return content, err
		}
		return Content{content.Size - stats.crlf, func(out io.Writer) error {
			stripper := lineEndStripper{out: out}
			if err := content.Write(&stripper); err != nil {
				return err
			}
			_, err := out.Write(stripper.held)
			return err
		}}, nil
	case LFS:
		id, err := lfsObject(content)
		if id == "" {
			return content, err
		}
		return Bytes(fmt.Appendf(nil, "%soid sha256:%s\nsize %d\n", lfsVersion, id, content.Size)), err
	}
	return content, nil
}

const lfsVersion = "version https://git-lfs.github.com/spec/v1\n"

// lfsObject returns the id under which LFS keeps content, or "" if that is empty or a pointer already.
func lfsObject(content Content) (string, error) {
	if _, isPointer, err := LFSPointer(content); isPointer || content.Size == 0 || err != nil {
		return "", err
	}
	sum := sha256.New()
	err := content.Write(sum)
	return fmt.Sprintf("%x", sum.Sum(nil)), err
}

// LFSPointer reports whether content is a pointer, and returns the id in it, or "" if it has no valid one.
func LFSPointer(content Content) (id string, isPointer bool, err error) {
	if content.Size >= 1024 {
		return "", false, nil
	}
	data, err := content.Read()
	if err != nil || !bytes.HasPrefix(data, []byte(lfsVersion)) {
		return "", false, err
	}
	_, rest, _ := strings.Cut(string(data), "\noid sha256:")
	if id, _, _ = strings.Cut(rest, "\n"); !SHA256.Valid(id) {
		id = ""
	}
	return id, true, nil
}

// LFSPath returns where a git folder keeps an object of LFS.
func LFSPath(id string) string { return "lfs/objects/" + id[:2] + "/" + id[2:4] + "/" + id }

// IsCRLFText reports whether content is text with CRLF in it. Once such a file is committed, AutoText spares it.
func IsCRLFText(content Content) (bool, error) {
	stats, err := measure(content)
	return stats.crlf > 0 && !stats.binary(), err
}

type textStats struct {
	counts [256]int64
	crlf   int64
	last   byte
}

// A crFinder notes whether a CR was written to it.
type crFinder bool

func (found *crFinder) Write(data []byte) (int, error) {
	*found = *found || bytes.IndexByte(data, '\r') >= 0
	return len(data), nil
}

// measure counts nothing in content that has no CR, as most has.
func measure(content Content) (*textStats, error) {
	stats, hasCR := new(textStats), crFinder(false)
	if err := content.Write(&hasCR); err != nil || !hasCR {
		return stats, err
	}
	return stats, content.Write(stats)
}

func (s *textStats) Write(data []byte) (int, error) {
	for _, b := range data {
		s.counts[b]++
		if b == '\n' && s.last == '\r' {
			s.crlf++
		}
		s.last = b
	}
	return len(data), nil
}

// binary is git's guess: a NUL, a CR alone, or over one control byte in 128.
func (s *textStats) binary() bool {
	var printable, control int64
	for b, count := range s.counts {
		switch {
		case b == '\r' || b == '\n':
		case b >= ' ' && b != 0x7f || b == '\b' || b == '\t' || b == '\f' || b == 0x1b:
			printable += count
		default:
			control += count
		}
	}
	if s.last == 0x1a { // the end-of-file mark of DOS
		control--
	}
	return s.counts[0] > 0 || s.counts['\r'] > s.crlf || printable>>7 < control
}

type lineEndStripper struct {
	out  io.Writer
	held []byte // a CR that ended the last write
}

func (s *lineEndStripper) Write(data []byte) (int, error) {
	text, endsInCR := bytes.CutSuffix(append(s.held, data...), []byte("\r"))
	if s.held = nil; endsInCR {
		s.held = []byte("\r")
	}
	_, err := s.out.Write(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")))
	return len(data), err
}
