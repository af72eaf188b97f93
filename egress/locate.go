package egress

import (
	"slices"
	"strings"
)

// overrideHeaders make some servers act on another method or path than the one judged.
var overrideHeaders = []string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override", "X-Original-Url", "X-Rewrite-Url"}

// locate puts the request's destination in normal form.
func (x *exchange) locate() *refusal {
	r, client := x.in, clientOf(x.in)
	x.secure = client.secure || client.tunnel == nil && r.URL.Scheme == "https"
	x.to, x.path.escaped = target{host: r.Host}, sentPath(r.URL)
	to, err := x.namedTarget(client.tunnel)
	if err != nil {
		return refuse(ruleMalformed, "%v", err)
	}
	x.to = to
	switch {
	case r.URL.IsAbs() && (r.URL.Scheme != scheme(x.secure) || r.URL.Opaque != ""):
		return refuse(ruleMalformed, "only http and https URLs are carried, and inside a tunnel only those of its own kind")
	case client.tunnel != nil && !to.is(*client.tunnel):
		return refuse(ruleTunnel, "this connection leads to %s and nowhere else: open another for that host", client.tunnel)
	case client.tunnel == nil && !r.URL.IsAbs():
		return refuse(ruleMalformed, "this is the proxy's own port: send it a whole URL, or CONNECT")
	case !slices.Contains(methods, r.Method):
		return refuse(ruleMalformed, "only the methods %s are carried", strings.Join(methods, ", "))
	}
	if i := slices.IndexFunc(overrideHeaders, func(name string) bool { return r.Header[name] != nil }); i >= 0 {
		return refuse(ruleMalformed, "%s would change what the request does: leave it out", overrideHeaders[i])
	}
	path, err := parsePath(x.path.escaped)
	if err != nil {
		return refuse(ruleMalformed, "%v", err)
	}
	x.path, x.accesses = path, accessesOf(r, to, path)
	return nil
}

// namedTarget reads the request's Host. What that leaves out is the tunnel's, as a server would take it to be.
func (x *exchange) namedTarget(tunnel *target) (target, error) {
	switch {
	case tunnel == nil || x.in.URL.IsAbs():
		return parseTarget(x.in.Host, schemePort(x.secure))
	case x.in.Host == "":
		return *tunnel, nil
	}
	return parseTarget(x.in.Host, tunnel.port)
}
