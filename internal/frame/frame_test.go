package frame

import (
	"bytes"
	"strings"
	"testing"
)

type stream struct{ bytes.Buffer }

func (*stream) Close() error { return nil }

func TestAServiceGetsItsFramesInOrder(t *testing.T) {
	var wire stream
	conn, err := Open(&wire, "echo")
	if err != nil {
		t.Fatal(err)
	}
	long := strings.Repeat("x", 3*chunkSize+1)
	if _, err := conn.Writer(7).Write([]byte(long)); err != nil {
		t.Fatal(err)
	}
	got := ""
	Services{"echo": func(conn *Conn) {
		for next, err := conn.Read(); err == nil && next.Kind == 7; next, err = conn.Read() {
			got += string(next.Data)
		}
	}}.Serve(&wire)
	if got != long {
		t.Errorf("got %d bytes of %d", len(got), len(long))
	}
}

func TestAnOversizedFrameIsRefusedBeforeItIsRead(t *testing.T) {
	var wire stream
	wire.Write([]byte{1, 0x01, 0x00, 0x00, 0x01})
	if _, err := New(&wire).Read(); err == nil || !strings.Contains(err.Error(), "over the limit") {
		t.Errorf("reading gave %v", err)
	}
	if err := New(&wire).Write(1, make([]byte, MaxSize+1)); err == nil || wire.Len() > 0 {
		t.Errorf("writing gave %v, and sent %d bytes", err, wire.Len())
	}
}

func TestReceiveRefusesAnotherKind(t *testing.T) {
	conn := New(&stream{})
	if err := conn.Send(1, "text"); err != nil {
		t.Fatal(err)
	}
	if err := conn.Receive(2, new(string)); err == nil {
		t.Error("it was accepted")
	}
}
