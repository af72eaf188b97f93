package publish

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"sbx/internal/record"
)

const (
	maxUpdates = 100
	maxOptions = 32
	// maxPushStart bounds the commands and the commits of a push. Its trees and files come after them, and are not read.
	maxPushStart = 64 << 20
)

// A Push is the start of a request to git-receive-pack.
type Push struct {
	Updates      []record.RefUpdate
	Options      []string
	capabilities []string
	idDigits     int
	pack         *bufio.Reader
}

// ReadPush reads up to the pack. With an error, the Push has the updates that came before it.
func ReadPush(body io.Reader) (*Push, error) {
	start := &io.LimitedReader{R: body, N: maxPushStart}
	p := &Push{pack: bufio.NewReader(start)}
	if err := readSection(p.pack, p.addCommand); err != nil {
		return p, err
	}
	// Whatever the capabilities say, a server could take for options only what is not a pack.
	switch next, _ := p.pack.Peek(len(packMark)); {
	case len(next) == 0 && start.N == 0:
		return p, fmt.Errorf("the commands of a push take under %d MiB", maxPushStart>>20)
	case len(next) == 0, string(next) == packMark:
		return p, nil
	}
	return p, readSection(p.pack, func(option string) error {
		if len(p.Options) == maxOptions || len(option) > maxName {
			return fmt.Errorf("a push has at most %d options of %d bytes", maxOptions, maxName)
		}
		p.Options = append(p.Options, option)
		return nil
	})
}

func (p *Push) addCommand(line string) error {
	if id, isShallow := strings.CutPrefix(line, "shallow "); isShallow && isID(id) {
		return nil
	}
	if p.Updates == nil {
		var capabilities string
		line, capabilities, _ = strings.Cut(line, "\x00")
		p.capabilities = strings.Fields(capabilities)
	}
	words := strings.SplitN(line, " ", 3)
	switch {
	case line == "push-cert":
		return errors.New("a signed push cannot be judged: push with --no-signed")
	case len(words) != 3 || !isID(words[0]) || !isID(words[1]) || len(words[0]) != len(words[1]):
		return errors.New("a command of the push is not two ids and a ref")
	case len(p.Updates) == maxUpdates:
		return fmt.Errorf("a push updates at most %d refs", maxUpdates)
	case strings.ContainsAny(words[2], `~^:?*[\`) || strings.Contains(words[2], "..") || strings.Contains(words[2], "//") || strings.Contains(words[2], "/."):
		return fmt.Errorf("%.100q is not the name of a ref", words[2])
	}
	if err := checkName("a ref", words[2]); err != nil {
		return err
	}
	p.idDigits = len(words[0])
	p.Updates = append(p.Updates, record.RefUpdate{Ref: words[2], Old: unlessZero(words[0]), New: unlessZero(words[1])})
	return nil
}

const (
	sha1Digits   = 40
	sha256Digits = 64
)

func isID(text string) bool {
	return (len(text) == sha1Digits || len(text) == sha256Digits) && strings.Trim(text, "0123456789abcdef") == ""
}

func unlessZero(id string) string {
	if strings.Trim(id, "0") == "" {
		return ""
	}
	return id
}

// Rejection returns the reply that makes git print reason, which is one line, for each ref. It is empty if git would not.
func (p *Push) Rejection(reason string) string {
	if p.Updates == nil || !slices.Contains(p.capabilities, "report-status") && !slices.Contains(p.capabilities, "report-status-v2") {
		return ""
	}
	lines := []string{packet("unpack ok\n")}
	for _, u := range p.Updates {
		lines = append(lines, packet("ng "+u.Ref+" "+reason+"\n"))
	}
	if lines = append(lines, flush); !slices.Contains(p.capabilities, "side-band-64k") {
		return strings.Join(lines, "")
	}
	for i, line := range lines {
		lines[i] = packet("\x01" + line)
	}
	return strings.Join(lines, "") + flush
}
