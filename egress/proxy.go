// Package egress is a run's one way out. Its proxy reads every request, judges it before
// any look-up, records it before it leaves, swaps secrets in and meters calls to models.
// What it cannot read, it carries only under a rule that says so.
package egress

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/elazarl/goproxy"
	"golang.org/x/sync/semaphore"

	"sbx/internal/record"
)

const (
	maxHeader     = 64 << 10
	maxStreams    = 64 // on one HTTP/2 connection
	headerTimeout = 30 * time.Second
	idleTimeout   = 5 * time.Minute
)

// A Proxy serves one run's containers.
type Proxy struct {
	judging

	authority *authority
	upstream  *upstream
	journal   *journal
	front     *goproxy.ProxyHttpServer
	server    *http.Server
	crowd     crowd
	bodies    *semaphore.Weighted
	buffers   bufferPool
	shrinking sync.Mutex // one copy of a call is compressed at a time

	life    context.Context
	cut     context.CancelFunc
	mu      sync.RWMutex // orders open.Add before Close's wait
	open    sync.WaitGroup
	closing sync.Once
}

// New refuses a policy that it could not keep. It dials nothing. ctx bounds only the
// start, during which secrets are read and the presets' tools asked.
func New(ctx context.Context, cfg Config) (*Proxy, error) {
	if cfg.Record == nil {
		return nil, errors.New("the proxy needs a record")
	}
	p := &Proxy{
		journal: &journal{record: cfg.Record, onRefusal: cfg.OnRefusal, onFault: cfg.OnFault, takeBack: cfg.TakeBack, floods: map[string]*flood{}},
		crowd:   crowd{served: map[*clientConn]struct{}{}, multiplexed: map[*clientConn]struct{}{}},
		bodies:  semaphore.NewWeighted(maxCallBodies),
	}
	p.life, p.cut = context.WithCancel(context.WithoutCancel(ctx))
	if err := p.load(ctx, cfg); err != nil {
		p.cut()
		return nil, err
	}
	p.front = p.newFrontDoor()
	p.server = &http.Server{
		Handler:                      http.HandlerFunc(p.serveHTTP),
		BaseContext:                  func(net.Listener) context.Context { return p.life },
		ConnContext:                  withClient,
		ConnState:                    p.watchConn,
		MaxHeaderBytes:               maxHeader,
		ReadHeaderTimeout:            headerTimeout,
		IdleTimeout:                  idleTimeout,
		HTTP2:                        &http.HTTP2Config{MaxConcurrentStreams: maxStreams},
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     discardLog(), // it would print the agent's bytes
	}
	return p, nil
}

// Serve takes l as one container's proxy port, and returns at once. Like every listener,
// l is served until it fails or is closed, by the caller or by Close.
func (p *Proxy) Serve(l net.Listener) { p.serve(l, func(*clientConn) bool { return false }) }

// ServeLocal is Serve for a listener that stands for the host's localhost:port.
func (p *Proxy) ServeLocal(l net.Listener, port uint16) {
	p.serve(l, func(client *clientConn) bool {
		p.spawn(client, func() { p.openTunnel(client, target{localhost, port}) })
		return true
	})
}

func (p *Proxy) serve(l net.Listener, take func(*clientConn) bool) {
	p.spawn(l, func() {
		_ = p.server.Serve(door{l, p.welcome, take}) // a listener may die with its container
	})
}

// spawn starts work that Close waits for, or closes its subject when it is too late.
func (p *Proxy) spawn(subject io.Closer, work func()) {
	if !p.enter() {
		_ = subject.Close() // there is nobody to tell
		return
	}
	go func() {
		defer p.open.Done()
		work()
	}()
}

// enter counts one more thing that Close waits for, unless the proxy is closed.
func (p *Proxy) enter() bool {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if p.life.Err() != nil {
		return false
	}
	p.open.Add(1)
	return true
}

// watchConn notes which connections are idle, and records what net/http turns away before any handler sees it.
func (p *Proxy) watchConn(conn net.Conn, state http.ConnState) {
	client := asClient(conn)
	switch state {
	case http.StateActive:
		client.wake()
		// HTTP/2 is active with no request, too.
		if secured, ok := conn.(*tls.Conn); !ok || secured.ConnectionState().NegotiatedProtocol != "h2" {
			client.unjudged.Store(true)
		}
	case http.StateIdle:
		if client.used.Load() {
			client.rest()
		}
	case http.StateClosed:
		if !client.unjudged.Load() || !p.enter() {
			return
		}
		defer p.open.Done()
		var r record.Request
		if client.tunnel != nil {
			r.Host, r.Port = client.tunnel.host, client.tunnel.port
		}
		p.journal.refused(r, refuse(ruleMalformed, "only well-formed HTTP is carried, with at most %d KiB of headers", maxHeader>>10))
	}
}

// Close cuts every connection and closes the listeners. It returns once each open
// request is settled and recorded, and is safe to repeat.
func (p *Proxy) Close() error {
	p.closing.Do(func() {
		p.mu.Lock()
		p.cut()
		p.mu.Unlock()
		_ = p.server.Close() // it fails only on a listener that is already dead
		p.open.Wait()
		p.journal.close()
	})
	return nil
}
