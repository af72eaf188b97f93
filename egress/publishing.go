package egress

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"sbx/internal/record"
	"sbx/limits"
	"sbx/limits/publish"
)

const (
	// maxPublishes bounds those whose bodies are held at once. A further one waits up to publishPatience.
	maxPublishes    = 4
	publishPatience = 30 * time.Second
	maxAct          = 64 << 10 // as it is recorded
)

// Publishing is what publish limits need to know beyond the settings. A nil function says no.
type Publishing struct {
	Dir             string // keeps the counts, outside every run
	MilestonePassed func(name string) bool
	Incident        func() bool
	Reviewing       func() bool // a context that may change nothing is at work
}

const reviewObstacle = "a review may change nothing"

func (s Publishing) inReview() bool { return s.Reviewing != nil && s.Reviewing() }

// note adds to act the conditions that its limits ask about.
func (s Publishing) note(act *record.Act, all []limit) {
	if s.inReview() {
		act.Obstacle = reviewObstacle
	}
	for _, l := range all {
		if l.After != "" && !slices.Contains(act.Passed, l.After) && s.MilestonePassed != nil && s.MilestonePassed(l.After) {
			act.Passed = append(act.Passed, l.After)
		}
		act.Incident = act.Incident || l.Incident && s.Incident != nil && s.Incident()
	}
}

// A publication is one request on which limits have a say. It may be judged several times.
type publication struct {
	*Proxy
	w http.ResponseWriter
	x *exchange

	spool *spool
	push  *publish.Push
	claim publish.Claim
	hold  *limits.Hold
}

// judge is the proxy's, after finding out what the limits ask about.
func (b *publication) judge(ctx context.Context) *refusal {
	x := b.x
	b.cancel()
	h := x.policy.hear(x.question())
	if x.accesses[0].act = nil; h.limits != nil && h.shut == "" && x.policy.denies(x.accesses) == nil {
		act := h.act
		b.started.Publishing.note(&act, h.limits)
		if err := b.examine(ctx, h, &act); errors.Is(err, errNoRoom) {
			return refuse(ruleBusy, "%d publishes are under way, which is the most at once: try again when one has ended", maxPublishes)
		} else if err != nil {
			act.Obstacle = fmt.Sprintf("%.800s", err)
		}
		if encoded, _ := json.Marshal(act); len(encoded) > maxAct { // it holds only text
			act = record.Act{Outlet: act.Outlet, Name: h.act.Name, Obstacle: "it has too much to record: publish it in parts"}
		}
		x.accesses[0].act = &act
	}
	if no := b.Proxy.judge(ctx, x); no != nil || x.permit.limited == nil {
		return no
	}
	return b.charge(ctx, *x.permit.limited, x.accesses[0].act)
}

// charge has the counts and the price on disk before the request leaves.
func (b *publication) charge(ctx context.Context, v publish.Verdict, act *record.Act) *refusal {
	var err error
	switch {
	case v.Charges != nil && b.counts.Dir == "":
		err = errors.New("the proxy has no folder for the counts of publishes")
	case act.Preparing: // so that a large upload is not sent in vain
		err = b.counts.Check(v.Charges, time.Now())
	default:
		if err = b.reservePrice(ctx, v); err == nil {
			act.At = time.Now().UTC()
			b.claim, err = b.counts.Take(v.Charges, act.At)
		}
	}
	if err == nil {
		b.x.cost = record.Cost{USD: v.Price}
		return nil
	}
	_, usedUp := errors.AsType[*publish.UsedUpError](err)
	_, over := errors.AsType[*limits.OverBudgetError](err)
	if !usedUp && !over && !errors.Is(err, errNoCap) && ctx.Err() == nil {
		b.journal.fault(err)
		return refuse(ruleFault, "the counts or the spend ledger cannot be used, so it does not leave")
	}
	act.At, act.Obstacle = time.Time{}, err.Error()
	_, no := b.x.policy.grantsWithinLimits(b.x.question())
	return no
}

var errNoCap = errors.New("it has a price, and there is no cap to charge: add cap to the limit, or set usd under [budget]")

func (b *publication) reservePrice(ctx context.Context, v publish.Verdict) (err error) {
	switch {
	case v.Price == 0:
	case b.account.Capped():
		b.hold, err = b.account.Reserve(ctx, v.Price)
	case !slices.ContainsFunc(v.Charges, func(c publish.Charge) bool { return c.Limit.Cap != nil }):
		err = errNoCap
	}
	return err
}

// commit charges the price of a request that is about to leave. No answer proves that it was not acted on.
func (b *publication) commit() {
	if b != nil {
		b.claim = nil
		b.settle()
	}
}

// cancel gives back what was taken for a request that did not leave.
func (b *publication) cancel() {
	b.claim.Cancel()
	if b.claim = nil; b.hold != nil {
		b.x.cost = record.Cost{}
	}
	b.settle()
}

func (b *publication) settle() {
	if b.hold == nil {
		return
	}
	if err := b.hold.Settle(b.x.cost.USD); err != nil {
		b.journal.fault(err)
	}
	b.hold = nil
}

// refuse answers a push in git's own terms where it can, since git hides the body of an error. It answers nothing else.
func (b *publication) refuse() (answered bool) {
	b.cancel()
	if b.spool != nil { // a client that is still sending shows no answer
		b.spool.drain(b.w)
	}
	if b.push != nil {
		if rejection := b.push.Rejection(fmt.Sprintf("sbx refused it (rule: %s): %s", b.x.shown.Rule, b.x.shown.Reason)); rejection != "" {
			b.w.Header().Set("Content-Type", "application/x-git-receive-pack-result")
			_, _ = io.WriteString(b.w, rejection) // the client may have left
			return true
		}
	}
	return false
}

func (b *publication) close() {
	if b != nil && b.spool != nil {
		_ = b.spool.file.Close() // it has no name, and nothing is lost
		b.publishes.Release(1)
	}
}
