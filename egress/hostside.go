package egress

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"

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

// ServeHost is Transport for a program on the host, such as git. Until ctx ends, the URL is a proxy
// that only this user's processes can use. Give it to Environment, with a file that holds CA, and
// then clear NO_PROXY and no_proxy, or the program would reach localhost directly.
func (p *Proxy) ServeHost(ctx context.Context) (proxyURL string, err error) {
	l, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	context.AfterFunc(ctx, func() { _ = l.Close() }) // the proxy may have closed it
	p.Serve(userListener{l, os.Getuid()})
	return "http://" + l.Addr().String(), nil
}

// A userListener on loopback turns away the connections of every other user.
type userListener struct {
	net.Listener
	uid int
}

func (l userListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil || l.owns(conn) {
			return conn, err
		}
		_ = conn.Close() // a stranger is told nothing
	}
}

// owns finds the other end of conn in the kernel's table. Only an established socket shows its owner there.
func (l userListener) owns(conn net.Conn) bool {
	spell := func(addr net.Addr) string {
		at := addr.(*net.TCPAddr)
		return fmt.Sprintf("%08X:%04X", binary.NativeEndian.Uint32(at.IP.To4()), at.Port)
	}
	table, _ := os.ReadFile("/proc/net/tcp") // with none, nobody is let in
	_, row, _ := strings.Cut(string(table), spell(conn.RemoteAddr())+" "+spell(conn.LocalAddr())+" 01 ")
	row, _, _ = strings.Cut(row, "\n")
	columns := strings.Fields(row)
	return len(columns) > 3 && columns[3] == strconv.Itoa(l.uid)
}
