package rig

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// SelfSigned returns a certificate for names, and the path of a PEM file that makes it trusted.
func (w *World) SelfSigned(names ...string) (*tls.Certificate, string) {
	w.T.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	w.Must(err)
	template := &x509.Certificate{DNSNames: names, NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true}
	template.Subject.CommonName = names[0]
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	w.Must(err)
	path := filepath.Join(w.T.TempDir(), "trusted.pem")
	w.Write(Files{path: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))})
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, path
}

// A Witness is a web server that remembers what reached it.
type Witness struct {
	Port string
	mu   sync.Mutex
	seen []*http.Request
}

// Witness listens at address, with TLS if it has a certificate. With no handler, it answers "served".
func (w *World) Witness(address string, certificate *tls.Certificate, handler http.HandlerFunc) *Witness {
	w.T.Helper()
	listener, err := net.Listen("tcp", address)
	w.Must(err)
	witness := &Witness{Port: Port(listener.Addr().String())}
	if certificate != nil {
		listener = tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{*certificate}})
	}
	server := &http.Server{ErrorLog: log.New(io.Discard, "", 0), Handler: http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		witness.mu.Lock()
		witness.seen = append(witness.seen, r.Clone(r.Context()))
		witness.mu.Unlock()
		if handler == nil {
			fmt.Fprintln(reply, "served")
			return
		}
		handler(reply, r)
	})}
	go func() { _ = server.Serve(listener) }()
	w.T.Cleanup(func() { _ = server.Close() })
	return witness
}

// Seen returns the requests so far.
func (w *Witness) Seen() []*http.Request {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.seen)
}

// Told returns the method, host and path of each request so far, followed by the values of its header of that name.
func (w *Witness) Told(header string) (lines []string) {
	for _, r := range w.Seen() {
		lines = append(lines, fmt.Sprint(r.Method, " ", r.Host, r.URL.Path, r.Header[header]))
	}
	return lines
}
