package batch

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"testing"
	"time"
)

type counted struct {
	net.Conn
	writes int
}

func (c *counted) Write(p []byte) (int, error) {
	c.writes++
	return c.Conn.Write(p)
}

func pair(t *testing.T) (near *counted, far net.Conn) {
	a, b := net.Pipe()
	t.Cleanup(func() { _, _ = a.Close(), b.Close() })
	if err := b.SetDeadline(time.Now().Add(time.Minute)); err != nil {
		t.Fatal(err)
	}
	return &counted{Conn: a}, b
}

func TestAnyMixOfSizesArrivesWholeAndInOrder(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	want := make([]byte, 8<<20)
	_, _ = random.Read(want)
	near, far := pair(t)
	go func() {
		conn, sizes := New(near), []int{1, 100, bulk - 1, bulk, bulk, bulk + 22, capacity / 4, capacity + 1}
		defer conn.Close()
		conn.Gather()
		defer conn.Release()
		for rest := want; len(rest) > 0; {
			n, err := conn.Write(rest[:min(len(rest), sizes[random.Uint64()%uint64(len(sizes))])])
			if err != nil {
				return
			}
			rest = rest[n:]
		}
	}()
	var got bytes.Buffer
	if _, err := io.Copy(struct{ io.Writer }{&got}, ReadAhead(far)); err != nil || !bytes.Equal(got.Bytes(), want) {
		t.Errorf("got %d bytes of %d, %v", got.Len(), len(want), err)
	}
}

func TestBulkWritesAreGatheredAndTheLastIsNotKept(t *testing.T) {
	const writes = 1000
	near, far := pair(t)
	conn := New(near)
	conn.Gather()
	go func() {
		for range writes {
			_, _ = conn.Write(make([]byte, bulk))
		}
	}()
	if _, err := io.CopyN(io.Discard, far, writes*bulk); err != nil {
		t.Fatal(err)
	}
	if conn.Release(); near.writes >= writes {
		t.Errorf("%d writes", near.writes)
	}
}

func TestAWriteThatWasPutOffStillReportsItsFailure(t *testing.T) {
	near, far := pair(t)
	conn := New(near)
	conn.Gather()
	_ = far.Close()
	_, _ = conn.Write(make([]byte, bulk))
	conn.Release()
	if _, err := conn.Write([]byte("x")); err == nil {
		t.Error("a later write succeeded")
	}
}

func TestClosingAmidADownloadGivesItsBufferBack(t *testing.T) {
	near, far := pair(t)
	go near.Conn.Write(make([]byte, capacity)) //nolint:errcheck // it is cut short
	conn := ReadAhead(far)
	for range 2 {
		if _, err := conn.Read(make([]byte, bulk)); err != nil {
			t.Fatal(err)
		}
	}
	if len(inUse) != 1 || conn.Close() != nil || len(inUse) != 0 {
		t.Errorf("%d buffers are in use", len(inUse))
	}
}

func TestReadersThatStallHoldBoundedMemoryAndDelayNoOther(t *testing.T) {
	for range cap(inUse) {
		near, _ := pair(t)
		stalled := New(near)
		stalled.Gather()
		_, _ = stalled.Write(make([]byte, bulk))
	}
	near, far := pair(t)
	conn := New(near)
	conn.Gather()
	go io.Copy(io.Discard, far) //nolint:errcheck // ends with the pipe
	if _, err := conn.Write(make([]byte, bulk)); err != nil || near.writes != 1 {
		t.Errorf("%d writes, %v", near.writes, err)
	}
}
