package audit

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"sbx/internal/render"
)

// A bundle is a gzipped tar of the note, then the heads and lines of each record, then the summary.
const (
	noteName    = "README.txt"
	summaryName = "summary.json"
)

func headsName(n int) string  { return fmt.Sprintf("heads/%d.txt", n) }
func recordName(n int) string { return fmt.Sprintf("records/%d.jsonl", n) }

//go:embed bundle.txt
var note string

// The limits on a bundle, unpacked. No bundle is written that could not be verified.
const (
	mostBytes   = 2 << 30
	mostRecords = 10_000
	mostBeside  = 16 << 20 // for any file that is no record
)

// An allowance is how much of the limits a bundle has used.
type allowance struct{ files, bytes int64 }

func (a *allowance) take(name string, size int64) error {
	a.files++
	if size > mostBytes-a.bytes || a.files > 2*mostRecords+2 || size > mostBeside && !strings.HasPrefix(name, "records/") {
		return fmt.Errorf("%s takes it past the limits of a bundle (%s unpacked, %d records, %s for any other file): export fewer runs at a time",
			name, render.Size(mostBytes), mostRecords, render.Size(mostBeside))
	}
	a.bytes += size
	return nil
}

// Export audits records, and writes them with their heads and the report to a new file.
func Export(ctx context.Context, sources []Source, path string) (*Report, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("%s exists already: remove it, or name another file", path)
	} else if err != nil {
		return nil, err
	}
	report, err := pack(ctx, sources, file)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return nil, errors.Join(fmt.Errorf("export to %s: %w", path, err), os.Remove(path))
	}
	return report, nil
}

type sized interface {
	io.Reader
	Size() int64
}

func pack(ctx context.Context, sources []Source, out io.Writer) (*Report, error) {
	zipped := gzip.NewWriter(out)
	archive, used, t := tar.NewWriter(zipped), allowance{}, newTally()
	add := func(name string, content sized) error {
		if err := used.take(name, content.Size()); err != nil {
			return err
		}
		if err := archive.WriteHeader(&tar.Header{Name: name, Size: content.Size(), Mode: 0o644, ModTime: time.Now().Truncate(time.Second)}); err != nil {
			return err
		}
		_, err := io.Copy(archive, content)
		return err
	}
	if err := add(noteName, strings.NewReader(note)); err != nil {
		return nil, err
	}
	for _, s := range sources {
		err := t.examine(ctx, s, func(e evidence) error {
			if err := t.check(e); err != nil {
				return err
			}
			var heads []byte
			for _, head := range e.heads {
				heads = fmt.Appendln(heads, head, head.Where)
			}
			if err := add(headsName(len(t.Records)), bytes.NewReader(heads)); err != nil {
				return err
			}
			return add(recordName(len(t.Records)), e.text)
		})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.Owner, err)
		}
	}
	report := t.report()
	summary, err := json.Marshal(report)
	if err != nil {
		return nil, err
	}
	return report, errors.Join(add(summaryName, strings.NewReader(render.JSON(string(summary))+"\n")), archive.Close(), zipped.Close())
}
