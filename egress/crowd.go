package egress

import (
	"fmt"
	"net"
	"sync"
	"time"

	"sbx/internal/batch"
	"sbx/internal/record"
)

const (
	// maxConnections bounds the connections that are served at once.
	maxConnections = 2048
	// maxMultiplexed of them may speak HTTP/2, and so hold maxStreams requests in memory and not one.
	maxMultiplexed = 128
	// maxSurplus more connections are heard out, each for up to surplusTime, since tools show only a refusal of their request.
	maxSurplus  = 256
	surplusTime = 5 * time.Second
)

// A crowd is the open connections of all the proxy's listeners.
type crowd struct {
	mu      sync.Mutex
	served  map[*clientConn]struct{}
	surplus int

	multiplexed map[*clientConn]struct{}
}

// The values of a clientConn's idleSince that are not times.
const (
	atWork  = 0
	evicted = -1
)

// rest marks a connection that is kept alive between requests.
func (c *clientConn) rest() { c.idleSince.CompareAndSwap(atWork, time.Now().UnixNano()) }

// wake ends a rest, unless the connection has just had to make room.
func (c *clientConn) wake() {
	if since := c.idleSince.Load(); since != evicted {
		c.idleSince.CompareAndSwap(since, atWork)
	}
}

// join finds c a place, if need be that of the connection which has been idle for longest. The caller closes that one.
func (cr *crowd) join(c *clientConn) (ousted *clientConn, heard bool) {
	cr.mu.Lock()
	defer cr.mu.Unlock()
	if len(cr.served) == maxConnections {
		ousted = cr.evict()
	}
	if c.surplus = len(cr.served) == maxConnections; !c.surplus {
		cr.served[c] = struct{}{}
		return ousted, true
	}
	cr.surplus++
	return nil, cr.surplus <= maxSurplus
}

func (cr *crowd) evict() *clientConn {
	for {
		var longest *clientConn
		var earliest int64
		for c := range cr.served {
			if since := c.idleSince.Load(); since > atWork && (longest == nil || since < earliest) {
				longest, earliest = c, since
			}
		}
		if longest == nil || longest.idleSince.CompareAndSwap(earliest, evicted) {
			delete(cr.served, longest)
			return longest
		}
	}
}

// multiplex reports whether c may speak HTTP/2.
func (cr *crowd) multiplex(c *clientConn) bool {
	cr.mu.Lock()
	defer cr.mu.Unlock()
	if len(cr.multiplexed) == maxMultiplexed || c.closed.Load() {
		return false
	}
	cr.multiplexed[c] = struct{}{}
	return true
}

func (cr *crowd) leave(c *clientConn) {
	cr.mu.Lock()
	defer cr.mu.Unlock()
	delete(cr.multiplexed, c)
	if delete(cr.served, c); c.surplus {
		cr.surplus--
	}
}

// welcome returns nil when it has turned conn away.
func (p *Proxy) welcome(conn net.Conn) *clientConn {
	quick := asSocket(conn)
	c := &clientConn{accepted: conn, batched: batch.New(quick)}
	c.tiedConn = tieTo(p.life, quick, func() { p.crowd.leave(c) })
	ousted, heard := p.crowd.join(c)
	switch {
	case ousted != nil:
		_ = ousted.Close()
	case !heard:
		p.turnAway(c)
		return nil
	case c.surplus:
		time.AfterFunc(surplusTime, func() { p.turnAway(c) })
	}
	return c
}

func refuseSurplus() *refusal {
	return refuse(ruleBusy, "%d connections are in use, which is the most that sbx carries at once: close some, and try again", maxConnections)
}

// turnAway refuses a connection without learning where it leads, unless it is closed already.
func (p *Proxy) turnAway(c *clientConn) {
	defer c.Close()
	if c.closed.Load() || !p.enter() {
		return
	}
	defer p.open.Done()
	shown := p.journal.refused(record.Request{}, refuseSurplus())
	_ = c.SetWriteDeadline(time.Now().Add(lingerTime)) // the client may have left
	fmt.Fprintf(c.tiedConn, "HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\n\r\nsbx refused the connection (rule: %s): %s\n", shown.Rule, shown.Reason)
}
