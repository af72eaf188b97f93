package egress

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"sbx/internal/config"
	"sbx/internal/record"
)

const secretValue = "made-up/secret+0123456789"

var loopback = netip.MustParseAddr("127.0.0.1")

// TestMain keeps the person's own proxy out of the tests.
func TestMain(m *testing.M) {
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"} {
		if errors.Join(os.Unsetenv(name), os.Unsetenv(strings.ToLower(name))) != nil {
			os.Exit(1)
		}
	}
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q is missing from:\n%s", part, got)
		}
	}
}

func writeFile(t *testing.T, path, content string) string {
	t.Helper()
	must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)))
	return path
}

// A syncLog is a list that servers add to while a test reads it.
type syncLog[T any] struct {
	mu    sync.Mutex
	items []T
}

func (l *syncLog[T]) add(item T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items = append(l.items, item)
}

func (l *syncLog[T]) all() []T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.items)
}

// An origin is a server on loopback that remembers what reached it.
type origin struct {
	port uint16
	ca   string // path of the root that it chains to, when it speaks TLS
	seen syncLog[*http.Request]
}

func newOrigin(t *testing.T, secure bool, handler http.HandlerFunc) *origin {
	o := &origin{}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		o.seen.add(r.Clone(r.Context()))
		if handler == nil {
			fmt.Fprint(w, "served")
			return
		}
		handler(w, r)
	}))
	o.port, server.Config.ErrorLog = portOf(server.Listener), discardLog()
	if secure {
		ca, err := newAuthority()
		must(t, err)
		o.ca = writeFile(t, filepath.Join(t.TempDir(), "origin.pem"), string(ca.pem()))
		server.EnableHTTP2 = true
		server.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}, GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			return ca.certificate(target{host: hello.ServerName}, time.Now())
		}}
		server.StartTLS()
	} else {
		server.Start()
	}
	t.Cleanup(server.Close)
	return o
}

func portOf(l net.Listener) uint16 { return l.Addr().(*net.TCPAddr).AddrPort().Port() }

func (o *origin) at(host string) string { return fmt.Sprintf("%s:%d", host, o.port) }

func (o *origin) wantRequests(t *testing.T, count int) []*http.Request {
	t.Helper()
	seen := o.seen.all()
	if len(seen) != count {
		t.Fatalf("the server got %d requests, want %d", len(seen), count)
	}
	return seen
}

// network allows the rules, pins every fixture name to loopback and trusts o.
func (o *origin) network(allow ...string) config.Network {
	hosts := map[string]netip.Addr{}
	for _, name := range []string{"a.test", "b.test", "api.test", "ok.a.test", "no.a.test", "xa.test", "ok.a.test.b.test"} {
		hosts[name] = loopback
	}
	return config.Network{Allow: allow, Hosts: hosts, CA: o.ca}
}

// A rig is a proxy with a record, a name server of its own and a client.
type rig struct {
	*Proxy
	t          *testing.T
	address    string
	recordPath string
	writer     *record.Writer
	client     *http.Client
	roots      *x509.CertPool
	refusals   syncLog[record.Request]
	faults     syncLog[error]
	queries    syncLog[string]
	answers    sync.Map // name with its final dot → netip.Addr
}

func newRig(t *testing.T, cfg Config) *rig {
	t.Helper()
	r, err := tryRig(t, cfg)
	must(t, err)
	return r
}

func tryRig(t *testing.T, cfg Config) (r *rig, err error) {
	r = &rig{t: t, recordPath: filepath.Join(t.TempDir(), "record.jsonl"), roots: x509.NewCertPool()}
	r.writer, err = record.Open(r.recordPath)
	must(t, err)
	t.Cleanup(func() { _ = r.writer.Close() })
	cfg.Record, cfg.OnRefusal, cfg.OnFault = r.writer, r.refusals.add, r.faults.add
	if r.Proxy, err = New(t.Context(), cfg); err != nil {
		return r, err
	}
	t.Cleanup(func() {
		must(t, r.Close())
		r.checkRecord()
	})
	r.lookups.dns = r.nameServer()
	r.lookups.offlineDNS = r.lookups.dns
	listener := listen(t)
	r.Serve(listener)
	r.address = listener.Addr().String()
	r.roots.AppendCertsFromPEM(r.CA())
	r.client = &http.Client{Timeout: 20 * time.Second, Transport: &http.Transport{
		Proxy:             http.ProxyURL(&url.URL{Scheme: "http", Host: r.address}),
		TLSClientConfig:   &tls.Config{RootCAs: r.roots},
		ForceAttemptHTTP2: true,
	}}
	return r, nil
}

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	return listener
}

func (r *rig) nameServer() *net.Resolver {
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	must(r.t, err)
	r.t.Cleanup(func() { _ = socket.Close() })
	go func() {
		for packet := make([]byte, 1500); ; {
			n, from, err := socket.ReadFrom(packet)
			var message dnsmessage.Message
			if err != nil || message.Unpack(packet[:n]) != nil {
				return
			}
			r.answer(&message)
			reply, _ := message.Pack()
			_, _ = socket.WriteTo(reply, from)
		}
	}()
	return &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("udp", socket.LocalAddr().String())
	}}
}

func (r *rig) answer(message *dnsmessage.Message) {
	question := message.Questions[0]
	r.queries.add(question.Name.String())
	message.Response, message.Authoritative = true, true
	known, ok := r.answers.Load(question.Name.String())
	addr, _ := known.(netip.Addr)
	header := dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class}
	switch {
	case !ok:
		message.RCode = dnsmessage.RCodeNameError
	case addr.Is4() && question.Type == dnsmessage.TypeA:
		message.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AResource{A: addr.As4()}}}
	case addr.Is6() && question.Type == dnsmessage.TypeAAAA:
		message.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AAAAResource{AAAA: addr.As16()}}}
	}
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// judgeOf is the Judge of what New would record.
func judgeOf(t *testing.T, cfg Config) *Judge {
	t.Helper()
	described, err := Describe(t.Context(), cfg)
	must(t, err)
	j, err := NewJudge(described)
	must(t, err)
	return j
}

type result struct {
	status int
	header http.Header
	body   string
	err    error
}

// request takes the header as names and values in turn.
func (r *rig) request(method, location, body string, header ...string) *http.Request {
	request, err := http.NewRequestWithContext(r.t.Context(), method, location, strings.NewReader(body))
	must(r.t, err)
	for pair := range slices.Chunk(header, 2) {
		request.Header.Add(pair[0], pair[1])
	}
	return request
}

func (r *rig) do(method, location, body string, header ...string) result {
	return resultOf(r.client.Do(r.request(method, location, body, header...)))
}

func (r *rig) get(location string, header ...string) result {
	return r.do(http.MethodGet, location, "", header...)
}

func resultOf(reply *http.Response, err error) result {
	if err != nil {
		return result{err: err}
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	return result{reply.StatusCode, reply.Header, string(body), err}
}

func (got result) want(t *testing.T, status int, parts ...string) {
	t.Helper()
	if got.err != nil || got.status != status {
		t.Fatalf("got %d %q, %v; want %d", got.status, got.body, got.err, status)
	}
	wantText(t, got.body, parts...)
}

func (r *rig) dial() net.Conn {
	conn, err := net.Dial("tcp", r.address)
	must(r.t, err)
	must(r.t, conn.SetDeadline(time.Now().Add(20*time.Second)))
	r.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// raw sends a request's head, without its last blank line, as it is written.
func raw(conn net.Conn, head string) result {
	fmt.Fprint(conn, head+"\r\n\r\n")
	reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
	return resultOf(reply, err)
}

func (r *rig) connect(authority string) net.Conn {
	conn := r.dial()
	fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n\r\n", authority)
	_, err := io.ReadFull(conn, make([]byte, len("HTTP/1.1 200 OK\r\n\r\n")))
	must(r.t, err)
	return conn
}

func (r *rig) tunnel(authority, serverName string) *tls.Conn {
	return tls.Client(r.connect(authority), &tls.Config{RootCAs: r.roots, ServerName: serverName})
}

// run runs a real tool with the environment that it would have inside.
func (r *rig) run(dir string, extraEnv []string, args ...string) (string, error) {
	home := r.t.TempDir()
	cmd := exec.CommandContext(r.t.Context(), args[0], args[1:]...)
	cmd.Dir = dir
	cmd.Env = slices.Concat([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + home},
		r.Environment("http://"+r.address, writeFile(r.t, filepath.Join(home, "ca.pem"), string(r.CA()))), extraEnv)
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func (r *rig) mustRun(dir string, extraEnv []string, args ...string) string {
	r.t.Helper()
	output, err := r.run(dir, extraEnv, args...)
	if err != nil {
		r.t.Fatalf("%v: %v\n%s", args, err, output)
	}
	return output
}

func (r *rig) recordText() string {
	data, err := os.ReadFile(r.recordPath)
	must(r.t, err)
	return string(data)
}

func (r *rig) lines() (all []record.Entry) {
	for line := range strings.Lines(r.recordText()) {
		var e record.Entry
		must(r.t, json.Unmarshal([]byte(line), &e))
		all = append(all, e)
	}
	return all
}

// entries closes the proxy, and returns the record without its policies, each request joined to its response.
func (r *rig) entries() (all []record.Entry) {
	must(r.t, r.Close())
	for _, e := range r.lines() {
		if e.Kind == record.KindResponse {
			request := &all[slices.IndexFunc(all, func(earlier record.Entry) bool { return earlier.Seq == e.Of })]
			request.Response, request.Cost = e.Response, e.Cost
		} else if e.Kind != record.KindPolicy {
			all = append(all, e)
		}
	}
	return all
}

// checkRecord holds every test to the promise that the record alone gives the proxy's verdicts.
func (r *rig) checkRecord() {
	lines, dialled := r.lines(), map[int64]string{}
	for _, e := range lines {
		if e.Response != nil {
			dialled[e.Of] = e.Address
		}
	}
	var j *Judge
	for _, e := range lines {
		var err error
		if e.Policy != nil {
			j, err = NewJudge(*e.Policy)
			must(r.t, err)
		} else if e.Request != nil {
			address, ended := dialled[e.Seq]
			got := j.Check(*e.Request, address)
			if got.Allowed != (e.Verdict == record.Allowed) || got.Allowed != ended || got.Rule != e.Rule || !strings.HasSuffix(e.Reason, got.Fix) {
				r.t.Errorf("line %d is %+v, with a response: %v; but its policy says %+v", e.Seq, *e.Request, ended, got)
			}
		}
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out before", what)
		}
	}
}
