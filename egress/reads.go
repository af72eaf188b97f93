package egress

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"
)

// watchAfter is how long a reply may take before its client is watched for leaving.
const watchAfter = 20 * time.Millisecond

// A readServer serves a tunnel's HTTP/1.1 GETs, which are most of all requests, in the goroutine that opened it.
// http.Server would start one for the connection and one more for each request. It gets the connection, with
// all that is unread, at the first request that is anything else, is malformed, or does not come in one piece.
type readServer struct {
	conn   net.Conn
	room   [4 << 10]byte
	unread []byte // in room
	source bytes.Reader
	parser *bufio.Reader // of source
	reply  replyWriter
}

var readServers = sync.Pool{New: func() any {
	return &readServer{parser: bufio.NewReaderSize(nil, 512), reply: replyWriter{header: http.Header{}, out: bufio.NewWriter(nil)}}
}}

// serveReads serves conn, which is client or the TLS over it.
func (p *Proxy) serveReads(conn net.Conn, client *clientConn) {
	// ReverseProxy aborts a reply that was cut only where it finds a server.
	ctx, cancel := context.WithCancel(context.WithValue(withClient(p.life, client), http.ServerContextKey, p.server))
	defer cancel()
	s := readServers.Get().(*readServer)
	s.conn = conn
	s.reply.out.Reset(conn)
	watched := make(chan bool, 1)
	watch := time.AfterFunc(idleTimeout, func() {
		more := s.await()
		if !more {
			cancel()
		}
		watched <- more
	})
	watch.Stop()

	_ = conn.SetReadDeadline(time.Now().Add(headerTimeout)) // each failure shows in the read
	for more := s.await(); more; {
		_ = conn.SetReadDeadline(time.Time{})
		client.wake()
		r := s.parse()
		if r == nil {
			p.readRequests(&resumedConn{conn, io.MultiReader(bytes.NewReader(s.unread), conn)})
			return
		}
		watch.Reset(watchAfter)
		whole := s.answer(p, r.WithContext(ctx))
		watching := !watch.Stop()
		if !whole {
			_ = conn.Close()
			return
		}
		client.rest()
		_ = conn.SetReadDeadline(time.Now().Add(idleTimeout))
		if watching {
			more = <-watched
		} else {
			more = s.await()
		}
	}
	_ = client.Close() // TLS's goodbye would most often go to a client that has left
	readServers.Put(s)
}

// await reports whether more has come.
func (s *readServer) await() bool {
	if len(s.unread) == 0 {
		n, _ := s.conn.Read(s.room[:])
		s.unread = s.room[:n]
	}
	return len(s.unread) > 0
}

// parse takes the next request, or returns nil and takes nothing.
func (s *readServer) parse() *http.Request {
	if !bytes.HasPrefix(s.unread, []byte("GET /")) {
		return nil
	}
	s.source.Reset(s.unread)
	s.parser.Reset(&s.source)
	r, err := http.ReadRequest(s.parser)
	if err != nil || r.Proto != "HTTP/1.1" || r.Body != http.NoBody || r.Host == "" || !httpguts.ValidHostHeader(r.Host) {
		return nil
	}
	for name, values := range r.Header {
		if name == "Upgrade" || name == "Expect" || !httpguts.ValidHeaderFieldName(name) ||
			slices.ContainsFunc(values, func(value string) bool { return !httpguts.ValidHeaderFieldValue(value) }) {
			return nil
		}
	}
	s.unread = s.unread[len(s.unread)-s.source.Len()-s.parser.Buffered():]
	return r
}

// answer reports whether the client got a whole reply, after which another may follow.
func (s *readServer) answer(p *Proxy, r *http.Request) (whole bool) {
	defer func() { _ = recover() }() // as under http.Server, a panic aborts the reply
	s.reply.begin(r.Close)
	p.serveHTTP(&s.reply, r)
	return s.reply.end()
}

// A resumedConn is a connection with what was read from it put back.
type resumedConn struct {
	net.Conn
	rest io.Reader
}

func (c *resumedConn) Read(p []byte) (int, error) { return c.rest.Read(p) }
func (c *resumedConn) CloseWrite() error          { return closeHalf(c.Conn) }
func (c *resumedConn) NetConn() net.Conn          { return c.Conn }
