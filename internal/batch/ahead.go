package batch

import (
	"net"
	"sync"
)

// ReadAhead returns conn, reading all that has arrived at once while there is plenty.
func ReadAhead(conn net.Conn) net.Conn { return &reader{Conn: conn} }

type reader struct {
	net.Conn
	mu     sync.Mutex
	plenty bool // the last read was large, and left more waiting
	ahead  []byte
	taken  int
}

func (r *reader) Read(p []byte) (n int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ahead == nil && r.plenty {
		if buffer := borrow(); buffer != nil {
			n, err = r.Conn.Read(buffer[:capacity]) // a socket gives data or an error, never both
			r.ahead, r.taken, r.plenty = buffer[:n], 0, n == capacity
		}
	}
	if r.ahead == nil {
		n, err = r.Conn.Read(p)
		r.plenty = n == len(p) && n >= bulk
		return n, err
	}
	n = copy(p, r.ahead[r.taken:])
	if r.taken += n; r.taken == len(r.ahead) {
		r.drop()
	}
	return n, err
}

func (r *reader) drop() {
	if r.ahead != nil {
		giveBack(r.ahead)
		r.ahead = nil
	}
}

func (r *reader) Close() error {
	err := r.Conn.Close() // which ends a read that holds the lock
	r.mu.Lock()
	defer r.mu.Unlock()
	r.drop()
	return err
}
