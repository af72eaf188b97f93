package sandbox_test

import (
	"context"
	"net"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestASocketThatComesLateIsNotTakenForTheNext(t *testing.T) {
	b := start(t, layered(t))
	must(t, unix.Kill(b.Handle().PID, unix.SIGSTOP))
	must(t, unix.Waitid(unix.P_PID, b.Handle().PID, nil, unix.WSTOPPED, nil))
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := b.Listen(ctx, 0x1001); err == nil {
		t.Fatal("a stopped init answered")
	}
	must(t, unix.Kill(b.Handle().PID, unix.SIGCONT))
	b.prints(script("until grep -qs :1001 /proc/net/tcp /proc/net/tcp6; do sleep 0.01; done"), "")
	listener, err := b.Listen(t.Context(), 0x1002)
	must(t, err)
	if port := listener.Addr().(*net.TCPAddr).Port; port != 0x1002 {
		t.Errorf("the listener has port %#x", port)
	}
}
