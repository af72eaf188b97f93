package build

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"sbx/images"
	"sbx/images/layer"
	"sbx/internal/render"
)

// A transfer is the files of one COPY, ADD or bind mount.
type transfer struct {
	from      layer.View
	names     []string
	documents []parser.Heredoc
	urls      []string
	checksum  string
	to        string
	toFolder  bool
	mode      *int64
	extracts  bool
}

func (t transfer) modeOr(usual int64) int64 { return *cmp.Or(t.mode, &usual) }

// place returns where the single file called name goes.
func (t transfer) place(name string) string {
	if t.toFolder {
		return path.Join(t.to, path.Base(name))
	}
	return t.to
}

// A carrier reads a transfer's files, and sums up all that a layer would keep of them but times.
type carrier struct {
	transfer
	w      *layer.Writer // nil when it only sums up
	sum    io.Writer
	buffer []byte
}

// carry writes the files with w, if there is one, and returns their sum.
func (t transfer) carry(ctx context.Context, w *layer.Writer) (string, error) {
	hash := sha256.New()
	c := carrier{t, w, hash, make([]byte, 64<<10)}
	for _, document := range t.documents {
		h := &tar.Header{Typeflag: tar.TypeReg, Name: t.place(document.Name), Mode: 0o644, Size: int64(len(document.Content)), ModTime: time.Now()}
		if err := c.put(h, strings.NewReader(document.Content)); err != nil {
			return "", err
		}
	}
	for _, name := range t.names {
		if err := c.carrySource(ctx, name); err != nil {
			return "", err
		}
	}
	return images.Key(hash.Sum(nil), len(t.names), t.to, t.toFolder, t.extracts, t.modeOr(-1)), nil
}

// carryUnchanged keeps a layer from being named after files other than those that it holds.
func (t transfer) carryUnchanged(ctx context.Context, w *layer.Writer, sum string) error {
	written, err := t.carry(ctx, w)
	if err == nil && written != sum {
		return errors.New("its files changed while they were being copied: try again")
	}
	return err
}

// into writes the files in a new folder of their own.
func (t transfer) into(ctx context.Context, dir, sum string) error {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	w := layer.NewWriter(dir, nil)
	return errors.Join(t.carryUnchanged(ctx, w, sum), w.Close())
}

func (c carrier) carrySource(ctx context.Context, name string) error {
	e, err := c.from.Find(name)
	switch {
	case err != nil:
		return err
	case e.Info == nil && c.from.Omits != nil:
		return fmt.Errorf("%s is not in the build's context, which lacks what is hidden, confidential, in .dockerignore, "+
			"or ignored by git and not named in `include`", render.Line(name, 200))
	case e.Info == nil:
		return fmt.Errorf("%s is not in that image", render.Line(name, 200))
	case !e.IsDir() && c.extracts && isArchive(e):
		return c.extract(ctx, e)
	case !e.IsDir():
		return c.carryEntry(ctx, e, c.place(name))
	case c.w != nil && !c.w.View().Has(c.to): // a folder that is there keeps its mode
		if err := c.w.Add(&tar.Header{Typeflag: tar.TypeDir, Name: c.to, Mode: 0o755, ModTime: e.Info.ModTime()}, nil); err != nil {
			return err
		}
	}
	return c.carryInside(ctx, e, c.to)
}

func (c carrier) carryInside(ctx context.Context, dir layer.Entry, to string) error {
	entries, err := c.from.List(dir)
	for _, e := range entries {
		if err := cmp.Or(context.Cause(ctx), c.carryEntry(ctx, e, path.Join(to, e.Info.Name()))); err != nil {
			return err
		}
	}
	return err
}

func (c carrier) carryEntry(ctx context.Context, e layer.Entry, to string) (err error) {
	h := &tar.Header{Name: to, Mode: int64(layer.Mode(e.Info)), ModTime: e.Info.ModTime()}
	switch e.Info.Mode().Type() {
	case fs.ModeDir:
		h.Typeflag = tar.TypeDir
		if err := c.put(h, nil); err != nil {
			return err
		}
		return c.carryInside(ctx, e, to)
	case fs.ModeSymlink:
		h.Typeflag = tar.TypeSymlink
		if h.Linkname, err = e.Target(); err != nil {
			return err
		}
		return c.put(h, nil)
	case 0:
		file, err := e.Open()
		if err != nil {
			return err
		}
		defer file.Close()
		h.Typeflag, h.Size = tar.TypeReg, e.Info.Size()
		return c.put(h, file)
	}
	return nil // a socket or a pipe means nothing in an image
}

func (c carrier) put(h *tar.Header, content io.Reader) (err error) {
	h.Mode = c.modeOr(h.Mode)
	fmt.Fprintf(c.sum, "%q %d %o %q %d\n", h.Name, h.Typeflag, h.Mode, h.Linkname, h.Size)
	if c.w != nil {
		return c.w.Merge(h, io.TeeReader(content, c.sum))
	} else if content != nil {
		_, err = io.CopyBuffer(c.sum, io.LimitReader(content, h.Size), c.buffer)
	}
	return err
}

func isArchive(e layer.Entry) bool {
	file, err := e.Open()
	if err != nil {
		return false
	}
	defer file.Close()
	plain, err := layer.Decompress(file)
	if err == nil {
		_, err = tar.NewReader(plain).Next()
	}
	return err == nil
}

func (c carrier) extract(ctx context.Context, e layer.Entry) error {
	file, err := e.Open()
	if err != nil {
		return err
	}
	defer file.Close()
	summed := io.TeeReader(file, c.sum)
	if c.w != nil {
		plain, err := layer.Decompress(summed)
		if err != nil {
			return err
		}
		if err := c.w.Extract(ctx, plain, c.to); err != nil {
			return err
		}
	}
	_, err = io.Copy(io.Discard, summed)
	return err
}
