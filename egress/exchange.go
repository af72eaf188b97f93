package egress

import (
	"net/http"
	"net/netip"
	"slices"
	"sync/atomic"

	"sbx/internal/config"
	"sbx/internal/record"
	"sbx/limits"
)

// An exchange is one request from its arrival to the last line about it. Only its atomic
// fields are touched outside the handler's goroutine.
type exchange struct {
	in      *http.Request
	journal *journal

	// What was judged.
	to       target
	secure   bool
	path     urlPath
	accesses []access
	rule     string
	route    route
	secrets  []*secret

	// Set only on a model's host.
	model    *model
	header   http.Header // sent in place of the client's
	api      config.API
	call     *limits.Call
	buffered int64
	hold     *limits.Hold
	meter    *limits.Meter
	settled  bool

	// What happened.
	seq            int64
	cost           record.Cost
	credentials    []string               // Basic credentials that hold a secret
	peer           atomic.Pointer[string] // set once a connection could have carried the request
	sent, received atomic.Int64
	status         int
	failure        error
	finished       bool
}

func (x *exchange) request() record.Request {
	r := record.Request{Host: x.to.host, Port: x.to.port, Method: x.in.Method, Path: x.path.escaped, Rule: x.rule}
	if x.call != nil {
		r.Model = x.call.Model
	}
	return r
}

// accessesAt is the request as a rule on that address would see it.
func (x *exchange) accessesAt(addr netip.Addr) []access {
	all := slices.Clone(x.accesses)
	for i := range all {
		all[i].host = addr.String()
	}
	return all
}

// announce writes the line without which the request does not leave.
func (x *exchange) announce() *refusal {
	var err error
	if x.seq, err = x.journal.allowed(x.request(), x.cost); err == nil {
		return nil
	}
	x.settle()
	return refuse(ruleFault, "the record cannot be written, so nothing leaves")
}

// mask hides the secrets that this destination may know.
func (x *exchange) mask(failed bool) (m mask) {
	for _, s := range x.secrets {
		m = m.with(s.value, failed)
	}
	for _, token := range x.credentials {
		m = m.with(token, true)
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
		end.Address = *peer
	}
	if x.failure != nil {
		end.Error = x.mask(true).text(x.failure.Error())
	}
	x.journal.ended(end, x.cost)
}
