package egress

import (
	"fmt"
	"net"
	"sync/atomic"

	"sbx/internal/record"
)

// ServeVisitors joins each connection to l, a listener on the host, to the server inside
// that dial reaches at port. It returns at once.
func (p *Proxy) ServeVisitors(l net.Listener, port uint16, dial func() (net.Conn, error)) {
	shown := &record.Shown{Port: l.Addr().(*net.TCPAddr).AddrPort().Port(), Inside: port}
	_, _ = p.journal.append(record.Entry{Kind: record.KindPort, Shown: shown, Text: fmt.Sprintf("port %d inside is shown at %s", port, l.Addr())}) // onFault has it
	p.serve(l, func(visitor *clientConn) bool {
		p.spawn(visitor, func() { p.visit(visitor, port, dial) })
		return true
	})
}

// visit is allowed by the person's flag. No rule has a say, so no change of policy cuts it.
func (p *Proxy) visit(visitor *clientConn, port uint16, dial func() (net.Conn, error)) {
	if visitor.surplus {
		p.turnAway(visitor)
		return
	}
	defer visitor.Close()
	at := visitor.LocalAddr().(*net.TCPAddr).AddrPort()
	seq, err := p.journal.append(record.Entry{Kind: record.KindRequest, Cost: &record.Cost{}, Request: &record.Request{
		Host: localhost, Port: at.Port(), Method: methodPort, Place: record.Local,
		Verdict: record.Allowed, Rule: fmt.Sprintf("--port %d:%d", at.Port(), port),
	}})
	if err != nil {
		return
	}
	end := record.Response{Of: seq, Address: at.String()}
	if server, err := dial(); err != nil {
		end.Error = fmt.Sprintf("it found no server on port %d inside", port)
	} else {
		server := tieTo(p.life, server, func() {})
		var came, left atomic.Int64
		p.join(visitor, server, visitor, &came, &left, func(error) { _, _ = visitor.Close(), server.Close() })
		_ = server.Close()
		end.Sent, end.Received = left.Load(), came.Load() // as the container sees them
	}
	if _, err := p.journal.record.Append(record.Entry{Kind: record.KindResponse, Response: &end, Cost: &record.Cost{}}); err != nil { // counted with its request
		p.journal.fault(err)
	}
}
