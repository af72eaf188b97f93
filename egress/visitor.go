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
	p.serve(l, func(visitor *clientConn) bool {
		p.spawn(visitor, func() { p.visit(visitor, port, dial) })
		return true
	})
}

// visit is on the record as notes: the person's flag allows it, and no rule has a say.
func (p *Proxy) visit(visitor *clientConn, port uint16, dial func() (net.Conn, error)) {
	defer visitor.Close()
	note := func(format string, args ...any) error {
		text := fmt.Sprintf("port %d inside: the connection from %s to %s ", port, visitor.RemoteAddr(), visitor.LocalAddr())
		_, err := p.journal.append(record.Entry{Kind: record.KindNote, Text: text + fmt.Sprintf(format, args...)})
		return err
	}
	conn, err := dial()
	if err != nil {
		_ = note("found no server") // onFault has it
		return
	}
	server := tieTo(p.life, conn, func() {})
	defer server.Close()
	if note("begins") != nil {
		return
	}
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
	_ = note("ended: %d bytes came in, and %d left", came.Load(), left.Load()) // onFault has it
}
