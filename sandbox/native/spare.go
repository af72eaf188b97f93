package native

import (
	"reflect"
	"sync/atomic"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"sbx/sandbox"
)

// spareLife bounds how old a container's copy of the host's mounts can be.
const spareLife = time.Second

// A spare is an init that waits for its spec. Nothing can run in it before that.
type spare struct {
	*initProcess
	outline *specs.Spec
}

var waiting atomic.Pointer[spare]

// Anticipate starts the next container's init now, so that it loads while its spec is worked out.
// It is ended if no Start has taken it by the time of cancel.
func Anticipate() (cancel func()) {
	outline := sandbox.Outline()
	if outline == nil {
		return func() {}
	}
	p, err := spawn(outline) // in the background it would be slower: a fork stalls the other threads' page faults
	if err != nil {          // Start meets it again, and reports it
		return func() {}
	}
	s := &spare{p, outline}
	waiting.Swap(s).discard()
	end := func() {
		if waiting.CompareAndSwap(s, nil) {
			s.discard()
		}
	}
	expiry := time.AfterFunc(spareLife, end)
	return func() {
		expiry.Stop()
		end()
	}
}

func (s *spare) discard() {
	if s != nil {
		_ = s.id.Kill() // else it ends with this process
	}
}

// initFor returns the spare if it is just what spec needs, and else a new init.
func initFor(spec *specs.Spec) (*initProcess, error) {
	if s := waiting.Load(); s != nil && reflect.DeepEqual(Command(s.outline), Command(spec)) && waiting.CompareAndSwap(s, nil) {
		return s.initProcess, nil
	}
	return spawn(spec)
}
