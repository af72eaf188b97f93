package build

import (
	"archive/tar"
	"context"
	_ "crypto/sha512" // for digest
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"

	"sbx/images/layer"
	"sbx/images/oci"
	"sbx/internal/render"
)

const maxDownload = 16 << 30

// parseChecksum returns the value of --checksum, which may be empty, in the form that download takes.
func parseChecksum(text string) (string, error) {
	sum := strings.ToLower(text)
	if sum != "" && digest.Digest(sum).Validate() != nil {
		return "", fmt.Errorf("--checksum=%s is not a digest: write sha256:, sha384: or sha512:, and then all its hexadecimal digits", render.Line(text, 150))
	}
	return sum, nil
}

// download carries out ADD for a URL.
func (b *Builder) download(ctx context.Context, t transfer, address string, w *layer.Writer) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	name := path.Clean("/" + request.URL.Path)
	if t.toFolder && name == "/" {
		return errors.New("the URL names no file: name one in the destination")
	}
	request.Header.Set("Accept-Encoding", "identity")
	reply, err := oci.Send(b.Fetch, request, maxDownload)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(io.LimitReader(reply.Body, 1000)) // the status says enough
		return fmt.Errorf("the answer was %d: %s", reply.StatusCode, render.Line(string(reason), 500))
	}
	body := io.Reader(reply.Body)
	var sum digest.Verifier
	if t.checksum != "" {
		sum = digest.Digest(t.checksum).Verifier()
		body = io.TeeReader(body, sum)
	}
	return b.Store.WithScratch(func(dir string) error { // its size may not be known before its end
		file, err := os.Create(dir + "/download")
		if err != nil {
			return err
		}
		defer file.Close()
		size, err := io.Copy(file, body)
		if err != nil {
			return err
		}
		if sum != nil && !sum.Verified() {
			return fmt.Errorf("the content of %s %w", t.checksum, oci.ErrMismatch)
		}
		h := &tar.Header{Typeflag: tar.TypeReg, Name: t.place(name), Mode: t.modeOr(0o600), Size: size, ModTime: time.Now()}
		return w.Add(h, io.NewSectionReader(file, 0, size))
	})
}
