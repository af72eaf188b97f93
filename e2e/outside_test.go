package e2e

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"

	"sbx/e2e/rig"
)

// An outside is the web, for a test that is rig.Alone: every name, on ports 80 and 443.
type outside struct {
	*http.ServeMux
	names  []string
	caPath string

	mu   sync.Mutex
	seen []string
}

func newOutside(w *rig.World, names ...string) *outside {
	w.T.Helper()
	certificate, caPath := w.SelfSigned(names...)
	o := &outside{ServeMux: http.NewServeMux(), names: names, caPath: caPath}
	server := &http.Server{ReadHeaderTimeout: rig.Patience, ErrorLog: log.New(io.Discard, "", 0), Handler: http.HandlerFunc(o.serve)}
	w.T.Cleanup(func() { _ = server.Close() })
	plain, err := net.Listen("tcp", ":80")
	w.Must(err)
	secure, err := tls.Listen("tcp", ":443", &tls.Config{
		NextProtos: []string{"h2", "http/1.1"}, Certificates: []tls.Certificate{*certificate},
	})
	w.Must(err)
	for _, listener := range []net.Listener{plain, secure} {
		go func() { _ = server.Serve(listener) }()
	}
	o.HandleFunc("/hello", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") })
	return o
}

func (o *outside) serve(w http.ResponseWriter, r *http.Request) {
	o.mu.Lock()
	o.seen = append(o.seen, strings.TrimSpace(r.Host+r.RequestURI+" "+r.Header.Get("Authorization")))
	o.mu.Unlock()
	o.ServeHTTP(w, r)
}

// requests returns the host, path and credentials of each request so far.
func (o *outside) requests() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.seen)
}

// network is settings that pin the names, trust their certificate and allow the rules.
func (o *outside) network(allow ...string) string {
	return fmt.Sprintf("[network]\nallow = ['%s']\nca = '%s'\nhosts = { '%s' = '127.0.0.1' }\n",
		strings.Join(allow, "', '"), o.caPath, strings.Join(o.names, "' = '127.0.0.1', '"))
}

// verdictsOf lists the record's requests.
func verdictsOf(w *rig.World) string {
	w.T.Helper()
	var lines []string
	for _, r := range w.Log("request") {
		lines = append(lines, fmt.Sprintf("%s %s %s%s", r.Verdict, r.Method, r.Host, r.Path))
	}
	return strings.Join(lines, "\n")
}

// withoutProxy begins a script whose tools do not know of the proxy.
const withoutProxy = "unset HTTP_PROXY http_proxy HTTPS_PROXY https_proxy\n"
