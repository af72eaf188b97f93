package egress

import (
	"bufio"
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/net/http/httpguts"
)

// isPlainRead reports whether x can safely be sent twice, and its client would itself have used HTTP/1.1. A HEAD is
// left out: some servers answer one with a body, and nothing here watches an idle connection for that.
func (x *exchange) isPlainRead() bool {
	return x.in.ProtoMajor == 1 && x.in.Method == http.MethodGet && x.in.ContentLength == 0 && x.permit.limited == nil &&
		x.route.proxy == nil && x.model == nil && len(x.secrets) == 0 && !isWebSocket(x.in)
}

// forwardRead does for a plain read what ReverseProxy does for the rest, without its copies of the request and its timers.
func (p *Proxy) forwardRead(ctx context.Context, w http.ResponseWriter, x *exchange) {
	if x.header == nil {
		x.header = x.in.Header
		takesTrailers := httpguts.HeaderValuesContainsToken(x.header["Te"], "trailers")
		if dropHopByHop(x.header); takesTrailers {
			x.header.Set("Te", "trailers")
		}
	}
	reply, err := x.policy.pool.direct.roundTrip(ctx, x, func(hint *http.Response) {
		maps.Copy(w.Header(), hint.Header)
		w.WriteHeader(hint.StatusCode)
		clear(w.Header())
	})
	if err != nil {
		x.fail(w, cmp.Or(context.Cause(ctx), err))
		return
	}
	defer reply.Body.Close()
	body := reply.Body.(*directBody)
	dropHopByHop(reply.Header)
	p.redirects.note(x, reply)
	if err := x.inspect(reply); err != nil {
		x.fail(w, err)
		return
	}
	maps.Copy(w.Header(), reply.Header)
	if len(reply.Trailer) > 0 {
		w.Header().Set("Trailer", strings.Join(slices.Sorted(maps.Keys(reply.Trailer)), ", "))
	}
	w.WriteHeader(reply.StatusCode)

	out := promptWriter{w, body, reply.ContentLength >= 0}
	if !out.sized || reply.ContentLength > smallReply {
		_ = out.flush() // a failure shows in the next write
	}
	if p.pump(out, reply.Body, new(atomic.Int64)) != nil {
		panic(http.ErrAbortHandler) // so that it does not look whole
	}
	for name, values := range reply.Trailer {
		w.Header()[http.TrailerPrefix+name] = values
	}
}

// A promptWriter holds bytes back only while more of the body are at hand.
type promptWriter struct {
	to    http.ResponseWriter
	from  *directBody
	sized bool // else what is at hand may be only a chunk's frame
}

func (w promptWriter) Write(p []byte) (int, error) {
	n, err := w.to.Write(p)
	if err != nil {
		return n, err
	}
	return n, w.flush()
}

func (w promptWriter) flush() error {
	if w.sized && w.from.conn != nil && w.from.conn.in.Buffered() > 0 {
		return nil
	}
	return http.NewResponseController(w.to).Flush()
}

// dropHopByHop removes the fields that are about one connection, as ReverseProxy does.
func dropHopByHop(header http.Header) {
	for _, names := range header["Connection"] {
		for name := range strings.SplitSeq(names, ",") {
			header.Del(strings.TrimSpace(name))
		}
	}
	for name := range header {
		switch name {
		case "Connection", "Proxy-Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Te", "Trailer", "Transfer-Encoding", "Upgrade":
			delete(header, name)
		}
	}
}

// writeRead writes a plain read as it was judged. Its fields were checked when they were read.
func (x *exchange) writeRead(out *bufio.Writer) error {
	write := func(parts ...string) {
		for _, part := range parts {
			_, _ = out.WriteString(part) // Flush reports it
		}
	}
	if write("GET ", x.path.escaped); x.in.URL.RawQuery != "" || x.in.URL.ForceQuery {
		write("?", x.in.URL.RawQuery)
	}
	write(" HTTP/1.1\r\nHost: ", x.to.authority(x.secure), "\r\n")
	for name, values := range x.header {
		switch name {
		case "Content-Length", "Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto":
			continue
		}
		for _, value := range values {
			write(name, ": ", value, "\r\n")
		}
	}
	write("\r\n")
	return out.Flush()
}
