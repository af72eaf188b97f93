package egress

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"sbx/internal/record"
)

// rawOrigin answers each request with the bytes for its path, and hangs up where they end in a NUL.
// It returns its address, and for each request the number of the connection and the path.
func rawOrigin(t *testing.T, replies map[string]string) (string, *syncLog[string]) {
	l, seen := listen(t), &syncLog[string]{}
	t.Cleanup(func() { _ = l.Close() })
	serve := func(number int, conn net.Conn) {
		defer conn.Close()
		for in, last := bufio.NewReader(conn), false; !last; {
			request, err := http.ReadRequest(in)
			if err != nil {
				seen.add(fmt.Sprint(number, " closed"))
				return
			}
			seen.add(fmt.Sprint(number, request.URL.Path))
			var reply string
			reply, last = strings.CutSuffix(replies[request.URL.Path], "\x00")
			fmt.Fprint(conn, reply)
		}
	}
	go func() {
		for number := 1; ; number++ {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			go serve(number, conn)
		}
	}()
	return fmt.Sprint("localhost:", portOf(l)), seen
}

func TestAConnectionIsKeptOnlyWhenItsReplyEndedCleanly(t *testing.T) {
	const good = "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\ngood"
	for name, c := range map[string]struct {
		reply, body string
		status      int
		kept        bool
	}{
		"whole":        {good, "good", 200, true},
		"empty":        {"HTTP/1.1 204 No Content\r\n\r\n", "", 204, true},
		"chunked":      {"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nin\r\n5\r\nparts\r\n0\r\nSum: 1\r\n\r\n", "inparts", 200, true},
		"hinted":       {"HTTP/1.1 103 Early Hints\r\n\r\n" + good, "good", 200, true},
		"closing":      {"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok", "ok", 200, false},
		"unbounded":    {"HTTP/1.0 200 OK\r\n\r\nto the end\x00", "to the end", 200, false},
		"hung up":      {good + "\x00", "good", 200, false},
		"with a tail":  {good + "HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nbad", "good", 200, false},
		"switching":    {"HTTP/1.1 101 Switching Protocols\r\n\r\n", "unasked", 502, false},
		"endless head": {"HTTP/1.1 200 OK\r\nA: " + strings.Repeat("a", maxResponseHeader), "too long", 502, false},
	} {
		t.Run(name, func(t *testing.T) {
			address, seen := rawOrigin(t, map[string]string{"/first": c.reply, "/next": good})
			r := newRig(t, Config{Network: (&origin{}).network(address)})
			r.get("http://"+address+"/first").want(t, c.status, c.body)
			r.get("http://"+address+"/next").want(t, 200, "good")
			wantText(t, strings.Join(seen.all(), " "), map[bool]string{true: "1/next", false: "2/next"}[c.kept])
		})
	}
}

func TestAReadThatItsClientLeavesIsCutUpstream(t *testing.T) {
	for _, tunnelled := range []bool{false, true} {
		address, seen := rawOrigin(t, map[string]string{"/": "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n"})
		r := newRig(t, Config{Network: (&origin{}).network(address)})
		conn, location := r.dial(), "http://"+address+"/"
		if tunnelled {
			conn, location = r.connect(address), "/"
		}
		fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: %s\r\n\r\n", location, address)
		reply, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // it never ends
		must(t, err)
		_, err = io.ReadFull(reply.Body, make([]byte, 1))
		must(t, errors.Join(err, conn.Close()))
		eventually(t, "the server's connection is closed", func() bool { return len(seen.all()) == 2 })
	}
}

func TestWhatComesAfterAReplyIsNotTakenForTheNext(t *testing.T) {
	const good, stray = "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\ngood", "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nstray"
	for _, secure := range []bool{false, true} {
		for _, tail := range []string{stray, "\r\n", "0\r\n\r\n"} {
			conns := make(chan net.Conn, 1)
			o := newOrigin(t, secure, func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/next" {
					fmt.Fprint(w, "good")
					return
				}
				conn, _, _ := http.NewResponseController(w).Hijack()
				fmt.Fprint(conn, good)
				conns <- conn
			})
			host := o.at("a.test")
			r := newRig(t, Config{Network: o.network(host)})
			client := r.connect(host)
			if secure {
				client = r.tunnel(host, "a.test")
			}
			raw(client, "GET /first HTTP/1.1\r\nHost: "+host).want(t, 200, "good")
			server := <-conns
			fmt.Fprint(server, tail)
			raw(client, "GET /next HTTP/1.1\r\nHost: "+host).want(t, 200, "good")
			must(t, server.Close())
		}
	}
}

// deafOrigin returns an address whose queue is full, so that a further connection gets no answer.
func deafOrigin(t *testing.T) string {
	l := listen(t)
	t.Cleanup(func() { _ = l.Close() })
	handle, err := l.(*net.TCPListener).SyscallConn()
	must(t, err)
	must(t, handle.Control(func(fd uintptr) { must(t, syscall.Listen(int(fd), 0)) }))
	first, err := net.Dial("tcp", l.Addr().String())
	must(t, err)
	t.Cleanup(func() { _ = first.Close() })
	return fmt.Sprint("localhost:", portOf(l))
}

func TestAReadThatAwaitsItsServerIsCutAtOnceAndTheRecordSaysWhy(t *testing.T) {
	silent, _ := rawOrigin(t, nil)
	for _, host := range []string{silent, deafOrigin(t)} {
		eachRead(t, host, func(t *testing.T, r *rig) {
			answered := make(chan result, 1)
			conn := r.connect(host)
			go func() { answered <- raw(conn, "GET / HTTP/1.1\r\nHost: "+host) }()
			eventually(t, "it is allowed", func() bool { return strings.Contains(r.recordText(), `"allowed"`) })
			time.Sleep(watchAfter)
			began := time.Now()
			if must(t, r.Update(t.Context(), Config{})); time.Since(began) > dialTimeout/2 {
				t.Errorf("the cut took %s", time.Since(began))
			}
			const why = "a change of policy cut it"
			wantText(t, r.entries()[0].Error, why)
			<-answered
		})
	}
}

func TestAReadIsSentAgainOnlyIfAKeptConnectionGaveNoAnswerAndNoLimitCountsIt(t *testing.T) {
	const good = "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\ngood"
	for _, c := range []struct{ path, reply, seen string }{
		{"/dropped", "\x00", "1/first 1/dropped 2/dropped"},
		{"/late", "HTTP/1.1 408 Request Timeout\r\nContent-Length: 0\r\n\r\n\x00", "1/first 1/late 2/late"},
		{"/begun", "HTTP/1.1 2\x00", "1/first 1/begun"},
		{"/limited", "\x00", "1/limited/first 1/limited"},
	} {
		first := map[bool]string{false: "/first", true: "/limited/first"}[c.path == "/limited"]
		host, seen := rawOrigin(t, map[string]string{first: good, c.path: c.reply})
		network := new(origin).network(host)
		network.Publish = []record.Limit{{Outlet: record.AnyRequest, Target: "GET " + host + "/limited/**", Max: 2}}
		r := newRig(t, Config{Network: network, Publishing: Publishing{Dir: t.TempDir()}})
		r.get("http://"+host+first).want(t, 200)
		r.get("http://" + host + c.path)
		if got := strings.Join(seen.all(), " "); got != c.seen {
			t.Errorf("the server saw %s, not %s", got, c.seen)
		}
	}
}

func TestAKeptConnectionServesOnlyItsOwnHostAndScheme(t *testing.T) {
	o := newOrigin(t, true, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.TLS.ServerName, " ", r.RemoteAddr) })
	r := newRig(t, Config{Network: o.network(o.at("a.test"), o.at("b.test"))})
	get := func(name string) result {
		return raw(r.tunnel(o.at(name), name), "GET / HTTP/1.1\r\nHost: "+o.at(name))
	}
	first := get("a.test")
	get("b.test").want(t, 200, "b.test")
	r.get("http://"+o.at("a.test")).want(t, 400, "HTTPS server")
	get("a.test").want(t, 200, "a.test", first.body)
}

func TestTheOldestKeptConnectionMakesRoom(t *testing.T) {
	var d direct
	defer d.sweep(0)
	oldest, server := net.Pipe()
	d.keep(&directConn{plain: oldest})
	for range maxIdle {
		conn, _ := net.Pipe()
		d.keep(&directConn{plain: conn})
	}
	if len(d.idle) != maxIdle || server.SetDeadline(time.Now()) == nil {
		t.Errorf("%d are kept, or the oldest is open", len(d.idle))
	}
}
