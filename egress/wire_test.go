package egress

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"sbx/internal/record"
)

// sendAll writes text to the proxy, and returns once that has hung up.
func sendAll(t *testing.T, r *rig, text string) {
	conn := r.dial()
	go func() {
		_, _ = io.WriteString(conn, text) // the proxy need not hear it all
		_ = conn.(*net.TCPConn).CloseWrite()
	}()
	if _, err := io.Copy(io.Discard, conn); err != nil && err.(net.Error).Timeout() { //nolint:errorlint // a socket gives no other
		t.Fatal("the proxy neither answers nor hangs up")
	}
}

// The rig also holds each line of the record to its policy.
func FuzzRequestBytes(f *testing.F) {
	f.Add("GET http://ORIGIN/open/a HTTP/1.1\r\nHost: b.test\r\n\r\nGET http://ORIGIN/open/../shut HTTP/1.1\r\nHost: ORIGIN\r\n\r\n")
	f.Add("CONNECT ORIGIN HTTP/1.1\r\nHost: ORIGIN\r\n\r\nPOST /open HTTP/1.1\r\nHost: ORIGIN\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n")
	f.Add("GET http://ORIGIN/open/%2fa HTTP/1.0\r\nConnection: upgrade\r\nUpgrade: websocket\r\nContent-Length: 3\r\n\r\nabc")
	f.Add("CONNECT ORIGIN HTTP/1.1\r\nHost: ORIGIN\r\n\r\nGET /open HTTP/1.1\r\nHost: ORIGIN\r\nA: b\r\n c\r\n\r\nGET /shut HTTP/1.1\nHost: ORIGIN\n\n")
	f.Fuzz(func(t *testing.T, sent string) {
		o := newOrigin(t, false, nil)
		r := newRig(t, Config{Network: o.network(o.at("a.test") + "/open/**")})
		sendAll(t, r, strings.ReplaceAll(sent, "ORIGIN", o.at("a.test")))
		recorded := len(r.entries())
		for i, got := range o.seen.all() {
			if i >= recorded || !isSafe(got.Method) || !strings.HasPrefix(got.URL.Path+"/", "/open/") || got.Host != o.at("a.test") {
				t.Errorf("the server got %s %s%s, and the record has %d lines", got.Method, got.Host, got.URL, recorded)
			}
		}
		if asked := r.queries.all(); asked != nil {
			t.Errorf("%q was looked up", asked)
		}
	})
}

// Whatever a server sends, the client gets a reply that it can read the start of, and the record gets its end.
func FuzzReplyBytes(f *testing.F) {
	f.Add("HTTP/1.1 103 Early Hints\r\nLink: a\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nTrailer: Sum\r\n\r\n2\r\nin\r\n0\r\nSum: 1\r\n\r\n")
	f.Add("HTTP/1.1 302 Found\r\nLocation: http://b.test/\r\nContent-Length: 1\r\n\r\naHTTP/1.1 200 OK\r\n\r\n")
	f.Fuzz(func(t *testing.T, sent string) {
		host, _ := rawOrigin(t, map[string]string{"/": sent + "\x00"})
		r := newRig(t, Config{Network: new(origin).network(host)})
		conn := r.connect(host)
		fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: %s\r\nConnection: close\r\n\r\n", host)
		got, err := io.ReadAll(conn)
		_, unread := http.ReadResponse(bufio.NewReader(strings.NewReader(string(got))), nil) //nolint:bodyclose // it is in memory
		if len(got) > 0 && unread != nil || err != nil {
			t.Errorf("the client got %q: %v, %v", got, unread, err)
		}
		if entries := r.entries(); len(entries) != 1 || entries[0].Response == nil {
			t.Errorf("the record has %+v", entries)
		}
	})
}

func TestRequestsCannotGrowTheRecordWithoutEnd(t *testing.T) {
	o := newOrigin(t, false, nil)
	r := newRig(t, Config{Network: o.network(o.at("a.test"))})
	r.journal.order.Lock()
	r.journal.kept = maxKept - 2*linesOwn
	r.journal.order.Unlock()
	r.get("http://"+o.at("a.test")).want(t, 200)
	r.get("http://"+o.at("a.test")).want(t, 403, "nothing leaves")
	o.wantRequests(t, 1)
	wantText(t, fmt.Sprint(r.faults.all()), "20 GiB", "sbx up")
}

func TestVisitorsAndProbesCannotGrowTheRecordWithoutEnd(t *testing.T) {
	r := newRig(t, Config{})
	shown := listen(t)
	r.ServeVisitors(shown, 80, func() (net.Conn, error) { return nil, net.ErrClosed })
	r.journal.order.Lock()
	r.journal.kept = maxKept - linesOwn
	r.journal.order.Unlock()
	for range 3 {
		visitor, err := net.Dial("tcp", shown.Addr().String())
		must(t, err)
		_, _ = io.ReadAll(visitor)
		must(t, visitor.Close())
	}
	_, _ = r.journal.append(record.Entry{Kind: record.KindProbe, Probe: &record.Probe{}})
	if entries := r.entries(); len(entries) != 2 || entries[1].Response == nil {
		t.Errorf("the record has %d entries, want the port and one whole visit", len(entries))
	}
	wantText(t, fmt.Sprint(r.faults.all()), "20 GiB")
}

func TestAPublishCountsTowardTheRecordsBoundByItsSize(t *testing.T) {
	o := newOrigin(t, false, nil)
	r := limitedRig(t, o, Publishing{}, record.Limit{Outlet: record.Git, Target: o.at("a.test") + "/app", Branches: []string{"x"}})
	command := strings.Repeat("0", 40) + " " + strings.Repeat("a", 40) + " refs/tags/" + strings.Repeat("t", 200)
	body := strings.Repeat(fmt.Sprintf("%04x%s", len(command)+4, command), 50) + "0000"
	before := len(r.recordText())
	r.do("POST", "http://"+o.at("a.test")+"/app/git-receive-pack", body)
	must(t, r.Close())
	if grown := len(r.recordText()) - before; r.journal.kept < int64(grown) {
		t.Errorf("%d bytes of %d are counted", r.journal.kept, grown)
	}
}
