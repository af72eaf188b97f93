package egress

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"
)

// cutGrace is how long a cut request has to end, before its client's whole connection is closed.
const cutGrace = time.Second

// Update takes cfg's Mode, Network and Services in place of the present ones. On an error nothing
// changes. It returns once the new policy is in the record, and all that is open and that it refuses is cut.
func (p *Proxy) Update(ctx context.Context, cfg Config) error {
	if !p.enter() {
		return errors.New("the run has ended")
	}
	defer p.open.Done()
	p.updating.Lock()
	defer p.updating.Unlock()
	whole := p.started
	whole.Mode, whole.Network, whole.Services = cfg.Mode, cfg.Network, cfg.Services
	next, err := p.prepare(ctx, whole)
	if err != nil {
		return err
	}
	last := p.policy.Load()
	open, err := p.journal.adopt(next)
	if err != nil {
		return err
	}
	last.pool.retire()
	var cutting sync.WaitGroup
	for _, x := range open {
		if no := next.refusesOpen(x); no != nil {
			cutting.Go(func() { x.cut(fmt.Errorf("a change of policy cut it (rule: %s)", no.rule)) })
		}
	}
	cutting.Wait()
	return nil
}

func (p *Proxy) prepare(ctx context.Context, cfg Config) (*policy, error) {
	next, err := compile(ctx, cfg)
	if err != nil {
		return nil, err
	}
	next.pool, err = p.upstream.newPool(cfg.Network.CA)
	return next, err
}

// refusesOpen judges an exchange that is under way: where it is connected, or else everywhere that it may be about to be.
func (j *Judge) refusesOpen(x *exchange) *refusal {
	q := x.question()
	may, no := j.decide(q)
	if no != nil {
		return no
	}
	if x.route.proxy != nil {
		if !j.mayDelegate(x.to, may) {
			return refuseDelegation()
		}
		return nil
	}
	addrs := x.route.addrs
	if peer := x.peer.Load(); peer != nil {
		addrs = []netip.Addr{peer.AddrPort().Addr().Unmap()}
	}
	for _, addr := range addrs {
		if _, no := j.weigh(q, addr); no != nil {
			return no
		}
	}
	return nil
}

// cut returns once x has ended and its last line is written.
func (x *exchange) cut(why error) {
	ended := x.journal.watch(x)
	x.cancel(why)
	select {
	case <-ended:
	case <-time.After(cutGrace): // it is writing to a client that does not read
		_ = x.client.Close()
		<-ended
	}
}
