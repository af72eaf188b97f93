package egress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"
)

const (
	uploadTimeout = 10 * time.Minute
	maxDrained    = 2 << 30
)

// A spool keeps on disk as much of a body as was read to judge it, so that those same bytes are sent.
type spool struct {
	file *os.File
	size int64
	rest io.Reader
}

func (s *spool) Write(p []byte) (int, error) {
	n, err := s.file.Write(p)
	s.size += int64(n)
	return n, err
}

func (s *spool) then(rest io.Reader) io.Reader {
	return io.MultiReader(io.NewSectionReader(s.file, 0, s.size), rest)
}

func (s *spool) drain(w http.ResponseWriter) {
	if http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout)) == nil {
		_, _ = io.Copy(io.Discard, io.LimitReader(s.rest, maxDrained)) // the answer is sent either way
	}
}

// readWith gives parse the body from its start. Each parser bounds what it reads.
func (b *publication) readWith(ctx context.Context, parse func(io.Reader) error) error {
	if b.x.in.Header["Content-Encoding"] != nil {
		return errors.New("a compressed body cannot be judged: send it with no Content-Encoding")
	}
	if b.spool == nil {
		if err := b.openSpool(ctx); err != nil {
			return fmt.Errorf("the body cannot be kept: %w", err)
		}
	}
	control := http.NewResponseController(b.w)
	if err := control.SetReadDeadline(time.Now().Add(uploadTimeout)); err != nil {
		return err
	}
	err := parse(b.spool.then(io.TeeReader(b.spool.rest, b.spool)))
	b.x.body = b.spool.then(b.spool.rest)
	return errors.Join(err, control.SetReadDeadline(time.Time{}))
}

func (b *publication) openSpool(ctx context.Context) error {
	dir := b.started.Publishing.Dir
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return errors.Unwrap(err) // without the host's path
	}
	if err := awaitRoom(ctx, b.publishes, 1, publishPatience); err != nil {
		return err
	}
	file, err := os.CreateTemp(dir, "body")
	if err != nil {
		b.publishes.Release(1)
		return errors.Unwrap(err)
	}
	if b.spool = (&spool{file: file, rest: b.x.body}); b.x.body == nil {
		b.spool.rest = b.x.in.Body
	}
	return errors.Unwrap(os.Remove(file.Name()))
}
