// Package idle keeps a process that has nothing to do from holding memory.
package idle

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A process that allocates less than stirring bytes in a lull is idle.
const (
	lull     = time.Second
	stirring = 128 << 10
)

var stirred = make(chan struct{}, 1)

// Stir tells GiveBackMemory of work that may be too small for it to notice.
func Stir() {
	select {
	case stirred <- struct{}{}:
	default:
	}
}

// GiveBackMemory returns spare memory to the system whenever work has ended, until ctx does. Go by itself takes minutes
// over that, and keeps room for the heap to double. It first calls shed.
func GiveBackMemory(ctx context.Context, shed func()) {
	for seen := uint64(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(lull):
		}
		before := seen
		seen = allocated()
		select {
		case <-stirred:
			continue
		default:
		}
		if seen-before > stirring {
			continue
		}
		shed()
		runtime.GC() // a sync.Pool outlasts one collection
		debug.FreeOSMemory()
		collected := nextCollection()
		unmapProgram()
		seen = allocated()
		select {
		case <-ctx.Done():
		case <-collected:
		case <-stirred:
		}
	}
}

func allocated() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.TotalAlloc
}

// nextCollection is how other work is noticed without polling.
func nextCollection() <-chan struct{} {
	collected := make(chan struct{})
	runtime.AddCleanup(new(*byte), func(c chan struct{}) { close(c) }, collected)
	return collected
}

// unmapProgram leaves the program's own pages, most of which only its start needed, to the file cache.
// It spares any mapping with a page that differs from the file, as after relocation.
func unmapProgram() {
	mappings, _ := os.ReadFile("/proc/self/smaps") // without it they stay
	var program string
	var start, end uintptr
	for line := range strings.Lines(string(mappings)) {
		switch fields := strings.Fields(line); {
		case len(fields) == 3 && fields[0] == "Anonymous:" && fields[1] == "0" && start < end:
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_DONTNEED)
		case len(fields) >= 5 && !strings.HasSuffix(fields[0], ":"): // addresses, permissions, offset, device, inode
			if start, end = 0, 0; program == "" && fields[4] != "0" {
				program = fields[3] + fields[4]
			}
			if fields[3]+fields[4] == program && !strings.Contains(fields[1], "w") {
				_, _ = fmt.Sscanf(fields[0], "%x-%x", &start, &end)
			}
		}
	}
}
