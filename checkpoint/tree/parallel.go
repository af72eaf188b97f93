package tree

import (
	"sync"
	"sync/atomic"

	"sbx/checkpoint/store"
)

// A Pool bounds how many goroutines of one recursive walk are at work.
type Pool struct{ room *atomic.Int32 }

// NewPool returns a pool of the size that suits the machine.
func NewPool() Pool {
	p := Pool{new(atomic.Int32)}
	p.room.Store(int32(store.Workers()))
	return p
}

// A Group is the tasks of one folder in a walk.
type Group struct {
	Pool Pool

	running sync.WaitGroup
	forked  bool
	mu      sync.Mutex
	err     error
}

// Go runs task beside the caller if the pool has room, and otherwise before
// returning, so that nested groups cannot deadlock. It does nothing after a failure.
func (g *Group) Go(task func() error) {
	run := func() {
		if g.note(nil) == nil {
			_ = g.note(task()) // Wait reports it
		}
	}
	if room := g.Pool.room.Load(); room <= 0 || !g.Pool.room.CompareAndSwap(room, room-1) {
		run()
		return
	}
	g.forked = true
	g.running.Go(func() {
		run()
		g.Pool.room.Add(1)
	})
}

func (g *Group) note(err error) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.err == nil {
		g.err = err
	}
	return g.err
}

// Wait returns the first failure once all tasks have ended.
func (g *Group) Wait() error {
	if g.forked { // the caller lends its place, or a walk that waits for one large folder would go on alone there
		g.Pool.room.Add(1)
		g.running.Wait()
		g.Pool.room.Add(-1)
	}
	return g.err
}
