package tree

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	overlayPrefix = "user.overlay."
	maxAttrs      = 64 << 10 // which is also the kernel's bound on a list of names, and on one value
)

// overlayAttrs returns the overlay's extended attributes of an open file or folder: each name and value after its length.
func (h *handle) overlayAttrs() (string, error) {
	names, err := h.overlayNames()
	var attrs []byte
	for _, name := range names {
		value, err := sized(func(buffer []byte) (int, error) { return unix.Fgetxattr(h.fd, name, buffer) })
		if errors.Is(err, unix.ENODATA) {
			continue
		} else if err != nil {
			return "", err
		}
		if attrs = appendText(appendText(attrs, name), string(value)); len(attrs) > maxAttrs {
			return "", errors.New("its extended attributes are over 64 KiB: remove it")
		}
	}
	return string(attrs), err
}

func (h *handle) overlayNames() (names []string, err error) {
	list, err := sized(func(buffer []byte) (int, error) { return unix.Flistxattr(h.fd, buffer) })
	if errors.Is(err, unix.ENOTSUP) {
		return nil, nil
	}
	for name := range bytes.SplitSeq(list, []byte{0}) {
		if strings.HasPrefix(string(name), overlayPrefix) {
			names = append(names, string(name))
		}
	}
	slices.Sort(names)
	return names, err
}

// sized calls get with a small buffer, and if that is too small, with the largest.
func sized(get func([]byte) (int, error)) ([]byte, error) {
	buffer := make([]byte, 256)
	size, err := get(buffer)
	if errors.Is(err, unix.ERANGE) {
		buffer = make([]byte, maxAttrs)
		size, err = get(buffer)
	}
	return buffer[:max(size, 0)], err
}

// setOverlayAttrs replaces the overlay's attributes of something that its owner may write.
func (h *handle) setOverlayAttrs(attrs string) error {
	names, err := h.overlayNames()
	for _, name := range names {
		err = errors.Join(err, unix.Fremovexattr(h.fd, name))
	}
	for d := (decoder{data: []byte(attrs)}); len(d.data) > 0 && !d.short; {
		err = errors.Join(err, unix.Fsetxattr(h.fd, d.text(), d.bytes(d.number()), 0))
	}
	if err != nil {
		return fmt.Errorf("set its extended attributes: %w", err)
	}
	return nil
}

func appendText(data []byte, text string) []byte {
	return append(binary.AppendUvarint(data, uint64(len(text))), text...)
}
