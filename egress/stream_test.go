package egress

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"sbx/internal/config"
	"sbx/internal/record"
)

// newEcho is a server that speaks first, as databases do, and then repeats what it is sent.
func newEcho(t *testing.T) (o *origin, accepted *syncLog[net.Addr]) {
	listener, accepted := listen(t), &syncLog[net.Addr]{}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			accepted.add(conn.RemoteAddr())
			go func() {
				defer conn.Close()
				fmt.Fprint(conn, "ready\n")
				_, _ = io.Copy(conn, conn)
			}()
		}
	}()
	return &origin{port: portOf(listener)}, accepted
}

// stream hands the proxy one end of a new connection, and returns the other.
func (r *rig) stream(method, host string, port uint16) *net.TCPConn {
	listener := listen(r.t)
	defer listener.Close()
	conn, err := net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
	must(r.t, err)
	r.t.Cleanup(func() { _ = conn.Close() })
	must(r.t, conn.SetDeadline(time.Now().Add(20*time.Second)))
	inside, err := listener.Accept()
	must(r.t, err)
	go r.carry(r.welcome(inside), target{host, port}, method)
	return conn
}

func firstLine(conn net.Conn) string {
	line, _ := bufio.NewReader(conn).ReadString('\n')
	return line
}

func TestRawTCPNeedsAGrantThatSaysSoAndIsCounted(t *testing.T) {
	o, accepted := newEcho(t)
	network := o.network("TCP "+o.at("*.a.test"), "* "+o.at("b.test"), "TLS "+o.at("api.test"))
	network.Deny = []string{"no.a.test"}
	r := newRig(t, Config{Network: network, RunName: "first"})
	conn, payload := r.stream(methodTCP, "ok.a.test", o.port), strings.Repeat("0123456789", 50_000)
	go func() {
		fmt.Fprint(conn, payload)
		_ = conn.CloseWrite()
	}()
	if got, err := io.ReadAll(conn); err != nil || string(got) != "ready\n"+payload {
		t.Fatalf("got %d bytes, %v", len(got), err)
	}
	eventually(t, "the stream ended", func() bool { return strings.Contains(r.recordText(), `"response"`) })
	wantText(t, firstLine(r.stream(methodTCP, "b.test", o.port)), "sbx allow 'TCP "+o.at("b.test")+"' --name first")
	wantText(t, firstLine(r.stream(methodTCP, "api.test", o.port)), "rule: default")
	wantText(t, firstLine(r.stream(methodTCP, "no.a.test", o.port)), "rule: no.a.test")
	r.answers.Store("private.a.test.", loopback)
	wantText(t, firstLine(r.stream(methodTCP, "private.a.test", o.port)), "rule: address")
	if r.passage(target{"b.test", o.port}) != "" || r.passage(target{"api.test", o.port}) != methodTLS || len(accepted.all()) != 1 {
		t.Errorf("a passage is wrong, or the server got %d connections", len(accepted.all()))
	}
	e := r.entries()[0]
	if want := (record.Response{Of: e.Seq, Address: o.at("127.0.0.1"), Sent: 500_000, Received: 500_006}); *e.Response != want || !e.Writes || e.Place != record.Local {
		t.Fatalf("the record is:\n%s", r.recordText())
	}
}

func TestUninspectedTLSGoesOnlyToTheNameGranted(t *testing.T) {
	o := newOrigin(t, true, nil)
	r := newRig(t, Config{Network: o.network("TLS " + o.at("a.test"))})
	pem, err := os.ReadFile(o.ca)
	must(t, err)
	pinned := x509.NewCertPool()
	pinned.AppendCertsFromPEM(pem)
	get := func(name string) result {
		return raw(tls.Client(r.stream(methodTLS, "a.test", o.port), &tls.Config{RootCAs: pinned, ServerName: name}), "GET / HTTP/1.1\r\nHost: a.test")
	}
	get("A.test").want(t, 200, "served")
	if get("b.test").err == nil || get("127.0.0.1").err == nil || raw(r.stream(methodTLS, "a.test", o.port), "GET / HTTP/1.1").err == nil {
		t.Error("another name, no name or plain text got through")
	}
	o.wantRequests(t, 1)
	wantText(t, r.recordText(), `server name is \"b.test\"`, `server name is \"\"`, "needs a TCP grant")
}

func TestAStreamCannotBeGrantedRoundASecretAModelOrADeny(t *testing.T) {
	private := netip.MustParseAddr("10.0.0.7")
	for rule, want := range map[string]string{
		"TLS forge.test":      "secret TOKEN",
		"TCP FORGE.test.:22":  "secret TOKEN",
		"TLS a.keys.test":     "secret TOKEN",
		"TLS *.x.keys.test":   "secret TOKEN",
		"TLS *":               "secret TOKEN",
		"TLS alias.test":      "secret TOKEN",
		"TCP 10.0.0.7:443":    "secret TOKEN",
		"TCP [::1]:11434":     `model "small"`,
		"TCP 127.0.0.9:11434": `model "small"`,
		"TCP 0.0.0.0:11434":   `model "small"`,
		"TCP *.lan:11434":     `model "small"`,
		"TLS *.docs.test":     `"www.docs.test/private"`,
		"TCP wiki.test:81":    `"DELETE wiki.test:81"`,
		"TCP wiki.test:82":    "",
		"TCP alias.test:5432": "",
		"TCP localhost:5432":  "",
		"TLS *.open.test":     "",
	} {
		cfg := Config{
			Network: config.Network{
				Allow: []string{rule}, Deny: []string{"www.docs.test/private", "DELETE wiki.test:81", "* no.open.test"},
				Hosts: map[string]netip.Addr{"forge.test": private, "alias.test": private, "box.lan": loopback},
			},
			Secrets: []config.Secret{{Name: "TOKEN", Hosts: []string{"forge.test", "*.keys.test"}}},
			Models:  []Model{{Model: config.Model{Name: "small", Endpoint: "http://localhost:11434/v1"}}},
		}
		if _, err := Describe(t.Context(), cfg); want != "" {
			wantText(t, fmt.Sprint(err), rule, want)
		} else if err != nil {
			t.Errorf("%s: %v", rule, err)
		}
	}
}

func TestAStreamCannotReachAGuardedServerByAnotherName(t *testing.T) {
	o, accepted := newEcho(t)
	r := newRig(t, Config{
		Network: config.Network{Allow: []string{"TCP " + o.at("alias.test"), o.at("forge.test"), o.at("127.0.0.1")}},
		Secrets: tokenFor(t, o.at("unlisted.test"), o.at("forge.test")),
	})
	r.answers.Store("alias.test.", loopback)
	r.answers.Store("forge.test.", loopback)
	wantText(t, firstLine(r.stream(methodTCP, "alias.test", o.port)), "rule: stream", "secret TOKEN")
	if got := firstLine(r.stream(methodTCP, "forge.test", o.port)); strings.Contains(got, "sbx allow") || !strings.Contains(got, "secret TOKEN") {
		t.Errorf("a grant that would be refused is suggested: %s", got)
	}
	if len(accepted.all()) > 0 || strings.Contains(fmt.Sprint(r.queries.all()), "unlisted") {
		t.Errorf("the server was dialled, or the look-ups were %q", r.queries.all())
	}
}

func TestThePersonsProxyCarriesStreamsAndKeepsItsPassword(t *testing.T) {
	company := newOrigin(t, false, func(w http.ResponseWriter, r *http.Request) {
		if login := r.Header.Get("Proxy-Authorization"); r.Host != "db.test:5432" {
			http.Error(w, "denied for hunter2, "+login, http.StatusProxyAuthRequired)
		} else if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\nready\n")
			_ = conn.Close()
		}
	})
	t.Setenv("HTTPS_PROXY", "http://user:hunter2@"+company.at("127.0.0.1"))
	t.Setenv("HTTP_PROXY", os.Getenv("HTTPS_PROXY"))
	cfg := Config{Network: config.Network{Allow: []string{"TCP *.test:5432", "remote.test"}}}
	r := newRig(t, cfg)
	if got := firstLine(r.stream(methodTCP, "db.test", 5432)) + firstLine(r.stream(methodTCP, "shut.test", 5432)); got != "ready\n" {
		t.Errorf("the streams gave %q", got)
	}
	r.get("http://remote.test").want(t, 407, "denied for *******, Basic ********")
	cfg.Mode = config.Offline
	must(t, r.Update(t.Context(), cfg))
	wantText(t, firstLine(r.stream(methodTCP, "db.test", 5432)), "rule: offline")
	wantText(t, company.wantRequests(t, 3)[0].Header.Get("Proxy-Authorization"), "Basic ")
	if all := r.entries(); !all[0].Proxied || all[0].Place != record.Remote || !strings.Contains(all[1].Error, "407") || len(r.queries.all()) > 0 {
		t.Errorf("looked up %q, and the record is:\n%s", r.queries.all(), r.recordText())
	}
}

func TestQuietStreamsHoldLittleMemoryAndEndWithTheProxy(t *testing.T) {
	const count, mostEach = 200, 24 << 10
	o, _ := newEcho(t)
	r := newRig(t, Config{Network: o.network("TCP " + o.at("a.test"))})
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // empties the pools
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heap()
	var last net.Conn
	for range count {
		last = r.stream(methodTCP, "a.test", o.port)
		wantText(t, firstLine(last), "ready")
	}
	if each := (heap() - before) / count; each > mostEach {
		t.Errorf("each stream holds %d bytes", each)
	}
	must(t, r.Close())
	if _, err := io.ReadAll(last); err != nil {
		t.Errorf("a stream outlived the proxy: %v", err)
	}
}

func TestADenyOfAPathLeavesOtherServersAtItsAddressOpenToStreams(t *testing.T) {
	network := (&origin{}).network("a.test", "a.test:8080", "TCP localhost:5432")
	network.Deny = []string{"a.test/private/**"}
	if _, verdict, err := judgeOf(t, Config{Network: network}).Ask("TCP localhost:5432"); err != nil || !verdict.Allowed {
		t.Errorf("got %+v, %v", verdict, err)
	}
	for _, stream := range []string{"TCP localhost:80", "TLS localhost", "TCP localhost:8080", "TCP a.test:5432"} {
		network.Allow[2] = stream
		if _, err := Describe(t.Context(), Config{Network: network}); err == nil || !strings.Contains(err.Error(), "get round it") {
			t.Errorf("%s: got %v", stream, err)
		}
	}
}

func TestOnlyAFailureThatMayPassIsWorthAnotherTry(t *testing.T) {
	company := newOrigin(t, false, func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(map[string]int{"shut.test:443": 403, "login.test:443": 407, "busy.test:443": 503}[r.Host])
	})
	t.Setenv("HTTPS_PROXY", company.at("127.0.0.1"))
	untrusted := newOrigin(t, true, nil).at("a.test")
	r := newRig(t, Config{Network: company.network("*.test", untrusted)})
	for host, want := range map[string]struct {
		status      int
		text, retry string
	}{
		"shut.test":  {403, "HTTPS_PROXY answered 403", "false"},
		"login.test": {403, "HTTPS_PROXY answered 407", "false"},
		"busy.test":  {502, "HTTPS_PROXY answered 503", ""},
		untrusted:    {502, "certificate", "false"},
	} {
		got := r.get("https://" + host)
		if got.want(t, want.status, want.text); got.header.Get("X-Should-Retry") != want.retry {
			t.Errorf("%s: got %v", host, got.header)
		}
	}
}
