package session

import (
	"fmt"
	"io"
	"net"
	"path/filepath"
	"testing"
	"time"
)

func TestANoticeFailsOnABusThatRefusesTheLogin(t *testing.T) {
	path := filepath.Join(t.TempDir(), "bus")
	bus, err := net.Listen("unix", path)
	if err != nil {
		t.Fatal(err)
	}
	defer bus.Close()
	t.Setenv("DBUS_SESSION_BUS_ADDRESS", "unix:path="+path)
	go func() {
		if client, err := bus.Accept(); err == nil {
			defer client.Close()
			fmt.Fprint(client, "REJECTED NOTHING\r\n")
			_, _ = io.Copy(io.Discard, client)
		}
	}()

	failed := make(chan error, 1)
	go func() { failed <- Notify(t.Context(), "title", "text") }()
	select {
	case err := <-failed:
		if err == nil {
			t.Error("it counts as shown")
		}
	case <-time.After(2 * patience):
		t.Error("it still waits, past its own deadline")
	}
}
