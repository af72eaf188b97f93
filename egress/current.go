package egress

import (
	"slices"
	"sync/atomic"
	"time"

	"sbx/internal/record"
)

// A policy is all that Update replaces. It never changes.
type policy struct {
	*Judge
	described record.Policy
	expanded  expansion
	keepSent  time.Duration
	pool      *pool // its own, so that no connection outlives the checks that it passed
}

// currentPolicy is stored only by the journal, together with the policy's line.
type currentPolicy struct{ atomic.Pointer[policy] }

// localPorts returns the ports of the localhost:PORT grants.
func (c *currentPolicy) localPorts() (ports []uint16) {
	for _, r := range c.Load().allow {
		if isLocalhost(r.hosts.host) && r.hosts.port != 0 {
			ports = append(ports, r.hosts.port)
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}
