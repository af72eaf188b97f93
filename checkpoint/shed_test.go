package checkpoint_test

import (
	"runtime"
	"testing"

	"sbx/checkpoint"
)

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // a sync.Pool outlasts one
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestALargeWorkspaceShedsItsMemoryAndMissesNothing(t *testing.T) {
	f := plain(t, "put a 1; put b 1; mkdir many; cd many; touch $(seq 5000)")
	f.create()
	f.watch()
	first, before := f.Last(), liveHeap()
	f.Shed(1000)
	f.do("put b 3") // which brings back only the top folder
	if freed := before - liveHeap(); freed < 3<<19 {
		t.Errorf("only %d bytes were freed", freed)
	}
	f.person("put a 2")
	f.sync()
	f.do("put b 2; rm many/7")
	f.equal(f.agent("cat a b"), "22")
	f.missedNothing()
	f.Shed(1000)
	f.restore(first.ID)
	f.equal(f.agent("cat a b many/7"), "11")
	f.sync()
	f.Shed(1000)
	last := f.Last()
	f.reopen()
	f.equal([]any{f.sync(), f.do(":")}, []any{checkpoint.Synced{}, last})
}
