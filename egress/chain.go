package egress

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/net/proxy"
)

func (u *upstream) hasProxy() bool { return u.proxies.HTTPProxy != "" || u.proxies.HTTPSProxy != "" }

// proxyFor returns the person's own proxy for a remote destination, or nil.
func (u *upstream) proxyFor(to target, secure bool) (*url.URL, error) {
	variable, value := "HTTP_PROXY", u.proxies.HTTPProxy
	if secure {
		variable, value = "HTTPS_PROXY", u.proxies.HTTPSProxy
	}
	if value == "" {
		return nil, nil
	}
	if !strings.Contains(value, "://") {
		value = "http://" + value
	}
	// httpproxy would go direct, or take part of the password for the host. The parser's error would quote it.
	if parsed, err := url.Parse(value); err != nil || parsed.Host == "" || strings.Contains(parsed.RequestURI()+parsed.Fragment, "@") {
		return nil, fmt.Errorf("%s on the host is not a URL: correct it, escaping any password", variable)
	}
	return u.choose(&url.URL{Scheme: scheme(secure), Host: to.String()})
}

func (r route) hasLogin() bool { return r.proxy != nil && r.proxy.User != nil }

// proxyLogin returns the password of the person's proxy, and the Basic credentials that hold it.
func (r route) proxyLogin() (password, token string) {
	if !r.hasLogin() {
		return "", ""
	}
	password, _ = r.proxy.User.Password()
	return password, base64.StdEncoding.EncodeToString([]byte(r.proxy.User.Username() + ":" + password))
}

// dialStream connects to to along its route.
func (p *pool) dialStream(ctx context.Context, way route, to target) (net.Conn, error) {
	if way.proxy == nil {
		return way.dial(ctx, "")
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	if strings.HasPrefix(way.proxy.Scheme, "socks5") {
		socks, err := proxy.FromURL(way.proxy, proxy.Direct)
		if err != nil {
			return nil, err
		}
		return socks.(proxy.ContextDialer).DialContext(ctx, "tcp", to.String())
	}
	secure := way.proxy.Scheme == "https"
	plain, err := way.dial(ctx, net.JoinHostPort(way.proxy.Hostname(), cmp.Or(way.proxy.Port(), strconv.Itoa(int(schemePort(secure))))))
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = plain.Close() })()
	conn := plain
	if secure {
		conn = tls.Client(plain, &tls.Config{RootCAs: p.roots(), ServerName: way.proxy.Hostname()})
	}
	if err := way.askForTunnel(conn, to); err != nil {
		_ = plain.Close()
		return nil, fmt.Errorf("open a tunnel: %w", err)
	}
	return conn, nil
}

func (r route) askForTunnel(conn net.Conn, to target) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: to.String()}, Host: to.String(), Header: http.Header{}}
	if _, token := r.proxyLogin(); token != "" {
		request.Header.Set("Proxy-Authorization", "Basic "+token)
	}
	if err := request.Write(conn); err != nil {
		return err
	}
	reply, err := http.ReadResponse(bufio.NewReader(io.LimitReader(byteByByte{conn}, maxHeader)), request) //nolint:bodyclose // the body is the tunnel
	if err != nil {
		return err
	}
	return checkTunnel(reply)
}

// A tunnelRefusal is the status with which the person's proxy turned down a CONNECT.
type tunnelRefusal int

func (status tunnelRefusal) Error() string {
	return fmt.Sprintf("the proxy in HTTPS_PROXY answered %d %s", int(status), http.StatusText(int(status)))
}

func checkTunnel(reply *http.Response) error {
	if reply.StatusCode != http.StatusOK {
		return tunnelRefusal(reply.StatusCode)
	}
	return nil
}

// failureStatus answers for a request that got no reply, and marks in header what another try cannot cure.
func failureStatus(header http.Header, err error) int {
	status, _ := errors.AsType[tunnelRefusal](err)
	refused := status/100 == 4 && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); refused || untrusted {
		header.Set("X-Should-Retry", "false")
	}
	if refused {
		return http.StatusForbidden // a 407 would ask the tool for a password that it does not have
	}
	return http.StatusBadGateway
}

// byteByByte keeps a buffer from taking the greeting of a server that speaks first.
type byteByByte struct{ io.Reader }

func (r byteByByte) Read(p []byte) (int, error) { return r.Reader.Read(p[:min(len(p), 1)]) }
