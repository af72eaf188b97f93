package tree

import (
	"sync"

	"sbx/checkpoint/store"
)

// A Pool bounds the goroutines of one recursive walk.
type Pool chan struct{}

// NewPool returns a pool of the size that suits the machine.
func NewPool() Pool { return make(Pool, store.Workers()) }

// A Group is the tasks of one folder in a walk.
type Group struct {
	Pool Pool

	running sync.WaitGroup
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
	select {
	case g.Pool <- struct{}{}:
		g.running.Go(func() {
			run()
			<-g.Pool
		})
	default:
		run()
	}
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
	g.running.Wait()
	return g.err
}
