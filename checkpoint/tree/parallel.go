package tree

import (
	"slices"
	"sync"

	"sbx/checkpoint/store"
)

// A Pool has a bounded number of helpers for one recursive walk. A helper takes the task that
// is nearest the top, so that two seldom meet in one folder, where the kernel would have them wait.
type Pool struct {
	mu      sync.Mutex // also guards the groups
	room    int        // for more helpers
	waiting []*Group   // those with tasks not yet begun, oldest first
}

// NewPool returns a pool of the size that suits the machine.
func NewPool() *Pool { return &Pool{room: store.Workers()} }

// A Group is the tasks of one folder in a walk.
type Group struct {
	Pool *Pool

	tasks   []func() error
	helpers sync.WaitGroup
	helped  int // tasks that helpers are at
	err     error
}

// maxQueued bounds the memory of a very large folder's tasks.
const maxQueued = 1024

// Go has task run by the end of Wait, unless another has failed.
func (g *Group) Go(task func() error) {
	p := g.Pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(g.tasks) == 0 {
		p.waiting = append(p.waiting, g)
	}
	g.tasks = append(g.tasks, task)
	if p.recruit(); len(g.tasks) > maxQueued {
		g.runNext()
	}
}

// Wait returns the first failure once all tasks have ended. The caller does those that no helper
// has taken, so that nested groups cannot deadlock.
func (g *Group) Wait() error {
	p := g.Pool
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(g.tasks) > 0 {
		g.runNext()
	}
	if g.helped > 0 { // the caller lends its place
		p.room++
		p.recruit()
		p.mu.Unlock()
		g.helpers.Wait()
		p.mu.Lock()
		p.room--
	}
	return g.err
}

// runNext unlocks the pool for as long as the task runs.
func (g *Group) runNext() {
	p, task := g.Pool, g.tasks[0]
	if g.tasks[0], g.tasks = nil, g.tasks[1:]; len(g.tasks) == 0 {
		p.waiting = slices.DeleteFunc(p.waiting, func(other *Group) bool { return other == g })
	}
	if g.err != nil {
		return
	}
	p.mu.Unlock()
	err := task()
	if p.mu.Lock(); g.err == nil {
		g.err = err
	}
}

func (p *Pool) recruit() {
	if p.room > 0 && len(p.waiting) > 0 {
		p.room--
		go p.help()
	}
}

func (p *Pool) help() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.room >= 0 && len(p.waiting) > 0 {
		g := p.waiting[0]
		g.helped++
		g.helpers.Add(1)
		g.runNext()
		g.helped--
		g.helpers.Done()
	}
	p.room++
}
