package egress

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/net/idna"
)

const (
	localhost = "localhost"
	httpPort  = 80
	httpsPort = 443
)

// A target is a host and port in normal form: what is judged, recorded, looked up and dialled.
type target struct {
	host string // a lower-case ASCII name with no final dot, or an address with no brackets
	port uint16
}

// parseTarget reads HOST[:PORT].
func parseTarget(authority string, defaultPort uint16) (target, error) {
	host, port, err := cutPort(authority, defaultPort)
	if err != nil {
		return target{}, err
	}
	host, err = normalHost(host)
	return target{host, port}, err
}

// urlTarget returns where an http or https URL leads.
func urlTarget(u *url.URL) (target, error) {
	if u.Scheme != "http" && u.Scheme != "https" {
		return target{}, errors.New("only http and https are carried")
	}
	return parseTarget(u.Host, schemePort(u.Scheme == "https"))
}

func schemePort(secure bool) uint16 {
	if secure {
		return httpsPort
	}
	return httpPort
}

func cutPort(authority string, defaultPort uint16) (string, uint16, error) {
	colon := strings.LastIndexByte(authority, ':')
	if colon < 0 || strings.HasSuffix(authority, "]") {
		return authority, defaultPort, nil
	}
	host, digits := authority[:colon], authority[colon+1:]
	if strings.Contains(host, ":") && !strings.HasPrefix(host, "[") {
		return "", 0, fmt.Errorf("%q has several colons: put an IPv6 address in brackets", authority)
	}
	port, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || port == 0 {
		return "", 0, fmt.Errorf("%q is not a port from 1 to 65535", digits)
	}
	return host, uint16(port), nil
}

func normalHost(host string) (string, error) {
	invalid := func() (string, error) { return "", fmt.Errorf("%q is not a host name or an address", host) }
	if inner, ok := strings.CutPrefix(host, "["); ok {
		inner, closed := strings.CutSuffix(inner, "]")
		addr, err := netip.ParseAddr(inner)
		if !closed || err != nil || !addr.Is6() || addr.Zone() != "" {
			return invalid()
		}
		return addr.Unmap().String(), nil
	}
	name := host
	if strings.ContainsFunc(name, func(r rune) bool { return r > unicode.MaxASCII }) {
		var err error
		if name, err = idna.Lookup.ToASCII(name); err != nil {
			return invalid()
		}
	}
	name = strings.TrimSuffix(strings.ToLower(name), ".")
	labels := strings.Split(name, ".")
	// A name that begins with a hyphen would be an option in the command that a refusal suggests.
	if len(name) > 253 || strings.HasPrefix(name, "-") || slices.ContainsFunc(labels, func(label string) bool {
		return label == "" || len(label) > 63 || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") != ""
	}) {
		return invalid()
	}
	// Some resolvers read 127.1 and 0x7f000001 as addresses, which no rule would recognise.
	if last := labels[len(labels)-1]; strings.Trim(last, "0123456789") == "" || strings.HasPrefix(last, "0x") {
		if _, err := netip.ParseAddr(name); err != nil {
			return invalid()
		}
	}
	return name, nil
}

func (t target) String() string { return net.JoinHostPort(t.host, strconv.Itoa(int(t.port))) }

// authority is String without the port when that is the default.
func (t target) authority(secure bool) string {
	switch {
	case t.port != schemePort(secure):
		return t.String()
	case strings.Contains(t.host, ":"):
		return "[" + t.host + "]"
	}
	return t.host
}

// address returns the host as an address, when it is one.
func (t target) address() (netip.Addr, bool) {
	// ParseAddr would allocate an error for each name.
	if !strings.Contains(t.host, ":") && strings.TrimRight(t.host, "0123456789") == t.host {
		return netip.Addr{}, false
	}
	addr, err := netip.ParseAddr(t.host)
	return addr, err == nil
}

// named reports whether the host is a name that says nothing of its address.
func (t target) named() bool {
	_, literal := t.address()
	return !literal && t.host != localhost
}

func (t target) is(other target) bool { return t.port == other.port && sameHost(t.host, other.host) }

func isLocalhost(host string) bool { return host == localhost || host == "127.0.0.1" || host == "::1" }

func sameHost(a, b string) bool { return a == b || isLocalhost(a) && isLocalhost(b) }

// looksLocal reports, with no look-up, whether the host is a local address or a name
// of a kind that public DNS does not serve.
func (t target) looksLocal() bool {
	if addr, ok := t.address(); ok {
		return scopeOf(addr) == local
	}
	return !strings.Contains(t.host, ".") || slices.ContainsFunc(
		[]string{".localhost", ".local", ".lan", ".internal", ".home.arpa"},
		func(suffix string) bool { return strings.HasSuffix(t.host, suffix) })
}
