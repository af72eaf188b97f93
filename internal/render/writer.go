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

// Controls notes whether what is written to it could command a terminal, or overwrite a line.
type Controls struct {
	Found bool
	last  byte
}

func (c *Controls) Write(data []byte) (int, error) {
	for _, b := range data {
		isC1 := c.last == 0xc2 && b >= 0x80 && b < 0xa0
		c.Found = c.Found || isC1 || c.last == '\r' && b != '\n' || b < ' ' && b != '\t' && b != '\n' && b != '\r' && b != '\f'
		c.last = b
	}
	return len(data), nil
}
