package egress

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync/atomic"

	"sbx/internal/record"
)

// An exchange is one request or stream from its arrival to the last line about it. Outside
// the handler's goroutine, only its atomic fields change.
type exchange struct {
	in      *http.Request // nil for a stream
	client  io.Closer
	cancel  context.CancelCauseFunc
	journal *journal

	// Under the journal's lock: its place among the open exchanges.
	older, newer *exchange
	listed       bool
	ended        chan struct{}

	// What was judged.
	to       target
	secure   bool
	path     urlPath
	accesses []access
	body     io.Reader // set when some of the client's was read to judge it
	policy   *policy
	permit   permit
	route    route
	secrets  []*secret
	shown    record.Request // a refusal's line

	buffered int64
	modelCall

	// What happened.
	seq            int64
	cost           record.Cost
	credentials    []string                    // Basic credentials that hold a secret
	peer           atomic.Pointer[net.TCPAddr] // set once a connection could have carried the request
	sent, received atomic.Int64
	status         int
	failure        error
	finished       bool
}

func (x *exchange) question() question {
	q := question{accesses: x.accesses, secure: x.secure}
	if x.call != nil {
		q.model = x.call.Model
	}
	return q
}

func (x *exchange) request() record.Request {
	if x.accesses == nil { // it was too malformed to judge
		return record.Request{Host: x.to.host, Port: x.to.port, Method: x.in.Method, Path: x.path.escaped}
	}
	return x.question().request()
}

// mask hides the secrets that this destination may know.
func (x *exchange) mask(failed bool) (m mask) {
	for _, s := range x.secrets {
		m = m.with(s.value, failed)
	}
	for _, token := range x.credentials {
		m = m.with(token, true)
	}
	// A proxy's error page may quote the request. A password could be an ordinary word in a good reply.
	if password, token := x.route.proxyLogin(); token != "" && (failed || !x.secure) {
		if m = append(m, []byte(token)); failed && password != "" {
			m = m.with(password, true)
		}
	}
	return m
}

// finish settles and records the exchange, once.
func (x *exchange) finish() {
	if x.finished {
		return
	}
	x.finished = true
	x.settle()
	end := record.Response{Of: x.seq, Status: x.status, Sent: x.sent.Load(), Received: x.received.Load()}
	if peer := x.peer.Load(); peer != nil {
		end.Address = peer.String()
	}
	if x.failure != nil {
		end.Error = x.mask(true).text(x.failure.Error())
	}
	x.journal.ended(x, end)
}
