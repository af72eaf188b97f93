package egress

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"sbx/internal/config"
	"sbx/internal/money"
	"sbx/internal/record"
	"sbx/limits"
)

// A pipeListener has no socket, so that a test's own clock can run.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, open := <-l; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (pipeListener) Close() error   { return nil }
func (pipeListener) Addr() net.Addr { return new(net.TCPAddr) }

// onPipes starts a proxy in a synctest bubble, and returns how to connect to it.
func onPipes(t *testing.T, cfg Config) (dial func() net.Conn) {
	t.Cleanup(func() { time.Sleep(surplusTime) }) // net/http lingers over a connection that it closes
	writer, err := record.Open(t.TempDir() + "/record.jsonl")
	must(t, err)
	t.Cleanup(func() { _ = writer.Close() })
	cfg.Record, cfg.OnFault = writer, func(err error) { t.Error(err) }
	p, err := New(t.Context(), cfg)
	must(t, err)
	listener := make(pipeListener)
	t.Cleanup(func() {
		close(listener)
		must(t, p.Close())
	})
	p.Serve(listener)
	return func() net.Conn {
		client, server := net.Pipe()
		t.Cleanup(func() { _ = client.Close() })
		must(t, client.SetDeadline(time.Now().Add(time.Hour)))
		listener <- server
		return client
	}
}

func TestAClientThatStallsIsGivenUp(t *testing.T) {
	const body = " HTTP/1.1\r\nHost: a.test\r\nContent-Type: application/json\r\nContent-Length: 1000000\r\n\r\n{"
	for sent, patience := range map[string]time.Duration{
		"GET http://a.test/ HTTP/1.1\r\n":               30 * time.Second,
		"POST http://b.test/v1/chat/completions" + body: time.Minute,
		"POST http://a.test/notify" + body:              10 * time.Minute,
	} {
		synctest.Test(t, func(t *testing.T) {
			client := onPipes(t, Config{
				Network: config.Network{
					Hosts:   map[string]netip.Addr{"a.test": loopback, "b.test": loopback},
					Publish: []record.Limit{{Outlet: record.AnyRequest, Target: "POST a.test/notify", PriceField: "amount"}},
				},
				Publishing: Publishing{Dir: t.TempDir()},
				Models:     []Model{{Model: config.Model{Name: "small", Endpoint: "http://b.test/v1", Remote: true, Price: perToken}}},
				Account:    limits.OpenAccount(t.TempDir(), "a1", limits.Caps{Run: new(money.Dollar)}),
			})()
			start := time.Now()
			fmt.Fprint(client, sent)
			answer := make([]byte, 500)
			n, _ := io.ReadAtLeast(client, answer, 1)
			// What is left of a refused body may be awaited for a minute more.
			if waited := time.Since(start); waited < patience || waited > patience+bodyTimeout {
				t.Errorf("%.30q: after %s came %q", sent, waited, answer[:n])
			}
		})
	}
}

func TestATunnelWaitsForASlowReplyButNotForASilentClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := roundTripFunc(func(r *http.Request) (*http.Response, error) {
			select {
			case <-time.After(2 * idleTimeout):
				return httptest.NewRecorder().Result(), nil
			case <-r.Context().Done():
				return nil, r.Context().Err()
			}
		})
		dial := onPipes(t, Config{Models: []Model{{Model: config.Model{Name: "small", Endpoint: "https://b.test/v1"}, Transport: slow}}})
		tunnel := func() net.Conn {
			conn := dial()
			fmt.Fprint(conn, "CONNECT b.test:443 HTTP/1.1\r\nHost: b.test\r\n\r\n")
			_, err := conn.Read(make([]byte, 100))
			secured := tls.Client(conn, &tls.Config{InsecureSkipVerify: true})
			must(t, errors.Join(err, secured.Handshake()))
			return secured
		}
		wantHangUp(t, tunnel(), headerTimeout)
		conn := tunnel()
		for range 2 {
			raw(conn, "GET /v1/models HTTP/1.1\r\nHost: b.test").want(t, 200)
		}
		wantHangUp(t, conn, idleTimeout)
	})
}

// wantHangUp returns all that came before.
func wantHangUp(t *testing.T, conn net.Conn, after time.Duration) string {
	t.Helper()
	began := time.Now()
	said, _ := io.ReadAll(conn)
	if time.Since(began) != after {
		t.Errorf("the proxy hung up after %s, not %s", time.Since(began), after)
	}
	return string(said)
}

func TestASurplusConnectionIsHeardOutBrieflyAndGivesItsPlaceBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dial := onPipes(t, Config{})
		for range maxConnections + maxSurplus {
			dial()
		}
		wantText(t, wantHangUp(t, dial(), 0), "rule: busy")
		time.Sleep(surplusTime + time.Second)
		wantText(t, wantHangUp(t, dial(), surplusTime), "rule: busy")
		conn := dial()
		fmt.Fprint(conn, "CONNECT a.test:80 HTTP/1.1\r\nHost: a.test\r\n\r\n")
		_, _ = conn.Read(make([]byte, 100))
		raw(conn, "GET / HTTP/1.1\r\nHost: a.test").want(t, 503, "rule: busy")
		wantHangUp(t, conn, 0)
	})
}
