package command

import (
	"fmt"
	"strings"
	"syscall"
	"time"

	"sbx/internal/render"
)

// Statuses that a shell gives a command that did not end by itself.
const (
	NotRunnable = 126
	NotFound    = 127
	Killed      = 128 + int(syscall.SIGKILL)
)

// An Exit is how a command ended. Each limit is set only if it was reached meanwhile.
type Exit struct {
	Status       int    // as a shell reports it: 128 plus the number, after a signal
	NotStarted   string // why, when the program could not be run
	Timeout      time.Duration
	ProcessLimit uint64
	MemoryLimit  int64
}

// Trouble words what the status alone does not tell, or is empty.
func (e Exit) Trouble() string {
	var notes []string
	if e.NotStarted != "" {
		notes = append(notes, e.NotStarted)
	}
	if e.Timeout > 0 {
		notes = append(notes, fmt.Sprintf("timed out after %s (command_timeout), and was killed with all that it started", e.Timeout))
	}
	if e.ProcessLimit > 0 {
		notes = append(notes, fmt.Sprintf("the process limit of %d (resources.processes) was reached", e.ProcessLimit))
	}
	if e.MemoryLimit > 0 {
		notes = append(notes, fmt.Sprintf("a process was killed at the memory limit of %s (resources.memory)", render.Size(e.MemoryLimit)))
	}
	return strings.Join(notes, "; ")
}

func (e Exit) String() string {
	return strings.TrimSuffix(fmt.Sprintf("exit %d; %s", e.Status, e.Trouble()), "; ")
}
