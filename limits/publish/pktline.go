package publish

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

const (
	maxPacket = 65520
	flush     = "0000"
)

var (
	errFlush  = errors.New("a section ended")
	errPacket = errors.New("it is not in git's pkt-line format")
)

// readPacket returns a pkt-line without its newline, or errFlush. It reads no further.
func readPacket(r io.Reader) (string, error) {
	var head [4]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return "", errPacket
	}
	size, err := strconv.ParseUint(string(head[:]), 16, 16)
	if err == nil && size == 0 {
		return "", errFlush
	}
	if err != nil || size <= 4 || size > maxPacket {
		return "", errPacket
	}
	line := make([]byte, size-4)
	if _, err := io.ReadFull(r, line); err != nil {
		return "", errPacket
	}
	return strings.TrimSuffix(string(line), "\n"), nil
}

// readSection visits the lines up to a flush.
func readSection(r io.Reader, visit func(line string) error) error {
	for {
		line, err := readPacket(r)
		if errors.Is(err, errFlush) {
			return nil
		}
		if err == nil {
			err = visit(line)
		}
		if err != nil {
			return err
		}
	}
}

func packet(text string) string { return fmt.Sprintf("%04x%s", len(text)+4, text) }
