package audit

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"

	"sbx/egress"
	"sbx/internal/config"
	"sbx/internal/record"
)

// probe sums and judges a request of sbx's own, which may only ask a local server what it offers.
func (p *pass) probe(l *record.Line) {
	at, err := netip.ParseAddrPort(l.Probe.Address)
	r := record.Request{Method: l.Probe.Method, Host: l.Probe.Host, Port: at.Port(), Path: l.Probe.Path, Place: record.Local}
	var fault string
	if err != nil || !egress.IsLocalAddress(at.Addr()) {
		r.Place, fault = record.Remote, fmt.Sprintf("%q is not a local address", l.Probe.Address)
	} else if r.Method != http.MethodGet && (r.Method != http.MethodPost || !strings.HasSuffix(r.Path, "/api/show")) {
		fault = "that asks no server what it offers"
	}
	if p.add(&r, Sums{Requests: 1}); fault != "" {
		p.findInRequest(l.Number, func() string { return fmt.Sprintf("sbx probed %s, but %s", targetOf(&r), fault) })
	}
}

// notice sums and judges a message to the person's webhook, which only the mode binds.
func (p *pass) notice(l *record.Line) {
	host, digits, _ := net.SplitHostPort(l.Notice.To) // one that cannot be read is summed under no name
	port, _ := strconv.ParseUint(digits, 10, 16)
	p.add(&record.Request{Host: host, Port: uint16(port), Place: l.Notice.Place}, Sums{Requests: 1, Sent: int64(l.Notice.Bytes)})
	if policy := p.policies.latest.Policy; len(p.policies.offsets) > 0 && config.Mode(policy.Mode) == config.Offline && l.Notice.Place != record.Local {
		p.findInRequest(l.Number, func() string {
			return fmt.Sprintf("a notice went to %s, which is remote, in offline mode", l.Notice.To)
		})
	}
}
