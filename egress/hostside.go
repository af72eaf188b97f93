package egress

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/url"
	"os"

	"golang.org/x/sys/unix"
)

// Transport carries the supervisor's own requests as the proxy does a container's: under the same
// policy and limits, with placeholders for secrets, and on the record. A refusal is a reply. It opens no port.
func (p *Proxy) Transport() http.RoundTripper {
	roots := x509.NewCertPool()
	roots.AddCert(p.authority.cert)
	return &http.Transport{
		Proxy:               http.ProxyURL(&url.URL{Scheme: "http", Host: "sbx"}),
		DialContext:         func(context.Context, string, string) (net.Conn, error) { return p.dialSelf() },
		TLSClientConfig:     &tls.Config{RootCAs: roots},
		MaxIdleConnsPerHost: 8,
		IdleConnTimeout:     idleTimeout / 2,
	}
}

func (p *Proxy) dialSelf() (net.Conn, error) {
	if p.life.Err() != nil {
		return nil, errors.New("the run has ended")
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	near, errNear := adoptSocket(pair[0])
	far, errFar := adoptSocket(pair[1])
	if err := errors.Join(errNear, errFar); err != nil {
		return nil, err
	}
	p.Serve(&handover{far})
	return tieTo(p.life, near, func() {}), nil
}

func adoptSocket(fd int) (net.Conn, error) {
	file := os.NewFile(uintptr(fd), "proxy")
	defer file.Close()
	return net.FileConn(file)
}
