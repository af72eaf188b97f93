package egress

import (
	"fmt"
	"io"
	"net"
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

func TestAClientThatStallsIsGivenUp(t *testing.T) {
	const body = " HTTP/1.1\r\nHost: a.test\r\nContent-Type: application/json\r\nContent-Length: 1000000\r\n\r\n{"
	for sent, patience := range map[string]time.Duration{
		"GET http://a.test/ HTTP/1.1\r\n":               30 * time.Second,
		"POST http://b.test/v1/chat/completions" + body: time.Minute,
		"POST http://a.test/notify" + body:              10 * time.Minute,
	} {
		synctest.Test(t, func(t *testing.T) {
			defer time.Sleep(time.Second) // net/http lingers over a connection that it closes
			writer, err := record.Open(t.TempDir() + "/record.jsonl")
			must(t, err)
			defer writer.Close()
			p, err := New(t.Context(), Config{
				Record: writer, OnRefusal: func(record.Request) {}, OnFault: func(err error) { t.Error(err) },
				Network: config.Network{
					Hosts:   map[string]netip.Addr{"a.test": loopback, "b.test": loopback},
					Publish: []record.Limit{{Outlet: record.AnyRequest, Target: "POST a.test/notify", PriceField: "amount"}},
				},
				Publishing: Publishing{Dir: t.TempDir()},
				Models:     []Model{{Model: config.Model{Name: "small", Endpoint: "http://b.test/v1", Remote: true, Price: perToken}}},
				Account:    limits.OpenAccount(t.TempDir(), "a1", limits.Caps{Run: new(money.Dollar)}),
			})
			must(t, err)
			defer p.Close()
			listener := make(pipeListener)
			defer close(listener)
			p.Serve(listener)
			client, server := net.Pipe()
			defer client.Close()
			listener <- server
			start := time.Now()
			must(t, client.SetDeadline(start.Add(time.Hour)))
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
