package egress

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"sync"
	"testing"

	"golang.org/x/net/websocket"

	"sbx/internal/config"
	"sbx/internal/record"
)

func TestUpdateCutsWhatItRefusesAndNothingElse(t *testing.T) {
	more := make(chan struct{})
	o := newOrigin(t, true, func(w http.ResponseWriter, r *http.Request) {
		for r.URL.Path == "/shut/flood" && r.Context().Err() == nil {
			_, _ = w.Write(bytes.Repeat([]byte("x"), 1<<20))
		}
		w.(http.Flusher).Flush()
		select {
		case <-more:
			fmt.Fprint(w, "the rest")
		case <-r.Context().Done():
		}
	})
	database, _ := newEcho(t)
	r := newRig(t, Config{Network: o.network(o.at("a.test"), "TCP "+database.at("b.test"))})
	open := func(path string) io.Reader {
		reply, err := r.client.Get("https://" + o.at("a.test") + path)
		must(t, err)
		t.Cleanup(func() { _ = reply.Body.Close() })
		return reply.Body
	}
	kept, shut, stream := open("/open"), open("/shut"), r.stream(methodTCP, "b.test", database.port)
	wantText(t, firstLine(stream), "ready")
	unread := r.tunnel(o.at("a.test"), "a.test")
	fmt.Fprintf(unread, "GET /shut/flood HTTP/1.1\r\nHost: %s\r\n\r\n", o.at("a.test"))
	wantText(t, firstLine(unread), "200")

	before := r.recordText()
	if r.Update(t.Context(), Config{Network: o.network("https://a.test")}) == nil || r.recordText() != before {
		t.Fatal("a broken policy was taken")
	}
	must(t, r.Update(t.Context(), Config{Network: o.network(o.at("a.test") + "/open")}))
	if got := strings.Count(r.recordText(), "a change of policy cut it (rule: default)"); got != 3 {
		t.Fatalf("%d were cut when Update returned:\n%s", got, r.recordText())
	}
	close(more)
	_, errShut := io.ReadAll(shut)
	if rest, err := io.ReadAll(kept); err != nil || string(rest) != "the rest" || errShut == nil || firstLine(stream) != "" {
		t.Errorf("the allowed reply gave %q, %v; and the refused one %v", rest, err, errShut)
	}
	r.get("https://"+o.at("a.test")+"/shut").want(t, 403)
}

func TestUpdateCutsAWebSocket(t *testing.T) {
	o := newOrigin(t, true, websocket.Handler(func(conn *websocket.Conn) { _, _ = io.Copy(conn, conn) }).ServeHTTP)
	r := newRig(t, Config{Network: o.network("* " + o.at("a.test"))})
	settings, err := websocket.NewConfig("wss://"+o.at("a.test")+"/", "https://a.test")
	must(t, err)
	socket, err := websocket.NewClient(settings, r.tunnel(o.at("a.test"), "a.test"))
	must(t, err)
	must(t, r.Update(t.Context(), Config{Network: o.network(o.at("a.test"))}))
	wantText(t, r.recordText(), "a change of policy cut it")
	if _, err := socket.Read(make([]byte, 1)); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("the socket is still open: %v", err)
	}
}

func TestUpdateLeavesNoConnectionToAnEarlierPin(t *testing.T) {
	o := newOrigin(t, false, nil)
	r := newRig(t, Config{Network: o.network(o.at("a.test"))})
	r.get("http://"+o.at("a.test")).want(t, 200)
	moved := o.network(o.at("a.test"))
	moved.Hosts["a.test"] = netip.MustParseAddr("127.0.0.2")
	must(t, r.Update(t.Context(), Config{Network: moved}))
	r.get("http://"+o.at("a.test")).want(t, 502)
	o.wantRequests(t, 1)
}

func TestAKeptConnectionIsJudgedByItsOwnAddress(t *testing.T) {
	o := newOrigin(t, false, nil)
	r := newRig(t, Config{Network: config.Network{Allow: []string{o.at("a.test"), o.at("127.0.0.1"), o.at("127.0.0.2")}, Deny: []string{"127.0.0.1/private"}}})
	r.answers.Store("a.test.", loopback)
	r.get("http://"+o.at("a.test")).want(t, 200)
	r.answers.Store("a.test.", netip.MustParseAddr("127.0.0.2"))
	r.lookups.mu.Lock()
	clear(r.lookups.recent)
	r.lookups.mu.Unlock()
	r.get("http://"+o.at("a.test")+"/private").want(t, 502)
	o.wantRequests(t, 1)
}

func TestUpdateKeepsAModelsKeyOffTheNetwork(t *testing.T) {
	o := &origin{port: 1}
	r := newRig(t, Config{Network: o.network(), Secrets: tokenFor(t), Models: []Model{{Model: config.Model{Name: "m", Endpoint: "http://a.test:1/v1", Remote: true, Secret: "TOKEN"}, Unpriced: true}}})
	wantText(t, fmt.Sprint(r.Update(t.Context(), Config{})), "in the clear")
	wantText(t, fmt.Sprint(r.Update(t.Context(), Config{Mode: config.Offline, Network: o.network()})), "offline")
	wantText(t, fmt.Sprint(r.Update(t.Context(), Config{Network: o.network("TCP b.test:1")})), "TCP b.test:1", `model "m"`)
}

// The rig's own check of the record is what this test rests on.
func TestEachVerdictFollowsThePolicyLineThatGaveIt(t *testing.T) {
	o := newOrigin(t, false, nil)
	r := newRig(t, Config{})
	var clients sync.WaitGroup
	done := make(chan struct{})
	for range 4 {
		clients.Go(func() {
			for range 100 {
				r.get("http://" + o.at("a.test"))
				_, _ = r.judgeName("a.test")
			}
		})
	}
	go func() {
		clients.Wait()
		close(done)
	}()
	for turn := 0; ; turn++ {
		select {
		case <-done:
			wantText(t, r.recordText(), record.Allowed, record.Refused)
			return
		default:
			must(t, r.Update(t.Context(), Config{Network: o.network([]string{o.at("a.test"), "b.test"}[turn%2])}))
		}
	}
}
