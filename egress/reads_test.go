package egress

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

// eachRead runs test on a plain read, and on one that ReverseProxy carries because its host has a secret.
func eachRead(t *testing.T, host string, test func(*testing.T, *rig)) {
	for _, name := range []string{"plain", "secret"} {
		t.Run(name, func(t *testing.T) {
			cfg := Config{Network: new(origin).network(host, "POST "+host)}
			if name == "secret" {
				cfg.Secrets = tokenFor(t, host)
			}
			test(t, newRig(t, cfg))
		})
	}
}

func TestATunnelsRepliesKeepTheirFraming(t *testing.T) {
	const inChunks = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n"
	large := strings.Repeat("large", 20_000)
	cases := []struct{ path, sent, want string }{
		{"/sized", "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nKeep-Alive: 5\r\nConnection: Hop\r\nHop: 1\r\nKept: 1\r\n\r\nok", "200 ok map[Content-Length:[2] Kept:[1]] map[]"},
		{"/large", "HTTP/1.1 200 OK\r\nContent-Length: 100000\r\n\r\n" + large, "200 " + large + " map[Content-Length:[100000]] map[]"},
		{"/none", "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n", "200  map[Content-Length:[0]] map[]"},
		{"/same", "HTTP/1.1 304 Not Modified\r\nContent-Length: 7\r\n\r\n", "304  map[] map[]"},
		{"/declared", inChunks + "Trailer: Sum\r\n\r\n2\r\nin\r\n5\r\nparts\r\n0\r\nSum: 1\r\n\r\n", "200 inparts map[] map[Sum:[1]]"},
		{"/undeclared", inChunks + "\r\n1\r\na\r\n0\r\nSum: 2\r\n\r\n", "200 a map[] map[Sum:[2]]"},
		{"/unbounded", "HTTP/1.0 404 Not Found\r\n\r\nto the end\x00", "404 to the end map[] map[]"},
		{"/hinted", "HTTP/1.1 103 Early Hints\r\nLink: a\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n", "103  map[Link:[a]] map[]"},
		{"", "", "204  map[] map[]"},
	}
	replies := map[string]string{"/short": "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut\x00", "/unended": inChunks + "\r\n3\r\ncut\r\n\x00"}
	for _, c := range cases {
		replies[c.path] = c.sent
	}
	host, _ := rawOrigin(t, replies)
	eachRead(t, host, func(t *testing.T, r *rig) {
		conn := r.connect(host)
		in := bufio.NewReader(conn)
		for _, c := range cases {
			if c.path != "" {
				fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: %s\r\n\r\n", c.path, host)
			}
			reply, err := http.ReadResponse(in, nil)
			got := resultOf(reply, err)
			must(t, got.err)
			if text := fmt.Sprint(got.status, " "+got.body+" ", got.header, reply.Trailer); text != c.want {
				t.Errorf("%s gave %.200s", c.path, text)
			}
		}
		for _, path := range []string{"/short", "/unended"} {
			if got := raw(r.connect(host), "GET "+path+" HTTP/1.1\r\nHost: "+host); got.err == nil || !strings.Contains(got.err.Error(), "EOF") {
				t.Errorf("%s was cut, and gave %+v", path, got)
			}
		}
	})
}

func TestATunnelsRequestsArriveAsJudgedWhoeverServesThem(t *testing.T) {
	o := newOrigin(t, false, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			time.Sleep(3 * watchAfter)
		}
		body, _ := io.ReadAll(r.Body)
		r.Header.Del("Accept-Encoding")
		fmt.Fprint(w, r.Method+" "+r.RequestURI+" ", r.Header, string(body))
	})
	host := o.at("localhost")
	head := func(line, fields string) string {
		return line + " HTTP/1.1\r\nHost: " + host + "\r\n" + fields + "\r\n"
	}
	hops := head("GET /a%2fb/./{c}?d;e", "Connection: hop\r\nHop: 1\r\nTe: gzip, trailers\r\nProxy-Authorization: a\r\nX-Forwarded-For: b\r\nkept: 1\r\nKept: 2\r\n")
	const arrived = "GET /a%2fb/%7Bc%7D?d;e map[Kept:[1 2] Te:[trailers]]"
	eachRead(t, host, func(t *testing.T, r *rig) {
		conn := r.connect(host)
		in := bufio.NewReader(conn)
		send := func(text string, replies ...string) {
			t.Helper()
			_, _ = io.WriteString(conn, text)
			for _, want := range replies {
				resultOf(http.ReadResponse(in, nil)).want(t, 200, want)
			}
		}
		send(head("GET /slow", ""), "GET /slow map[]")
		send(head("GET /slow", "")+hops, "/slow", arrived)
		send(head("GET /?", "")+head("POST /", "Content-Length: 4\r\n")+"body"+hops, "GET /? ", "]body", arrived)

		conn = r.connect(host)
		in.Reset(conn)
		send(head("GET /whole", "")+hops[:len(hops)-1], "/whole")
		send("\n", arrived)

		conn = r.connect(host)
		in.Reset(conn)
		send(head("GET /last", "Connection: close\r\n"), "/last")
		if _, err := in.ReadByte(); err != io.EOF {
			t.Errorf("the connection was to be closed: %v", err)
		}
	})
}

func TestAMalformedReadInATunnelIsRefusedAndRecorded(t *testing.T) {
	o := newOrigin(t, false, nil)
	host := o.at("a.test")
	r := newRig(t, Config{Network: o.network(host)})
	named := "Host: " + host + "\r\n"
	fields := []string{"A: no host", named + named + "A: b", named + "Content-Length : 1", named + "A: \x00", named + "A: b\rC: d"}
	for _, field := range fields {
		raw(r.connect(host), "GET / HTTP/1.1\r\n"+field).want(t, 400)
	}
	eventually(t, "each is recorded", func() bool { return len(r.refusals.all()) == len(fields) })
	o.wantRequests(t, 0)
}

func TestAReadsBodyIsNotTakenForARequest(t *testing.T) {
	o := newOrigin(t, false, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%q", body)
	})
	host := o.at("a.test")
	r := newRig(t, Config{Network: o.network("* " + host)})
	for _, rest := range []string{"Content-Length: 8\r\n\r\nbody", "Transfer-Encoding: chunked\r\n\r\n4\r\nbody\r\n0"} {
		raw(r.connect(host), "GET / HTTP/1.1\r\nHost: "+host+"\r\n"+rest).want(t, 200, `"body`)
	}
	large := strings.Repeat("large", 2000)
	conn := r.connect(host)
	raw(conn, "GET / HTTP/1.1\r\nHost: "+host+"\r\nContent-Length: 10004\r\n\r\n"+large).want(t, 200, large)
	raw(conn, "GET / HTTP/1.1\r\nHost: "+host).want(t, 200, `""`)
}

func TestAClientOfHTTP10GetsNoChunks(t *testing.T) {
	o := newOrigin(t, true, func(w http.ResponseWriter, _ *http.Request) {
		_ = http.NewResponseController(w).Flush()
		fmt.Fprint(w, "served")
	})
	r := newRig(t, Config{Network: o.network(o.at("a.test"))})
	if got := r.mustRun("/", nil, "curl", "-sS", "--raw", "--http1.0", "https://"+o.at("a.test")); got != "served" {
		t.Errorf("curl got %q", got)
	}
}
