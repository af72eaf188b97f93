package egress

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/elazarl/goproxy"

	"sbx/internal/record"
)

// strangerPatience is how long a client may stay silent where no rule allows HTTP. It is
// likely to be waiting for the server to speak, and should learn soon that none will.
const strangerPatience = time.Second

func discardLog() *log.Logger { return log.New(io.Discard, "", 0) }

// newFrontDoor takes CONNECT requests. It has no transport, and its one handler always
// answers, so goproxy itself never dials and never signs with its public CA.
func (p *Proxy) newFrontDoor() *goproxy.ProxyHttpServer {
	front := &goproxy.ProxyHttpServer{Logger: discardLog()}
	inspect := &goproxy.ConnectAction{Action: goproxy.ConnectHijack, Hijack: p.answerConnect}
	front.OnRequest().HandleConnectFunc(func(host string, _ *goproxy.ProxyCtx) (*goproxy.ConnectAction, string) {
		return inspect, host
	})
	return front
}

// answerConnect judges and dials nothing yet: tools show a refusal only when it comes inside the tunnel.
func (p *Proxy) answerConnect(r *http.Request, conn net.Conn, _ *goproxy.ProxyCtx) {
	to, err := parseTarget(r.Host, httpsPort)
	if err != nil {
		defer conn.Close()
		shown := p.refuseTunnel(target{host: r.Host}, refuse(ruleMalformed, "%v", err))
		fmt.Fprintf(conn, "HTTP/1.1 400 Bad Request\r\nContent-Type: text/plain; charset=utf-8\r\nConnection: close\r\n\r\n%s\n", explain(shown))
		return
	}
	_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n") // a failure shows in the next read
	p.openTunnel(asClient(conn), to)
}

// openTunnel serves a connection that can lead to one place only, however that was learned.
func (p *Proxy) openTunnel(client *clientConn, to target) {
	if method := p.passage(to); method != "" { // before any read, since the server may speak first
		p.carry(client, to, method)
		return
	}
	const tlsHandshake = 0x16
	client.tunnel = &to
	patience := strangerPatience
	expected := p.policy.Load().expectsHTTP(to)
	if expected {
		patience = headerTimeout
	}
	switch first, err := client.peek(patience); {
	case len(first) == 0 && expected && (!errors.Is(err, os.ErrDeadlineExceeded) || to.port == httpPort || to.port == httpsPort):
		_ = client.Close() // a spare connection that was never used
	case len(first) > 0 && first[0] == tlsHandshake:
		p.endTLS(client, to)
	case beginsHTTP(first):
		p.serveReads(client, client)
	default: // its refusal names the rule that such a stream needs
		p.carry(client, to, methodTCP)
	}
}

// expectsHTTP reports whether some request to to could be allowed.
func (j *Judge) expectsHTTP(to target) bool {
	return j.hostsModel(to) || slices.ContainsFunc(j.allow, func(r rule) bool {
		return !isStream(r.method) && r.hosts.matches(to, httpPort, httpsPort)
	})
}

// beginsHTTP reports whether first could be the start of a request line.
func beginsHTTP(first []byte) bool {
	if line, _, whole := bytes.Cut(first, []byte("\n")); whole && !bytes.Contains(line, []byte(" HTTP/")) {
		return false
	}
	method, _, _ := bytes.Cut(first, []byte(" "))
	return len(method) > 0 && !bytes.ContainsFunc(method, func(r rune) bool { return r < 'A' || r > 'Z' })
}

// readRequests returns once the server has taken conn, or the proxy is closed.
func (p *Proxy) readRequests(conn net.Conn) { _ = p.server.Serve(&handover{conn}) }

func (p *Proxy) endTLS(client *clientConn, to target) {
	const http2 = "h2"
	config := &tls.Config{
		NextProtos:             []string{"http/1.1", "http/1.0", http2},
		SessionTicketsDisabled: true, // a resumed session would skip the check of its name
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if name, _ := normalHost(hello.ServerName); hello.ServerName != "" && !sameHost(name, to.host) {
				return nil, fmt.Errorf("its server name is %q", hello.ServerName)
			}
			return p.authority.certificate(to, time.Now())
		},
	}
	var multiplexed bool
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if multiplexed = slices.Contains(hello.SupportedProtos, http2) && p.crowd.multiplex(client); multiplexed {
			config.NextProtos = []string{http2}
		}
		return config, nil
	}
	secured := tls.Server(client, config)
	_ = client.SetDeadline(time.Now().Add(handshakeTimeout)) // a failure shows in the handshake
	if err := secured.Handshake(); err != nil {
		defer client.Close()
		pinned := access{target: to, method: methodTLS}
		no := refuse(ruleTunnel, "the TLS handshake failed (%v). It must name this host, and a client that does not trust $SSL_CERT_FILE needs a TLS rule", err)
		p.refuseTunnel(to, p.policy.Load().advise(question{accesses: []access{pinned}, secure: true}, no.wanting(pinned.narrowRule())))
		return
	}
	client.secure = true
	_ = client.SetDeadline(time.Time{})
	switch {
	case multiplexed:
		p.readRequests(secured)
	case secured.ConnectionState().NegotiatedProtocol == http2:
		defer client.Close()
		p.refuseTunnel(to, refuse(ruleBusy, "%d HTTP/2 connections are open, which is the most at once, and this client offers nothing else: close some, and try again", maxMultiplexed))
	default:
		p.serveReads(secured, client)
	}
}

func (p *Proxy) refuseTunnel(to target, no *refusal) record.Request {
	return p.journal.refused(record.Request{Host: to.host, Port: to.port, Method: http.MethodConnect}, no)
}
