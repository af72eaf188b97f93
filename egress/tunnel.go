package egress

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/elazarl/goproxy"

	"sbx/internal/record"
)

func discardLog() *log.Logger { return log.New(io.Discard, "", 0) }

// newFrontDoor takes CONNECT requests. It has no transport, and its one handler always
// answers, so goproxy itself never dials and never signs with its public CA.
func (p *Proxy) newFrontDoor() *goproxy.ProxyHttpServer {
	front := &goproxy.ProxyHttpServer{Logger: discardLog()}
	inspect := &goproxy.ConnectAction{Action: goproxy.ConnectHijack, Hijack: p.openTunnel}
	front.OnRequest().HandleConnectFunc(func(host string, _ *goproxy.ProxyCtx) (*goproxy.ConnectAction, string) {
		return inspect, host
	})
	return front
}

// openTunnel ends the client's TLS and hands the connection back to the server. Nothing
// is judged or dialled yet: tools show a refusal only when it comes inside the tunnel.
func (p *Proxy) openTunnel(r *http.Request, conn net.Conn, _ *goproxy.ProxyCtx) {
	to, err := parseTarget(r.Host, httpsPort)
	if err != nil {
		p.refuseTunnel(conn, target{host: r.Host}, true, refuse(ruleMalformed, "%v", err))
		return
	}
	_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n") // a failure shows in the handshake
	secured := tls.Server(conn, &tls.Config{
		NextProtos:             []string{"h2", "http/1.1"},
		SessionTicketsDisabled: true, // a resumed session would skip the check of its name
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if name, _ := normalHost(hello.ServerName); hello.ServerName != "" && name != to.host {
				return nil, fmt.Errorf("its server name is %q", hello.ServerName)
			}
			return p.authority.certificate(to, time.Now())
		},
	})
	ctx, cancel := context.WithTimeout(p.life, handshakeTimeout)
	defer cancel()
	if err := secured.HandshakeContext(ctx); err != nil {
		header, ok := errors.AsType[tls.RecordHeaderError](err)
		p.refuseTunnel(conn, to, ok && header.Conn != nil,
			refuse(ruleTunnel, "a tunnel carries only HTTPS to the host that it names, from a client that trusts $SSL_CERT_FILE: %v", err))
		return
	}
	asClient(conn).tunnel = &to
	_ = p.server.Serve(&handover{secured}) // returns once the connection is taken, or the proxy is closed
}

func (p *Proxy) refuseTunnel(conn net.Conn, to target, inPlainText bool, no *refusal) {
	defer conn.Close()
	shown := p.journal.refused(record.Request{Host: to.host, Port: to.port, Method: http.MethodConnect}, no)
	if inPlainText {
		fmt.Fprintf(conn, "HTTP/1.1 400 Bad Request\r\nContent-Type: text/plain; charset=utf-8\r\nConnection: close\r\n\r\n%s\n", explain(shown))
	}
}
