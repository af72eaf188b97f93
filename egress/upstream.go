package egress

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpproxy"

	"sbx/internal/config"
)

const (
	dialTimeout       = 10 * time.Second
	handshakeTimeout  = 30 * time.Second
	maxCAFile         = 4 << 20
	maxResponseHeader = 1 << 20
)

// An upstream carries requests along their routes.
type upstream struct {
	life      context.Context // every connection is cut when it ends
	transport func() *http.Transport
	proxies   *httpproxy.Config
	choose    func(*url.URL) (*url.URL, error)
}

type routeKey struct{}

func routeOf(ctx context.Context) route {
	r, _ := ctx.Value(routeKey{}).(route)
	return r
}

func newUpstream(life context.Context, caPath string) (*upstream, error) {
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
	u := &upstream{life: life, proxies: httpproxy.FromEnvironment()}
	u.choose = u.proxies.ProxyFunc()
	// The system's roots take long to load, and many runs never need them.
	u.transport = sync.OnceValue(func() *http.Transport { return u.newTransport(extraRoots) })
	return u, nil
}

// newTransport sets no limit on the wait for a reply, since a local model may think for many minutes.
func (u *upstream) newTransport(extraRoots string) *http.Transport {
	var roots *x509.CertPool
	if extraRoots != "" {
		var err error
		if roots, err = x509.SystemCertPool(); err != nil {
			roots = x509.NewCertPool()
		}
		roots.AppendCertsFromPEM([]byte(extraRoots))
	}
	return &http.Transport{
		Proxy:                  func(r *http.Request) (*url.URL, error) { return routeOf(r.Context()).proxy, nil },
		DialContext:            u.dial,
		TLSClientConfig:        &tls.Config{RootCAs: roots},
		TLSHandshakeTimeout:    handshakeTimeout,
		ExpectContinueTimeout:  time.Second,
		ForceAttemptHTTP2:      true,
		DisableCompression:     true,
		MaxIdleConns:           256,
		MaxIdleConnsPerHost:    64,
		IdleConnTimeout:        time.Minute,
		MaxResponseHeaderBytes: maxResponseHeader,
	}
}

// proxyFor returns the person's own proxy for a remote destination, or nil.
func (u *upstream) proxyFor(to target, secure bool) (*url.URL, error) {
	variable, value := "HTTP_PROXY", u.proxies.HTTPProxy
	if secure {
		variable, value = "HTTPS_PROXY", u.proxies.HTTPSProxy
	}
	if !strings.Contains(value, "://") {
		value = "http://" + value
	}
	// httpproxy would go direct, or elsewhere. The parser's error would quote the password.
	if _, err := url.Parse(value); err != nil {
		return nil, fmt.Errorf("%s on the host is not a URL: correct it, escaping any password", variable)
	}
	return u.choose(&url.URL{Scheme: scheme(secure), Host: to.String()})
}

// dial ignores the name that the transport asks for, unless that is the person's proxy.
func (u *upstream) dial(ctx context.Context, _, address string) (net.Conn, error) {
	way := routeOf(ctx)
	var candidates []string
	if way.proxy != nil {
		candidates = append(candidates, address)
	}
	for _, addr := range way.addrs {
		candidates = append(candidates, addr.String())
	}
	var first error
	for _, candidate := range candidates {
		dialer := net.Dialer{Timeout: dialTimeout}
		conn, err := dialer.DialContext(u.life, "tcp", candidate)
		if err == nil {
			return tieTo(u.life, conn, func() {}), nil
		}
		if first == nil {
			first = err
		}
	}
	if first == nil {
		first = errors.New("no address was checked for this request")
	}
	return nil, first
}

func scheme(secure bool) string {
	if secure {
		return "https"
	}
	return "http"
}
