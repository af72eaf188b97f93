package record

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// Last returns the last entry of the record at path, or a zero Entry when there is none.
func Last(path string) (Entry, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Entry{}, nil
	} else if err != nil {
		return Entry{}, err
	}
	defer file.Close()
	end, err := readEnd(file)
	if err != nil {
		return Entry{}, fmt.Errorf("read the record %s: %w", path, err)
	}
	return end.last, nil
}

// An ending is what the last bytes of a record say.
type ending struct {
	last  Entry
	head  string
	whole int64 // the size up to the last newline
	torn  bool  // more follows that
}

// readEnd reads no more than it must, so that a long run opens as fast as a short one.
func readEnd(file *os.File) (end ending, err error) {
	info, err := file.Stat()
	if err != nil {
		return end, err
	}
	for _, span := range []int64{4 << 10, 2*MaxLine + 1} {
		start := max(0, info.Size()-span)
		tail := make([]byte, info.Size()-start)
		n, err := file.ReadAt(tail, start)
		if err != nil && !errors.Is(err, io.EOF) {
			return end, err
		}
		last := bytes.LastIndexByte(tail[:n], '\n')
		before := bytes.LastIndexByte(tail[:max(last, 0)], '\n')
		if before < 0 && start > 0 {
			continue
		}
		end.whole, end.torn = start+int64(last)+1, last+1 < n
		if last < 0 {
			return end, nil
		}
		line := tail[before+1 : last]
		if err := end.last.decode(line); err != nil {
			return end, fmt.Errorf("its last line: %w", err)
		}
		end.head = Sum(line).String()
		return end, nil
	}
	return end, errors.New("its last line is too long")
}
