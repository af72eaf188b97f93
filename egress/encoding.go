package egress

import (
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/klauspost/compress/zstd"
)

// encodingOf returns "" for a body that is not compressed.
func encodingOf(header http.Header) string {
	if encoding := strings.ToLower(strings.Join(header["Content-Encoding"], ",")); encoding != "identity" {
		return encoding
	}
	return ""
}

func decompress(encoding string, body io.Reader) (io.Reader, error) {
	switch encoding {
	case "gzip":
		return gzip.NewReader(body)
	case "deflate":
		return zlib.NewReader(body)
	case "zstd": // with one goroutine it starts none, and so needs no Close
		return zstd.NewReader(body, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxCallBody))
	}
	return nil, fmt.Errorf("sbx reads gzip, deflate and zstd, but not %.40q", encoding)
}

// A decompressed body reads nothing before its first Read, by when that has a deadline.
type decompressed struct {
	io.ReadCloser
	encoding string
	plain    io.Reader
}

func (d *decompressed) Read(p []byte) (int, error) {
	if d.plain == nil {
		plain, err := decompress(d.encoding, d.ReadCloser)
		if err != nil {
			return 0, err
		}
		d.plain = plain
	}
	return d.plain.Read(p)
}
