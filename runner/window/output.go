package window

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"sbx/internal/render"
	"sbx/runner/step"
)

const (
	// MaxOutput is how much one action may print before it is ended.
	MaxOutput = 256 << 20
	// keptStart is how much of an output is saved from its start. The end is saved too.
	keptStart = 8 << 20
	keptEnd   = 1 << 20
)

// ErrTooMuchOutput is what an Output returns past MaxOutput.
var ErrTooMuchOutput = fmt.Errorf("ended at the output limit of %d MiB", MaxOutput>>20)

// An Output saves what one action prints, in bounded memory and disk.
type Output struct {
	window *Window
	name   string
	file   *keptFile
	size   int64
	start  []byte // for the excerpt
	end    []byte // the last bytes written
}

// Output returns the output called name. Its file is made when something is written.
func (w *Window) Output(name string) *Output {
	return &Output{window: w, name: filepath.Join("out", name+".txt")}
}

func (o *Output) Write(data []byte) (n int, err error) {
	if o.size >= MaxOutput {
		return 0, ErrTooMuchOutput
	}
	if o.file == nil {
		if o.file, err = o.window.openKept(o.name, os.O_TRUNC); err != nil {
			return 0, err
		}
	}
	if room := keptStart - o.size; room > 0 {
		if _, err := o.file.Write(data[:min(int64(len(data)), room)]); err != nil {
			return 0, err
		}
	}
	o.size += int64(len(data))
	o.start = append(o.start, data[:min(len(data), step.MaxExcerpt-len(o.start))]...)
	if o.end = append(o.end, data...); len(o.end) > 2*keptEnd {
		o.end = o.end[:copy(o.end, o.end[len(o.end)-keptEnd:])]
	}
	return len(data), nil
}

// Close finishes the file.
func (o *Output) Close() error {
	if o.file == nil {
		return nil
	}
	_, err := io.WriteString(o.file, o.after(keptStart, keptEnd))
	return errors.Join(err, o.file.Close())
}

// after returns what follows the first skip bytes, or its last bytes behind a mark.
func (o *Output) after(skip, most int64) string {
	rest := max(0, o.size-skip)
	last := string(o.end[int64(len(o.end))-min(rest, most):])
	if rest > most {
		return render.CutMark(rest-most) + last
	}
	return last
}

// Excerpt returns the output, or both its ends, in at most step.MaxExcerpt bytes.
func (o *Output) Excerpt() string {
	if o.size <= step.MaxExcerpt {
		return string(o.start)
	}
	const half = step.MaxExcerpt/2 - 32 // leaves room for the mark
	return string(o.start[:half]) + o.after(half, half)
}

// File returns the saved output's path relative to the project, or "" when there was none.
func (o *Output) File() string {
	if o.file == nil {
		return ""
	}
	return filepath.Join(o.window.Path, o.name)
}
