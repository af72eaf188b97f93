package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// readFlags open a FIFO or a terminal without waiting for it or adopting it.
const readFlags = os.O_RDONLY | syscall.O_NONBLOCK | syscall.O_NOCTTY

// ReadText reads a regular file of at most limit bytes as DecodeText does. It
// never blocks. The error for a missing file matches fs.ErrNotExist.
func ReadText(path string, limit int64) (string, error) {
	file, err := os.OpenFile(path, readFlags, 0)
	if err != nil {
		return "", err
	}
	return readAndClose(file, limit)
}

func readAndClose(file *os.File, limit int64) (string, error) {
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	if !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is a folder, pipe or device: use an ordinary text file", file.Name())
	}
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if err != nil {
		return "", err
	}
	if int64(len(data)) > limit {
		return "", fmt.Errorf("%s is larger than the limit of %d bytes: shorten it", file.Name(), limit)
	}
	text, err := DecodeText(data)
	if err != nil {
		return "", fmt.Errorf("%s: %w", file.Name(), err)
	}
	return text, nil
}

// DecodeText turns UTF-8, or UTF-16 with a byte order mark, into text with no
// such mark and with every line ended by \n.
func DecodeText(data []byte) (string, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		return "", errors.New("this is not UTF-8 text: save it as UTF-8")
	}
	return strings.ReplaceAll(strings.ReplaceAll(string(data), "\r\n", "\n"), "\r", "\n"), nil
}
