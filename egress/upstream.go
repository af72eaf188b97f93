package egress

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpproxy"

	"sbx/internal/batch"
	"sbx/internal/config"
)

const (
	dialTimeout       = 10 * time.Second
	handshakeTimeout  = 30 * time.Second
	maxCAFile         = 4 << 20
	maxResponseHeader = 1 << 20
	maxIdle           = 256
	upstreamIdle      = time.Minute
)

// An upstream is this machine's way out.
type upstream struct {
	life    context.Context // every connection is cut when it ends
	proxies *httpproxy.Config
	choose  func(*url.URL) (*url.URL, error)
}

func newUpstream(life context.Context) *upstream {
	proxies := httpproxy.FromEnvironment()
	return &upstream{life, proxies, proxies.ProxyFunc()}
}

// A pool is the connections of one policy, and the roots that it trusts.
type pool struct {
	roots     func() *x509.CertPool // nil stands for the system's
	transport func() *http.Transport
	used      atomic.Bool
	direct    direct
}

type routeKey struct{}

func (r *route) within(ctx context.Context) context.Context {
	return context.WithValue(ctx, routeKey{}, r)
}

func routeOf(ctx context.Context) route {
	if r, ok := ctx.Value(routeKey{}).(*route); ok {
		return *r
	}
	return route{}
}

func (u *upstream) newPool(caPath string) (*pool, error) {
	var extraRoots string
	if caPath != "" {
		var err error
		if extraRoots, err = config.ReadText(caPath, maxCAFile); err != nil {
			return nil, fmt.Errorf("ca under [network] must be a PEM file: %w", err)
		}
		if !x509.NewCertPool().AppendCertsFromPEM([]byte(extraRoots)) {
			return nil, fmt.Errorf("ca under [network]: %s holds no certificate: give a PEM file", caPath)
		}
	}
	// The system's roots take long to load, and many runs never need them.
	p := &pool{roots: sync.OnceValue(func() *x509.CertPool {
		if extraRoots == "" {
			return nil
		}
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		roots.AppendCertsFromPEM([]byte(extraRoots))
		return roots
	})}
	p.direct.upstream, p.direct.roots = u, p.roots
	p.transport = sync.OnceValue(func() *http.Transport {
		p.used.Store(true)
		return u.newTransport(p.roots())
	})
	return p, nil
}

// retire closes the connections that are idle. The rest time out once they are.
func (p *pool) retire() {
	p.direct.sweep(0)
	if p.used.Load() {
		p.transport().CloseIdleConnections()
	}
}

// newTransport sets no limit on the wait for a reply, since a local model may think for many minutes.
func (u *upstream) newTransport(roots *x509.CertPool) *http.Transport {
	return &http.Transport{
		Proxy: func(r *http.Request) (*url.URL, error) { return routeOf(r.Context()).proxy, nil },
		OnProxyConnectResponse: func(_ context.Context, _ *url.URL, _ *http.Request, reply *http.Response) error {
			return checkTunnel(reply)
		},
		DialContext:            u.dial,
		TLSClientConfig:        &tls.Config{RootCAs: roots},
		TLSHandshakeTimeout:    handshakeTimeout,
		ExpectContinueTimeout:  time.Second,
		ForceAttemptHTTP2:      true,
		DisableCompression:     true,
		MaxIdleConns:           maxIdle,
		MaxIdleConnsPerHost:    64,
		IdleConnTimeout:        upstreamIdle,
		MaxResponseHeaderBytes: maxResponseHeader,
	}
}

func (u *upstream) dial(ctx context.Context, _, address string) (net.Conn, error) {
	conn, err := routeOf(ctx).dial(u.life, address)
	if err != nil {
		return nil, err
	}
	return u.hold(asSocket(conn)), nil
}

func (u *upstream) hold(conn net.Conn) net.Conn {
	return tieTo(u.life, batch.ReadAhead(conn), func() {})
}

// dial ignores the address that it is asked for, unless that is the person's proxy.
func (r route) dial(ctx context.Context, asked string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	if r.proxy != nil {
		return dialer.DialContext(ctx, "tcp", asked)
	}
	err := errors.New("no address was checked for this request")
	for i, addr := range r.addrs {
		conn, failure := dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(addr, r.port).String())
		if failure == nil {
			return conn, nil
		}
		if i == 0 {
			err = failure
		}
	}
	return nil, err
}

func scheme(secure bool) string {
	if secure {
		return "https"
	}
	return "http"
}
