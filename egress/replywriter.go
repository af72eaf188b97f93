package egress

import (
	"bufio"
	"net/http"
	"net/http/httputil"
	"strconv"
	"strings"
)

// A replyWriter is the http.ResponseWriter of a readServer. Once a write to out has failed, all later ones do.
type replyWriter struct {
	out     *bufio.Writer
	header  http.Header // once begun, the trailers
	begun   bool
	owed    int64 // bytes of the body, or chunked
	closing bool
}

const chunked = -1

func (w *replyWriter) begin(closing bool) {
	clear(w.header)
	w.begun, w.closing = false, closing
}

func (w *replyWriter) Header() http.Header { return w.header }

func (w *replyWriter) WriteHeader(status int) {
	if w.begun {
		return
	}
	w.begun, w.owed = status >= http.StatusOK, 0
	delete(w.header, "Transfer-Encoding")
	switch length, err := strconv.ParseUint(strings.Join(w.header["Content-Length"], ","), 10, 63); {
	case !w.begun || status == http.StatusNoContent || status == http.StatusNotModified:
		delete(w.header, "Content-Length")
	case err != nil:
		delete(w.header, "Content-Length")
		w.owed, w.header["Transfer-Encoding"] = chunked, []string{"chunked"}
	default:
		w.owed = int64(length)
	}
	if w.begun && (w.closing || w.header["Connection"] != nil) { // a handler sets it only to close
		w.closing = true
		w.header.Set("Connection", "close")
	}
	line := strconv.AppendInt(append(w.out.AvailableBuffer(), "HTTP/1.1 "...), int64(status), 10)
	_, _ = w.out.Write(append(append(append(line, ' '), http.StatusText(status)...), "\r\n"...))
	if w.writeFields(); !w.begun {
		_ = w.out.Flush()
	}
}

func (w *replyWriter) writeFields() {
	_ = w.header.Write(w.out)
	_, _ = w.out.WriteString("\r\n")
	clear(w.header)
}

func (w *replyWriter) Write(p []byte) (int, error) {
	if w.WriteHeader(http.StatusOK); w.owed == chunked {
		return httputil.NewChunkedWriter(w.out).Write(p)
	}
	if int64(len(p)) > w.owed {
		return 0, http.ErrContentLength
	}
	w.owed -= int64(len(p))
	return w.out.Write(p)
}

// FlushError is what http.ResponseController looks for.
func (w *replyWriter) FlushError() error {
	w.WriteHeader(http.StatusOK)
	return w.out.Flush()
}

// end reports whether the reply was whole, and another may follow.
func (w *replyWriter) end() bool {
	if w.WriteHeader(http.StatusOK); w.owed == chunked {
		for name, values := range w.header {
			if trailer, ok := strings.CutPrefix(name, http.TrailerPrefix); ok {
				w.header[trailer] = values // the other is no name, and so is not written
			}
		}
		_, _ = w.out.WriteString("0\r\n")
		w.writeFields()
	}
	return w.out.Flush() == nil && w.owed <= 0 && !w.closing
}
