package render

import (
	"bytes"
	"io"
)

// A Writer passes on what is written to it as Text.
type Writer struct {
	out     io.Writer
	pending []byte
}

// NewWriter returns a Writer. It holds back the end of a line until Close.
func NewWriter(out io.Writer) *Writer { return &Writer{out: out} }

func (w *Writer) Write(data []byte) (int, error) {
	const longestLine = 1 << 20
	w.pending = append(w.pending, data...)
	end := bytes.LastIndexByte(w.pending, '\n') + 1 // so that no character is split
	if len(w.pending) > longestLine {
		end = len(w.pending)
	}
	_, err := io.WriteString(w.out, Text(string(w.pending[:end])))
	w.pending = w.pending[end:]
	return len(data), err
}

// Close passes on the rest.
func (w *Writer) Close() error {
	_, err := io.WriteString(w.out, Text(string(w.pending)))
	return err
}
