package layer

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/bzip2"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"sbx/internal/render"
)

// The names by which a layer's archive deletes.
const (
	whiteoutPrefix = ".wh."
	opaqueName     = ".wh..wh..opq"
)

// Decompress reads gzip, zstd, bzip2 or xz, and anything else as it is.
func Decompress(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReaderSize(r, 256<<10)
	head, _ := buffered.Peek(10) // a short stream has no such mark, and an error comes again
	switch {
	case bytes.HasPrefix(head, []byte("\x1f\x8b\x08")):
		return gzip.NewReader(buffered)
	case bytes.HasPrefix(head, []byte("\x28\xb5\x2f\xfd")):
		return zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1)) // which starts nothing to close
	case bytes.HasPrefix(head, []byte("BZh")) && bytes.HasSuffix(head, []byte("1AY&SY")):
		return bzip2.NewReader(buffered), nil
	case bytes.HasPrefix(head, []byte("\xfd7zXZ\x00")):
		return xz.NewReader(buffered)
	}
	return buffered, nil
}

// Unpack writes an image's layer, whiteouts included.
func (w *Writer) Unpack(ctx context.Context, archive io.Reader) error {
	return eachEntry(ctx, archive, func(h *tar.Header, content io.Reader) error {
		dir, base := path.Split(path.Clean("/" + h.Name))
		hidden, isWhiteout := strings.CutPrefix(base, whiteoutPrefix)
		if !isWhiteout {
			return w.Add(h, content)
		}
		if hidden == "" || hidden == "." || hidden == ".." {
			return errors.New("it is a whiteout that names no file")
		}
		if e, err := w.all.Find(dir); err != nil || !e.IsDir() && base != opaqueName {
			return err
		}
		parent, err := w.Folder(dir)
		if err != nil {
			return err
		}
		if base == opaqueName {
			return w.hideBelow(parent)
		}
		return w.whiteOut(path.Join(parent, hidden))
	})
}

// Extract writes a plain archive's files below dir.
func (w *Writer) Extract(ctx context.Context, archive io.Reader, dir string) error {
	return eachEntry(ctx, archive, func(h *tar.Header, content io.Reader) error {
		if h.Name = path.Join(dir, h.Name); h.Typeflag == tar.TypeLink {
			h.Linkname = path.Join(dir, h.Linkname)
		}
		return w.Merge(h, content)
	})
}

// Merge is Add, but that a folder goes into the one that a link at its name leads to.
func (w *Writer) Merge(h *tar.Header, content io.Reader) error {
	if h.Typeflag == tar.TypeDir {
		if e, err := w.all.Find(h.Name); err == nil && e.IsDir() {
			h.Name = e.Path
		}
	}
	return w.Add(h, content)
}

func eachEntry(ctx context.Context, archive io.Reader, use func(*tar.Header, io.Reader) error) error {
	climbs := func(name string) bool { return !filepath.IsLocal("./" + name) }
	for entries := tar.NewReader(archive); ctx.Err() == nil; {
		h, err := entries.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case h.Typeflag == tar.TypeXGlobalHeader:
		case climbs(h.Name) || h.Typeflag == tar.TypeLink && climbs(h.Linkname):
			err = errors.New("it points outside the root")
		default:
			err = use(h, entries)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", render.Line(h.Name, 200), err)
		}
	}
	return context.Cause(ctx)
}
