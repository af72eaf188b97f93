package images

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"sbx/images/layer"
	"sbx/images/oci"
)

const (
	parallelDownloads = 3
	downloadAttempts  = 3
	maxArchive        = 128 << 30 // uncompressed
)

// Progress is told, from any goroutine, how much of a pull's work is done. Each byte counts
// once when it has arrived and once when it is unpacked.
type Progress func(done, total int64)

// Pull unpacks those layers of image that the store lacks. It reads none before it is verified.
func (s Store) Pull(ctx context.Context, image oci.Image, progress Progress) (Stack, error) {
	stack := Stack{Digest: image.Digest, Settings: image.Settings}
	var lacking []int
	var total int64
	for i, l := range image.Layers {
		// How a layer unpacks depends on the links and folders below it.
		if stack.Layers = append(stack.Layers, Key(stack.Top(), l.DiffID)); !s.Has(stack.Top()) {
			lacking, total = append(lacking, i), total+2*l.Size
		}
	}
	var done atomic.Int64
	count := counter(func(n int) { progress(done.Add(int64(n)), total) })
	return stack, s.WithScratch(func(scratch string) error {
		work, ctx := errgroup.WithContext(ctx)
		work.SetLimit(parallelDownloads)
		ready := make(chan struct{})
		close(ready)
		for _, i := range lacking {
			below, unpacked := ready, make(chan struct{})
			ready = unpacked
			work.Go(func() error {
				blob, err := download(ctx, scratch, image.Layers[i], count)
				if err != nil {
					return fmt.Errorf("layer %d: %w", i+1, err)
				}
				defer blob.Close()
				select {
				case <-below:
				case <-ctx.Done():
					return context.Cause(ctx)
				}
				if err := s.Add(ctx, stack.Layers[i], func(dir string) error {
					return unpack(ctx, layer.NewWriter(dir, s.View(stack).Layers[:i]), io.TeeReader(blob, count), image.Layers[i].DiffID)
				}); err != nil {
					return fmt.Errorf("layer %d: %w", i+1, err)
				}
				close(unpacked)
				return nil
			})
		}
		return work.Wait()
	})
}

type counter func(n int)

func (count counter) Write(p []byte) (int, error) {
	count(len(p))
	return len(p), nil
}

// download starts again when a connection breaks.
func download(ctx context.Context, dir string, l oci.Layer, count counter) (*os.File, error) {
	for attempt := 1; ; attempt++ {
		blob, err := l.Open(ctx)
		if err != nil {
			return nil, err
		}
		arrived := 0
		file, err := spool(ctx, dir, io.TeeReader(blob, counter(func(n int) {
			arrived += n
			count(n)
		})))
		_ = blob.Close() // nothing was written
		if attempt == downloadAttempts || !errors.Is(err, io.ErrUnexpectedEOF) {
			return file, err
		}
		count(-arrived)
	}
}

// spool returns a file with no name that holds what r did.
func spool(ctx context.Context, dir string, r io.Reader) (*os.File, error) {
	file, err := os.CreateTemp(dir, "")
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = file.Close() })() // which ends the copy
	n, err := io.CopyBuffer(struct{ io.Writer }{file}, io.LimitReader(r, maxArchive), make([]byte, 256<<10))
	if n == maxArchive {
		err = fmt.Errorf("it is larger than the limit of %d GiB", maxArchive>>30)
	}
	_, unsought := file.Seek(0, io.SeekStart)
	if err := errors.Join(err, unsought, os.Remove(file.Name())); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// unpack inflates and hashes on one processor while it writes files on another.
func unpack(ctx context.Context, w *layer.Writer, blob io.Reader, diffID string) error {
	archive, err := layer.Decompress(blob)
	if err != nil {
		return err
	}
	const chunk = 1 << 20
	out, in := io.Pipe()
	defer out.Close()
	defer context.AfterFunc(ctx, func() { out.CloseWithError(context.Cause(ctx)) })()
	go func() {
		buffered := bufio.NewWriterSize(in, chunk)
		_, err := buffered.ReadFrom(oci.Verified(archive, diffID, maxArchive))
		in.CloseWithError(errors.Join(err, buffered.Flush()))
	}()
	entries := bufio.NewReaderSize(out, chunk)
	if err := w.Unpack(ctx, entries); err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, entries); err != nil { // the digest is checked at the end
		return err
	}
	return w.Close()
}

// Import pulls the image called tag, or the only one, from a stream that `docker save` wrote,
// or an archive of an OCI layout. It may be compressed.
func (s Store) Import(ctx context.Context, stream io.Reader, tag string, progress Progress) (Stack, error) {
	plain, err := layer.Decompress(stream)
	if err != nil {
		return Stack{}, err
	}
	file, err := spool(ctx, s.path(scratchFolder), plain)
	if err != nil {
		return Stack{}, err
	}
	defer file.Close()
	image, err := oci.ReadArchive(ctx, file, tag)
	if err != nil {
		return Stack{}, err
	}
	return s.Pull(ctx, image, progress)
}

// Load is Import for a file, which it reads only if it has changed, or for the folder of a layout.
func (s Store) Load(ctx context.Context, path, tag string, progress Progress) (Stack, error) {
	e, err := layer.View{Layers: []string{"/"}}.Find(path)
	if err != nil {
		return Stack{}, err
	}
	if e.IsDir() {
		image, err := oci.ReadLayout(ctx, path, tag)
		if err != nil {
			return Stack{}, err
		}
		return s.Pull(ctx, image, progress)
	}
	file, err := e.Open()
	if err != nil {
		return Stack{}, err
	}
	defer file.Close()
	name := Key(path, tag, Stamp(path))
	if stack, known := s.Recall(name); known {
		return stack, nil
	}
	stack, err := s.Import(ctx, file, tag, progress)
	if err != nil {
		return stack, err
	}
	return stack, s.Remember(name, stack)
}

// Stamp changes when any of the files does.
func Stamp(paths ...string) string {
	var seen []any
	for _, path := range paths {
		var stat unix.Stat_t
		err := unix.Stat(path, &stat)
		seen = append(seen, err == nil, stat.Ino, stat.Size, stat.Mtim, stat.Ctim)
	}
	return Key(seen...)
}
