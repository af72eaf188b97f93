package build

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"time"

	"sbx/images/layer"
	"sbx/images/oci"
	"sbx/internal/render"
)

const maxDownload = 16 << 30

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
	if t.checksum != "" {
		body = oci.Verified(body, t.checksum, maxDownload)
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
		h := &tar.Header{Typeflag: tar.TypeReg, Name: t.place(name), Mode: t.modeOr(0o600), Size: size, ModTime: time.Now()}
		return w.Add(h, io.NewSectionReader(file, 0, size))
	})
}
