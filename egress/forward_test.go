package egress

import (
	"io"
	"sync/atomic"
	"testing"
)

func TestASocketsBytesAreCountedBeforeTheServerHasThem(t *testing.T) {
	server, out := io.Pipe()
	defer server.Close()
	var sent atomic.Int64
	go func() { _, _ = countedSocket{writer: out, written: &sent}.Write([]byte("ping")) }()
	_, err := server.Read(make([]byte, 1))
	if must(t, err); sent.Load() != 4 {
		t.Errorf("%d bytes are counted while four leave", sent.Load())
	}
}
