package models

import (
	"net/http"
	"net/http/httptrace"
	"sync"

	"sbx/internal/record"
)

// probes are all that this process has asked of servers. It asks before it has a run, and so a record.
var probes struct {
	sync.Mutex
	unrecorded []record.Probe
}

// TakeProbes returns the requests that were made since it was last called, in the order in which they ended.
func TakeProbes() (taken []record.Probe) {
	probes.Lock()
	defer probes.Unlock()
	taken, probes.unrecorded = probes.unrecorded, nil
	return taken
}

// send makes a request, and keeps it for TakeProbes if it got as far as a server.
func send(transport http.RoundTripper, req *http.Request) (*http.Response, error) {
	probe := record.Probe{Method: req.Method, Host: req.URL.Hostname(), Path: req.URL.EscapedPath()}
	trace := &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) { probe.Address = got.Conn.RemoteAddr().String() }}
	resp, err := transport.RoundTrip(req.WithContext(httptrace.WithClientTrace(req.Context(), trace)))
	if err == nil {
		probe.Status = resp.StatusCode
	}
	if probe.Address != "" {
		probes.Lock()
		defer probes.Unlock()
		probes.unrecorded = append(probes.unrecorded, probe)
	}
	return resp, err
}
