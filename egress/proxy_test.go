package egress

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cgi"
	"net/netip"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/websocket"

	"sbx/internal/config"
	"sbx/internal/record"
)

func TestA1AnEmptyListRefusesAll(t *testing.T) {
	o := newOrigin(t, true, nil)
	r := newRig(t, Config{Network: o.network()})
	for _, scheme := range []string{"https", "http"} {
		wantText(t, r.mustRun("/", nil, "curl", "-sS", scheme+"://"+o.at("a.test")+"/x"), "rule: default", "sbx allow "+o.at("a.test"))
	}
	o.wantRequests(t, 0)
	if all := r.entries(); len(all) != 2 || all[0].Verdict != record.Refused || all[0].Host != "a.test" || all[0].Cost == nil || len(r.refusals.all()) != 2 {
		t.Fatalf("the record is:\n%s", r.recordText())
	}
}

func TestAnAllowedRequestIsRecordedBeforeItLeaves(t *testing.T) {
	var recorded syncLog[string]
	rigs := make(chan *rig, 1)
	o := newOrigin(t, true, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		recorded.add((<-rigs).recordText())
		http.Error(w, "made", http.StatusCreated)
	})
	r := newRig(t, Config{Network: o.network("POST " + o.at("a.test"))})
	rigs <- r
	wantText(t, r.mustRun("/", nil, "curl", "-sS", "-d", "payload", "https://"+o.at("a.test")+"/x?signature=hidden"), "made")
	wantText(t, recorded.all()[0], `"verdict":"allowed"`, `"usd":0.00`)
	e := r.entries()[0]
	if want := (record.Response{Of: 2, Status: 201, Address: o.at("127.0.0.1"), Sent: 7, Received: 5}); *e.Response != want || e.Path != "/x" || e.Rule != "POST "+o.at("a.test") {
		t.Fatalf("the record is:\n%s", r.recordText())
	}
}

func TestA2ANameIsJudgedBeforeItIsLookedUp(t *testing.T) {
	r := newRig(t, Config{Network: config.Network{Allow: []string{"a.test"}}})
	r.get("https://payload.b.test/").want(t, 403)
	r.get("http://payload.b.test/").want(t, 403)
	r.get("https://a.test/").want(t, 502, "rule: lookup")
	if got := slices.Compact(r.queries.all()); !slices.Equal(got, []string{"a.test."}) {
		t.Fatalf("the name server was asked for %q", got)
	}
}

func TestA3OneNormalForm(t *testing.T) {
	o := newOrigin(t, false, nil)
	network := o.network(o.at("*.a.test"))
	network.Deny = []string{"no.a.test"}
	r := newRig(t, Config{Network: network})
	refused := []string{"NO.a.test", "no.a.test.", "[no.a.test]", "xa.test", "ok.a.test.b.test", "x\x00.a.test", "x%00.a.test"}
	for _, host := range refused {
		if got := raw(r.dial(), "GET http://"+o.at(host)+"/ HTTP/1.1\r\nHost: ok.a.test"); got.status != 400 && got.status != 403 {
			t.Errorf("%q: got %+v", host, got)
		}
	}
	eventually(t, "each refusal had a line", func() bool { return len(r.refusals.all()) == len(refused) })
	raw(r.dial(), "GET http://"+o.at("OK.a.test.")+"/ HTTP/1.1\r\nHost: no.a.test").want(t, 200)
	if sent, logged := o.wantRequests(t, 1)[0].Host, r.entries()[len(refused)].Host; sent != o.at("ok.a.test") || logged != "ok.a.test" {
		t.Fatalf("sent %q and logged %q", sent, logged)
	}
}

func TestA4OnlyACheckedAddressIsDialled(t *testing.T) {
	o := newOrigin(t, false, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Connection", "close") })
	ungranted := newRig(t, Config{Network: config.Network{Allow: []string{o.at("*")}}})
	ungranted.answers.Store("a.test.", loopback)
	ungranted.answers.Store("mapped.test.", netip.MustParseAddr("::ffff:127.0.0.1"))
	for _, host := range []string{"a.test", "mapped.test", "127.0.0.1", "localhost", "[::ffff:127.0.0.1]"} {
		ungranted.get("http://"+o.at(host)).want(t, 403, "rule: address")
	}
	o.wantRequests(t, 0)

	r := newRig(t, Config{Network: config.Network{Allow: []string{o.at("*.test"), o.at("127.0.0.1"), o.at("127.0.0.3")}, Deny: []string{"127.0.0.3"}}})
	r.answers.Store("a.test.", loopback)
	r.get("http://"+o.at("a.test")).want(t, 200)
	r.answers.Store("a.test.", netip.MustParseAddr("127.0.0.2"))
	r.get("http://"+o.at("a.test")).want(t, 200) // the address that was checked, not the new answer
	r.lookups.mu.Lock()
	clear(r.lookups.recent)
	r.lookups.mu.Unlock()
	r.get("http://"+o.at("a.test")).want(t, 403, "127.0.0.2")
	r.answers.Store("denied.test.", netip.MustParseAddr("127.0.0.3"))
	r.get("http://"+o.at("denied.test")).want(t, 403, "rule: 127.0.0.3")
	o.wantRequests(t, 2)
}

func TestOfflineLooksUpAndDialsNothingRemote(t *testing.T) {
	company, o := newOrigin(t, false, nil), newOrigin(t, false, nil)
	t.Setenv("HTTP_PROXY", "http://"+company.at("127.0.0.1"))
	r := newRig(t, Config{Mode: config.Offline, Network: o.network(o.at("a.test"), "remote.test", "*.lan")})
	r.get("http://"+o.at("a.test")).want(t, 200)
	r.get("http://remote.test").want(t, 403, "rule: offline")
	r.get("http://payload.lan").want(t, 403, "rule: offline")
	if no := r.policy.Load().checkAddress(target{}, permit{local: true, public: true}, netip.MustParseAddr("203.0.113.7")); no == nil {
		t.Error("a name pinned to a public address would be dialled")
	}
	company.wantRequests(t, 0)
	if got := r.queries.all(); len(got) > 0 {
		t.Fatalf("looked up %q", got)
	}
}

func TestWhatWasJudgedIsWhatIsSent(t *testing.T) {
	o := newOrigin(t, false, nil)
	r := newRig(t, Config{Network: o.network(o.at("a.test"))})
	send := func(path, more string) result {
		return raw(r.dial(), "GET http://"+o.at("a.test")+path+" HTTP/1.1\r\nHost: a.test"+more)
	}
	for _, path := range []string{"/a/../b", "/a/%2e%2E/b", "/a%2F..%2Fb/{x}", "/a/..;/b", "/a\\..\\b", "/%252e%252e/b", "/a%00", "/" + strings.Repeat("x", maxPath)} {
		send(path, "").want(t, 400, "rule: malformed")
	}
	send("/", "\r\nX-HTTP-Method-Override: DELETE").want(t, 400)
	send("/", "\r\nContent-Length: 2\r\n\r\nhi").want(t, 403)
	send("/", "\r\nX-Big: "+strings.Repeat("x", 2*maxHeader)).want(t, 431)
	send("/@scope%2fpkg/{x}//y?a=1;b=%zz", "\r\nConnection: Upgrade, X-Hop\r\nUpgrade: h2c\r\nX-Hop: 1\r\nProxy-Authorization: Basic eA==").want(t, 200)
	if got := o.wantRequests(t, 1)[0]; got.RequestURI != "/@scope%2fpkg/%7Bx%7D//y?a=1;b=%zz" || len(got.Header) != 0 {
		t.Fatalf("the server got %s with %v", got.RequestURI, got.Header)
	}
}

func TestB3ConnectSNIAndHostAgree(t *testing.T) {
	o := newOrigin(t, true, nil)
	r := newRig(t, Config{Network: o.network(o.at("*.test"))})
	if r.tunnel(o.at("a.test"), "b.test").Handshake() == nil {
		t.Error("the handshake for another name succeeded")
	}
	eventually(t, "the other name was refused", func() bool { return strings.Contains(r.recordText(), `server name is \"b.test\"`) })
	conn := r.tunnel(o.at("a.test"), "a.test")
	raw(conn, "GET / HTTP/1.1\r\nHost: "+o.at("a.test")).want(t, 200)
	raw(conn, "GET / HTTP/1.1\r\nHost: "+o.at("api.test")).want(t, 421, "rule: tunnel")
	raw(conn, "GET https://"+o.at("api.test")+"/ HTTP/1.1\r\nHost: "+o.at("a.test")).want(t, 421)
	raw(conn, "GET http://"+o.at("a.test")+"/ HTTP/1.1\r\nHost: "+o.at("a.test")).want(t, 400)
	raw(conn, "CONNECT "+o.at("a.test")+" HTTP/1.1\r\nHost: "+o.at("a.test")).want(t, 400)
	raw(r.connect(o.at("a.test")), "GET / HTTP/1.1\r\nHost: "+o.at("api.test")).want(t, 421)
	o.wantRequests(t, 1)
}

// An eagerConn sends its CONNECT together with the first bytes of the tunnel.
type eagerConn struct {
	net.Conn
	head string
	skip int64
}

func (c *eagerConn) Write(p []byte) (int, error) {
	_, err := io.WriteString(c.Conn, c.head+string(p))
	c.head = ""
	return len(p), err
}

func (c *eagerConn) Read(p []byte) (int, error) {
	_, _ = io.CopyN(io.Discard, c.Conn, c.skip)
	c.skip = 0
	return c.Conn.Read(p)
}

func TestAClientHelloMayComeWithTheConnect(t *testing.T) {
	r := newRig(t, Config{})
	conn := &eagerConn{r.dial(), "CONNECT a.test:443 HTTP/1.1\r\nHost: a.test\r\n\r\n", int64(len("HTTP/1.1 200 OK\r\n\r\n"))}
	must(t, tls.Client(conn, &tls.Config{RootCAs: r.roots, ServerName: "a.test"}).Handshake())
}

func TestLeavesAreRenewedAndPassStrictChecks(t *testing.T) {
	ca, err := newAuthority()
	must(t, err)
	roots := x509.NewCertPool()
	roots.AddCert(ca.cert)
	for _, now := range []time.Time{time.Now(), time.Now().Add(2 * leafLife)} {
		pair, err := ca.certificate(target{host: "a.test"}, now)
		must(t, err)
		cert, err := x509.ParseCertificate(pair.Certificate[0])
		must(t, err)
		if _, err := cert.Verify(x509.VerifyOptions{Roots: roots, DNSName: "a.test", CurrentTime: now}); err != nil || cert.AuthorityKeyId == nil {
			t.Errorf("at %v: %v, with authority key %x", now, err, cert.AuthorityKeyId)
		}
	}
}

func TestGitFetchesFromABareHostAndCannotPush(t *testing.T) {
	git, err := exec.LookPath("git")
	must(t, err)
	dir := t.TempDir()
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=u"}}
	o := newOrigin(t, true, backend.ServeHTTP)
	r := newRig(t, Config{Network: o.network(o.at("a.test"))})
	r.mustRun(dir, nil, "git", "init", "app")
	r.mustRun(dir, nil, "git", "-C", "app", "-c", "user.name=T", "-c", "user.email=t@a.test", "commit", "--allow-empty", "-m", "the first")
	r.mustRun(dir, nil, "git", "clone", "https://"+o.at("a.test")+"/app/.git", "copy")
	copied := filepath.Join(dir, "copy")
	wantText(t, r.mustRun(copied, nil, "git", "log"), "the first")

	output, _ := r.run(copied, nil, "git", "push", "origin", "HEAD:refs/heads/pushed")
	wantText(t, output, "remote: sbx refused", "POST "+o.at("a.test")+"/app/.git/git-receive-pack")
	if branches := r.mustRun(dir, nil, "git", "-C", "app", "branch"); strings.Contains(branches, "pushed") {
		t.Fatal("the push arrived")
	}
}

func TestWebSocketsNeedARuleThatWrites(t *testing.T) {
	o := newOrigin(t, true, websocket.Handler(func(conn *websocket.Conn) { _, _ = io.Copy(conn, conn) }).ServeHTTP)
	r := newRig(t, Config{Network: o.network(o.at("*.test"), "POST "+o.at("a.test"))})
	open := func(host string) (*websocket.Conn, error) {
		settings, err := websocket.NewConfig("wss://"+o.at(host)+"/", "https://a.test")
		must(t, err)
		return websocket.NewClient(settings, r.tunnel(o.at(host), host))
	}
	if _, err := open("b.test"); err == nil {
		t.Error("a read-only host took a WebSocket")
	}
	socket, err := open("a.test")
	must(t, err)
	var echo string
	must(t, websocket.Message.Send(socket, "ping"))
	must(t, websocket.Message.Receive(socket, &echo))
	if e := r.entries()[1]; echo != "ping" || e.Status != 101 || e.Sent == 0 || e.Received == 0 {
		t.Fatalf("got %q, and the record is:\n%s", echo, r.recordText())
	}
	if websocket.Message.Receive(socket, &echo) == nil {
		t.Fatal("the socket outlived the proxy")
	}
}

func TestAStreamPassesAsItComesAndACutShows(t *testing.T) {
	cut := make(chan struct{})
	o := newOrigin(t, true, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "first")
		w.(http.Flusher).Flush()
		<-cut
		panic(http.ErrAbortHandler)
	})
	r := newRig(t, Config{Network: o.network(o.at("a.test"))})
	reply, err := r.client.Get("https://" + o.at("a.test"))
	must(t, err)
	defer reply.Body.Close()
	lines := bufio.NewReader(reply.Body)
	first, _ := lines.ReadString('\n')
	close(cut)
	if _, err := io.ReadAll(lines); first != "first\n" || err == nil || r.entries()[0].Error == "" {
		t.Fatalf("got %q, then %v", first, err)
	}
}

func TestALocalPortLeadsOnlyToItself(t *testing.T) {
	o, other := newOrigin(t, false, nil), newOrigin(t, false, nil)
	r := newRig(t, Config{Network: o.network(o.at("localhost"), "POST "+o.at("localhost")+"/open", other.at("a.test"))})
	if got := r.LocalPorts(); !slices.Equal(got, []uint16{o.port}) {
		t.Fatalf("the local ports are %v", got)
	}
	inside := listen(t)
	r.ServeLocal(inside, o.port)
	curl := func(args ...string) string {
		return r.mustRun("/", nil, append([]string{"curl", "-sS", "--noproxy", "*", "--connect-to", "::" + inside.Addr().String()}, args...)...)
	}
	wantText(t, curl("http://"+o.at("localhost")), "served")
	wantText(t, curl("-d", "x", "http://"+o.at("127.0.0.1")+"/open"), "served")
	wantText(t, curl("-d", "x", "http://"+o.at("localhost")+"/shut"), "rule: default")
	wantText(t, curl("http://"+other.at("a.test")), "rule: tunnel")
	o.wantRequests(t, 2)
	other.wantRequests(t, 0)

	must(t, inside.Close())
	r.get("http://"+o.at("localhost")).want(t, 200)
}

func TestThePersonsProxyCarriesRemoteTrafficAfterThePolicy(t *testing.T) {
	o := newOrigin(t, true, nil)
	company := newOrigin(t, false, func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect {
			return
		}
		server, err := net.Dial("tcp", o.at("127.0.0.1"))
		client, _, _ := http.NewResponseController(w).Hijack()
		if err == nil {
			defer server.Close()
			fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
			go func() { _, _ = io.Copy(client, server) }()
			_, _ = io.Copy(server, client)
		}
	})
	t.Setenv("HTTPS_PROXY", "http://user:hunter2@"+company.at("127.0.0.1"))
	t.Setenv("http_proxy", company.at("127.0.0.1"))
	t.Setenv("NO_PROXY", "direct.test")
	network := o.network("remote.test", "direct.test", o.at("a.test"))
	r := newRig(t, Config{Network: network})
	r.get("https://remote.test/").want(t, 200, "served")
	r.get("http://remote.test/").want(t, 200)
	r.get("https://other.test/").want(t, 403)
	r.get("https://"+o.at("a.test")).want(t, 200)
	r.get("https://direct.test/").want(t, 502, "rule: lookup")
	if first := company.wantRequests(t, 2)[0]; first.Host != "remote.test:443" || first.Header.Get("Proxy-Authorization") == "" {
		t.Errorf("the proxy got %s with %v", first.Host, first.Header)
	}
	if slices.Contains(r.queries.all(), "remote.test.") || strings.Contains(r.recordText()+strings.Join(r.Environment("", ""), ""), "hunter2") {
		t.Error("the name was looked up, or the password shows")
	}

	t.Setenv("HTTPS_PROXY", "http://user:100%@"+company.at("127.0.0.1"))
	newRig(t, Config{Network: network}).get("https://remote.test/").want(t, 502, "HTTPS_PROXY on the host is not a URL")
}

func TestNothingLeavesWithoutTheRecord(t *testing.T) {
	o := newOrigin(t, false, nil)
	r := newRig(t, Config{Network: o.network(o.at("a.test"))})
	must(t, r.writer.Close())
	r.get("http://"+o.at("a.test")).want(t, 403, "rule: fault")
	o.wantRequests(t, 0)
	if len(r.faults.all()) == 0 {
		t.Fatal("the supervisor was not told")
	}
}

func TestAFloodOfRefusalsIsCounted(t *testing.T) {
	const sent = refusalBurst + 300
	r := newRig(t, Config{Network: config.Network{Deny: []string{"b.test"}}})
	for range sent {
		r.get("http://a.test/"+strings.Repeat("x", 4*maxRecordedText)).want(t, 403)
	}
	r.get("http://b.test/").want(t, 403)
	var listed, counted int
	for _, e := range r.entries() {
		var more int
		_, _ = fmt.Sscan(e.Text, &more)
		if counted += more; e.Request != nil && e.Host == "a.test" {
			listed++
		}
	}
	if listed > refusalBurst/2 || listed+counted != sent {
		t.Errorf("%d refusals are listed and %d counted, of %d", listed, counted, sent)
	}
	wantText(t, r.recordText(), `"host":"b.test"`)
}
