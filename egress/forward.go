package egress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/textproto"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"sbx/internal/record"
	"sbx/internal/render"
)

const (
	copyBuffer = 32 << 10
	// flushInterval is for slow replies of known length. Streams are flushed at once.
	flushInterval = 20 * time.Millisecond
	smallReply    = 2 << 10 // leaves in one write with its headers
)

// headroom keeps the collector from running every few hundred requests while the heap is small.
// The block is never touched, so it takes no memory itself.
var headroom = sync.OnceValue(func() []byte { return make([]byte, 12<<20) })

type bufferPool struct{ pool sync.Pool }

func (b *bufferPool) Get() []byte {
	if buffer, ok := b.pool.Get().(*[copyBuffer]byte); ok {
		return buffer[:]
	}
	return make([]byte, copyBuffer)
}

func (b *bufferPool) Put(buffer []byte) { b.pool.Put((*[copyBuffer]byte)(buffer)) }

var errClientLeft = errors.New("the client left, or the run ended, before the reply did")

// forward carries a judged and announced request.
func (p *Proxy) forward(ctx context.Context, w http.ResponseWriter, x *exchange) {
	if !isWebSocket(x.in) { // which closes its connection before this returns
		conn := clientOf(x.in).batched
		conn.Gather()
		defer conn.Release()
	}
	// A reply that was cut is aborted by a panic, so that it does not look whole.
	defer func() {
		// A client may leave a stream as soon as it says that it is over.
		over := x.finished || x.status == http.StatusSwitchingProtocols || x.meter != nil && x.meter.Ended()
		if cause := context.Cause(ctx); cause != nil && !errors.Is(cause, context.Canceled) {
			x.failure = cause
		} else if !over && x.failure == nil {
			x.failure = errClientLeft
		}
		x.finish()
	}()
	if headroom(); x.isPlainRead() {
		p.forwardRead(ctx, w, x)
		return
	}
	proxy := httputil.ReverseProxy{
		Rewrite:      x.rewrite,
		Transport:    x,
		BufferPool:   &p.buffers,
		ErrorLog:     p.server.ErrorLog,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { x.fail(w, err) },
	}
	proxy.ModifyResponse = func(reply *http.Response) error {
		if reply.ContentLength > smallReply {
			proxy.FlushInterval = flushInterval
		}
		p.redirects.note(x, reply)
		if err := x.inspect(reply); err != nil {
			return err
		}
		return x.showReply(reply, p.started.OnReply)
	}
	proxy.ServeHTTP(w, x.in.WithContext(ctx))
}

// fail answers a request to which no reply can be passed on.
func (x *exchange) fail(w http.ResponseWriter, err error) {
	x.failure = err
	x.finish()
	why := render.Line(x.mask(true).text(err.Error()), maxRecordedText)
	http.Error(w, fmt.Sprintf("sbx allowed the request to %s, but it failed: %s", x.to, why), failureStatus(w.Header(), err))
}

// url is where the request goes, as it was judged.
func (x *exchange) url() *url.URL {
	return &url.URL{
		Scheme: scheme(x.secure), Host: x.to.authority(x.secure),
		Path: "/" + strings.Join(x.path.segments, "/"), RawPath: x.path.escaped,
		RawQuery: x.in.URL.RawQuery, ForceQuery: x.in.URL.ForceQuery,
	}
}

// rewrite builds the outgoing request from what was judged. Hop-by-hop headers are already gone.
func (x *exchange) rewrite(pr *httputil.ProxyRequest) {
	out := pr.Out
	out.URL = x.url()
	out.Host, out.Trailer = out.URL.Host, nil
	if !isWebSocket(pr.In) {
		out.Header.Del("Connection")
		out.Header.Del("Upgrade")
	}
	if x.header != nil {
		out.Header = x.header
	}
	if x.call != nil {
		body := x.call.Body()
		out.Body, out.ContentLength, out.TransferEncoding = io.NopCloser(strings.NewReader(body)), int64(len(body)), nil
	}
	if out.Body != nil {
		if x.body != nil {
			out.Body = io.NopCloser(x.body)
		}
		out.Body = countedBody{out.Body, &x.sent}
	}
	if out.Body == nil && x.permit.limited != nil && isSafe(out.Method) && x.accesses[0].act.Outlet == record.AnyRequest {
		out.Body = io.NopCloser(strings.NewReader("")) // else the transport sends it again when a kept connection fails, and it was counted once
	}
	for _, s := range x.secrets {
		x.credentials = append(x.credentials, s.swapIn(out.Header)...)
	}
	if x.readsReply() {
		out.Header.Set("Accept-Encoding", "identity")
	}
}

// readsReply reports whether the reply is metered or masked, and so must not be compressed.
func (x *exchange) readsReply() bool {
	return x.call != nil || len(x.secrets) > 0 || x.route.hasLogin() && !x.secure && x.status >= http.StatusBadRequest
}

// RoundTrip sends the rewritten request.
func (x *exchange) RoundTrip(r *http.Request) (*http.Response, error) {
	if x.permit.isBuiltIn() {
		return x.model.Transport.RoundTrip(r)
	}
	trace := &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) { x.connected(got.Conn) }}
	if len(x.secrets) > 0 || x.route.hasLogin() {
		// This runs before ReverseProxy's own hook passes the header on.
		trace.Got1xxResponse = func(_ int, header textproto.MIMEHeader) error {
			x.mask(true).header(http.Header(header))
			return nil
		}
	}
	return x.policy.pool.transport().RoundTrip(r.WithContext(httptrace.WithClientTrace(x.route.within(r.Context()), trace)))
}

// inspect puts the reply's body through the count, the meter and the mask, in that order.
func (x *exchange) inspect(reply *http.Response) error {
	x.status = reply.StatusCode
	if x.status == http.StatusSwitchingProtocols {
		socket, ok := reply.Body.(io.ReadWriteCloser)
		if !ok || !isWebSocket(x.in) {
			return errors.New("the server switched protocols unasked")
		}
		reply.Body = countedSocket{countedBody{socket, &x.received}, socket, &x.sent}
		return nil
	}

	hidden := x.mask(x.status >= http.StatusBadRequest)
	hidden.header(reply.Header)
	body := &replyBody{x: x, reply: reply, hidden: hidden, source: countedBody{reply.Body, &x.received}}
	if x.in.Method == http.MethodHead || reply.ContentLength == 0 || x.status == http.StatusNotModified {
		x.finish()
		return nil
	}
	if encoding := encodingOf(reply.Header); x.readsReply() && encoding != "" {
		plain, err := decompress(encoding, body.source)
		if err != nil {
			return fmt.Errorf("the reply is encoded as %q, which cannot be metered or masked", encoding)
		}
		body.source, reply.ContentLength = plain, -1
		reply.Header.Del("Content-Encoding")
		reply.Header.Del("Content-Length")
	}
	if x.call != nil {
		x.meter = x.call.Meter(reply.Header.Get("Content-Type"))
	}
	var shown io.Reader = body
	if len(hidden) > 0 {
		shown = &maskedReader{source: body, mask: hidden}
	}
	reply.Body = struct {
		io.Reader
		io.Closer
	}{shown, reply.Body}
	return nil
}

// A replyBody settles before it yields a reply's last bytes. So whoever has the whole
// reply also finds its cost in the ledger, and its hold gone.
type replyBody struct {
	x      *exchange
	reply  *http.Response
	hidden mask
	source io.Reader
}

func (b *replyBody) Read(p []byte) (int, error) {
	x := b.x
	n, err := b.source.Read(p)
	whole := errors.Is(err, io.EOF) || err == nil && x.received.Load() == b.reply.ContentLength
	if x.meter != nil {
		if x.meter.Feed(p[:n]); whole {
			x.meter.End()
		}
		if x.meter.Ended() {
			x.settle()
		}
	}
	if whole {
		b.hidden.header(b.reply.Trailer)
		x.finish()
	} else if err != nil && x.in.Context().Err() == nil {
		x.failure = err
	}
	return n, err
}

type countedBody struct {
	io.ReadCloser
	count *atomic.Int64
}

func (c countedBody) Read(p []byte) (int, error) {
	n, err := c.ReadCloser.Read(p)
	c.count.Add(int64(n))
	return n, err
}

type countedSocket struct {
	countedBody
	writer  io.Writer
	written *atomic.Int64
}

// Write counts first, since ReverseProxy may return, and the count be recorded, while a write is under way.
func (c countedSocket) Write(p []byte) (int, error) {
	c.written.Add(int64(len(p)))
	return c.writer.Write(p)
}
