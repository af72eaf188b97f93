package egress

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"sbx/internal/config"
	"sbx/internal/record"
)

func TestOnlyAnIdleConnectionMakesRoomForAnother(t *testing.T) {
	release := make(chan struct{})
	o := newOrigin(t, true, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/held" {
			select {
			case <-release:
			case <-r.Context().Done():
			}
		}
	})
	host := o.at("a.test")
	r := newRig(t, Config{Network: o.network(host, "TCP "+o.at("b.test"))})
	idle := func() (count int) {
		r.crowd.mu.Lock()
		defer r.crowd.mu.Unlock()
		for c := range r.crowd.served {
			if c.idleSince.Load() > atWork {
				count++
			}
		}
		return count
	}
	get, working := "GET / HTTP/1.1\r\nHost: "+host, r.tunnel(host, "a.test")
	raw(working, get).want(t, 200)
	held := make(chan result, 1)
	go func() { held <- raw(working, strings.Replace(get, "/", "/held", 1)) }()
	eventually(t, "it is at work", func() bool { return len(o.seen.all()) == 2 })
	oldest, plain := r.tunnel(host, "a.test"), r.dial()
	raw(oldest, get).want(t, 200)
	eventually(t, "the oldest rests", func() bool { return idle() == 1 })
	raw(plain, get).want(t, 400)
	r.get("https://"+host).want(t, 200) // over HTTP/2
	eventually(t, "three rest", func() bool { return idle() == 3 })
	for range maxConnections - 4 + 1 {
		r.dial()
	}
	if _, err := io.ReadAll(oldest); idle() != 2 || err != nil && !strings.Contains(err.Error(), "EOF") {
		t.Fatalf("%d are idle, and the oldest gives %v", idle(), err)
	}
	last := []net.Conn{r.dial(), r.dial()}

	const why = "(rule: busy): 2048 connections are in use"
	raw(r.tunnel(host, "a.test"), get).want(t, 503, why)
	r.client.CloseIdleConnections()
	r.get("https://"+host).want(t, 503, why)
	said, _ := io.ReadAll(r.connect(o.at("b.test")))
	wantText(t, string(said), why)
	shown := listen(t)
	r.ServeVisitors(shown, 80, func() (net.Conn, error) { return nil, net.ErrClosed })
	visitor, err := net.Dial("tcp", shown.Addr().String())
	must(t, err)
	defer visitor.Close()
	said, _ = io.ReadAll(visitor)
	wantText(t, string(said), why)
	for range maxSurplus {
		r.dial()
	}
	began := time.Now()
	if said, _ = io.ReadAll(r.dial()); time.Since(began) >= surplusTime {
		t.Error("one past all the room was kept waiting")
	}
	wantText(t, string(said), "503", why)

	close(release)
	(<-held).want(t, 200)
	raw(last[1], "GET https://"+host+"/ HTTP/1.1\r\nHost: "+host).want(t, 200)
}

func TestARequestOnAConnectionThatHasMadeRoomDoesNotLeave(t *testing.T) {
	o := newOrigin(t, false, nil)
	host := o.at("a.test")
	r := newRig(t, Config{Network: o.network(host)})
	conn, get := r.connect(host), "GET / HTTP/1.1\r\nHost: "+host
	raw(conn, get).want(t, 200)
	eventually(t, "it is evicted, and yet to be closed", func() bool {
		r.crowd.mu.Lock()
		defer r.crowd.mu.Unlock()
		return r.crowd.evict() != nil
	})
	raw(conn, get)
	o.wantRequests(t, 1)
}

func TestPastTheMostConnectionsOfHTTP2AClientGetsHTTP1(t *testing.T) {
	r := newRig(t, Config{})
	offer := func(protocols ...string) *tls.Conn {
		conn := tls.Client(r.connect("a.test:443"), &tls.Config{RootCAs: r.roots, ServerName: "a.test", NextProtos: protocols})
		must(t, conn.Handshake())
		return conn
	}
	multiplexes := func(conn *tls.Conn) bool { return conn.ConnectionState().NegotiatedProtocol == "h2" }
	var last *tls.Conn
	for i := range maxMultiplexed {
		if offer("http/1.1"); i%2 == 0 {
			last = offer("h2")
		} else {
			last = offer("http/1.1", "h2")
		}
		if !multiplexes(last) {
			t.Fatalf("connection %d has no HTTP/2", i)
		}
	}
	further := offer("h2", "http/1.1")
	if multiplexes(further) {
		t.Fatal("one more has HTTP/2")
	}
	raw(further, "GET / HTTP/1.1\r\nHost: a.test").want(t, 403)
	if said, _ := io.ReadAll(offer("h2")); len(said) > 0 {
		t.Errorf("a client that has only HTTP/2 was sent %q", said)
	}
	wantText(t, r.recordText(), `"rule":"busy"`, "128 HTTP/2 connections")
	must(t, last.Close())
	eventually(t, "its place is free", func() bool { return multiplexes(offer("h2", "http/1.1")) })
}

func TestOneStreamPastTheMostIsReset(t *testing.T) {
	o := newOrigin(t, true, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	host := o.at("a.test")
	r := newRig(t, Config{Network: o.network(host)})
	conn := tls.Client(r.connect(host), &tls.Config{RootCAs: r.roots, ServerName: "a.test", NextProtos: []string{"h2"}})
	defer conn.Close()
	_, err := io.WriteString(conn, http2.ClientPreface)
	frames := http2.NewFramer(conn, conn)
	must(t, errors.Join(err, frames.WriteSettings()))
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	const stated = 64
	for i := range uint32(stated + 1) {
		block.Reset()
		for name, value := range map[string]string{":method": "GET", ":scheme": "https", ":authority": host, ":path": "/"} {
			must(t, encoder.WriteField(hpack.HeaderField{Name: name, Value: value}))
		}
		must(t, frames.WriteHeaders(http2.HeadersFrameParam{StreamID: 2*i + 1, BlockFragment: block.Bytes(), EndHeaders: true, EndStream: true}))
	}
	for {
		frame, err := frames.ReadFrame()
		must(t, err)
		if reset, isReset := frame.(*http2.RSTStreamFrame); isReset {
			if reset.StreamID != 2*stated+1 || reset.ErrCode != http2.ErrCodeRefusedStream {
				t.Fatalf("stream %d was reset with %s", reset.StreamID, reset.ErrCode)
			}
			break
		}
	}
	eventually(t, "the others have left", func() bool { return len(o.seen.all()) == stated })
}

type patientRecorder struct{ *httptest.ResponseRecorder }

func (patientRecorder) SetReadDeadline(time.Time) error { return nil }

func TestABodyThatFindsNoRoomIsRefusedInTime(t *testing.T) {
	for location, c := range map[string]struct {
		patience time.Duration
		says     string
	}{
		"http://localhost:1/v1/chat/completions": {roomPatience, "fill the 64 MiB"},
		"http://a.test/app.git/git-receive-pack": {publishPatience, "4 publishes are under way"},
	} {
		synctest.Test(t, func(t *testing.T) {
			writer, err := record.Open(filepath.Join(t.TempDir(), "record.jsonl"))
			must(t, err)
			defer writer.Close()
			p, err := New(t.Context(), Config{
				Record: writer, Publishing: Publishing{Dir: t.TempDir()},
				Models:  []Model{{Model: config.Model{Name: "small", Endpoint: "http://localhost:1/v1"}}},
				Network: config.Network{Publish: []record.Limit{{Outlet: record.Git, Target: "a.test/app", Branches: []string{"x"}}}},
			})
			must(t, err)
			defer p.Close()
			unsent, sender := io.Pipe()
			defer sender.Close()
			post := func() result {
				reply, request := httptest.NewRecorder(), httptest.NewRequestWithContext(withClient(t.Context(), &clientConn{}), http.MethodPost, location, unsent)
				p.serveHTTP(patientRecorder{reply}, request)
				return resultOf(reply.Result(), nil)
			}
			for range maxPublishes { // and more than fit of calls that state no length
				go post()
			}
			synctest.Wait()
			began := time.Now()
			got := post()
			if got.want(t, 503, "rule: busy", c.says); time.Since(began) != c.patience || got.header["X-Should-Retry"] != nil {
				t.Errorf("it was refused after %s, with %v", time.Since(began), got.header)
			}
			_, err = io.WriteString(sender, "rubbish")
			must(t, errors.Join(err, sender.Close()))
			synctest.Wait()
			if !p.bodies.TryAcquire(maxCallBodies) || !p.publishes.TryAcquire(maxPublishes) {
				t.Error("room is held after every request has ended")
			}
		})
	}
}
