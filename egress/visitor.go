package egress

import (
	"fmt"
	"net"
	"sync"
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
		end.Sent, end.Received = p.join(visitor, tieTo(p.life, server, func() {}))
	}
	if _, err := p.journal.record.Append(record.Entry{Kind: record.KindResponse, Response: &end, Cost: &record.Cost{}}); err != nil { // counted with its request
		p.journal.fault(err)
	}
}

// join returns the bytes that left the container and that came in, and closes server.
func (p *Proxy) join(visitor, server net.Conn) (sent, received int64) {
	defer server.Close()
	var came, left atomic.Int64
	pump := func(to, from net.Conn, count *atomic.Int64) {
		if p.pump(to, from, count) != nil {
			_, _ = to.Close(), from.Close() // which ends the other direction
		}
		closeWrite(to)
	}
	var inward sync.WaitGroup
	inward.Go(func() { pump(server, visitor, &came) })
	pump(visitor, server, &left)
	inward.Wait()
	return left.Load(), came.Load()
}
