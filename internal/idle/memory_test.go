package idle

import (
	"runtime"
	"testing"
	"time"
)

var work [][]byte

func TestStirBringsAnotherRest(t *testing.T) {
	rested := make(chan struct{}, 1)
	go GiveBackMemory(t.Context(), func() { rested <- struct{}{} })
	<-rested
	time.Sleep(lull / 2)
	Stir()
	select {
	case <-rested:
	case <-time.After(time.Minute): // Go's own collection is two minutes away
		t.Fatal("it never rested again")
	}
}

func TestMemoryIsGivenBackAfterEachBurstOfWork(t *testing.T) {
	go GiveBackMemory(t.Context(), func() {})
	for range 2 {
		for range 64 {
			work = append(work, make([]byte, 1<<20))
		}
		work = nil
		// Go's own collection is two minutes away.
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			if held := stats.HeapSys - stats.HeapReleased; held < 8<<20 {
				break
			} else if time.Now().After(deadline) {
				t.Fatalf("the heap still holds %d bytes", held)
			}
		}
	}
}
