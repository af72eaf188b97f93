package egress

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/klauspost/compress/gzip"

	"sbx/internal/durable"
)

const (
	// sentFormat is the comment in each copy's gzip header.
	sentFormat = "sbx sent 1"
	sentSuffix = ".json.gz"
	// maxCopy leaves room for what sbx adds to the largest call.
	maxCopy = 4 * maxCallBody
)

// keep stores what a remote model is about to be sent, and returns the copy's name: the SHA-256 of its content.
func (p *Proxy) keep(body string) (string, error) {
	// The agent has no secret, unless the project's own files hold one.
	plain := []byte(body)
	for _, s := range p.secrets {
		if len(s.value) >= shortSecret {
			for _, form := range (mask{}).with(s.value, true) {
				plain = bytes.ReplaceAll(plain, form, []byte(s.placeholder))
			}
		}
	}
	var packed bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // the level is valid
	writer.Comment = sentFormat
	_, err := writer.Write(plain)
	dir, name := p.started.SentDir, copyName(plain)
	if err := errors.Join(err, writer.Close(), os.MkdirAll(dir, 0o700)); err != nil {
		return "", err
	}
	return name, durable.WriteFile(filepath.Join(dir, name+sentSuffix), packed.Bytes())
}

func copyName(plain []byte) string {
	sum := sha256.Sum256(plain)
	return hex.EncodeToString(sum[:])
}

// ReadSent returns the body of the call whose line in the record has that Copy.
// When the copy has expired, the error says so, and is an fs.ErrNotExist.
func ReadSent(dir, name string) ([]byte, error) {
	if sum, err := hex.DecodeString(name); err != nil || len(sum) != sha256.Size {
		return nil, fmt.Errorf("%.80q does not name a copy of a call", name)
	}
	path := filepath.Join(dir, name+sentSuffix)
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the copy of that call has expired or was removed (%w): keep_sent under [network] says how long copies are kept", fs.ErrNotExist)
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	reader, err := gzip.NewReader(file)
	if err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", path, err)
	}
	if reader.Comment != sentFormat {
		return nil, fmt.Errorf("%s has the format %.40q, and this sbx reads %q: use a newer sbx", path, reader.Comment, sentFormat)
	}
	plain, err := io.ReadAll(io.LimitReader(reader, maxCopy))
	if err != nil || copyName(plain) != name {
		return nil, fmt.Errorf("%s is damaged or was changed: it does not hold what the record names", path)
	}
	return plain, nil
}

// PruneSent removes the copies that were last sent longer ago than keep.
func PruneSent(dir string, keep time.Duration) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		info, failed := entry.Info()
		if failed == nil && time.Since(info.ModTime()) >= keep {
			failed = os.Remove(filepath.Join(dir, entry.Name()))
		}
		if !errors.Is(failed, fs.ErrNotExist) {
			err = errors.Join(err, failed)
		}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("remove expired copies of model calls: %w", err)
	}
	return nil
}
