// Package process names a process so that another one can end it, and never a stranger
// that has since been given its number.
package process

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// An ID is one process for all time. The zero ID names none.
type ID struct {
	Boot  string `json:"boot"`
	PID   int    `json:"pid"`
	Start uint64 `json:"start"` // clock ticks since boot
}

var bootID = sync.OnceValues(func() ([]byte, error) { return os.ReadFile("/proc/sys/kernel/random/boot_id") })

// Identify names the process that has pid now.
func Identify(pid int) (ID, error) {
	id, _, err := inspect(pid)
	return id, err
}

func inspect(pid int) (id ID, state byte, err error) {
	boot, err := bootID()
	if err != nil {
		return id, 0, err
	}
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return id, 0, err
	}
	// The name, in parentheses, may hold anything. State and start are fields 3 and 22.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) < 20 {
		return id, 0, fmt.Errorf("process %d: cannot read its start time", pid)
	}
	start, err := strconv.ParseUint(string(fields[19]), 10, 64)
	return ID{Boot: string(bytes.TrimSpace(boot)), PID: pid, Start: start}, fields[0][0], err
}

// Frozen reports whether the process is stopped by a signal or a debugger.
func (id ID) Frozen() bool {
	now, state, err := inspect(id.PID)
	return err == nil && now == id && (state == 'T' || state == 't')
}

// Alive reports whether the process has yet to end.
func (id ID) Alive() bool {
	ended, err := id.signalAndWait(0, 0)
	return err == nil && !ended
}

// Wait reports whether the process ended within patience.
func (id ID) Wait(patience time.Duration) (bool, error) { return id.signalAndWait(0, patience) }

// Kill returns once the process has ended. The first process of a PID namespace
// ends only after all others in it.
func (id ID) Kill() error {
	const patience = 30 * time.Second
	ended, err := id.signalAndWait(unix.SIGKILL, patience)
	if err == nil && !ended {
		err = fmt.Errorf("process %d was killed but has not ended after %s: it is probably waiting for a disk or a network file system", id.PID, patience)
	}
	return err
}

func (id ID) signalAndWait(signal unix.Signal, patience time.Duration) (ended bool, err error) {
	if id.PID <= 0 {
		return true, nil
	}
	// The handle comes first: what is checked after it is what the signal reaches.
	handle, err := unix.PidfdOpen(id.PID, 0)
	if errors.Is(err, unix.ESRCH) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT) { // gone, or now a thread
		return true, nil
	} else if err != nil {
		return false, fmt.Errorf("open process %d: %w", id.PID, err)
	}
	defer unix.Close(handle)
	now, err := Identify(id.PID)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH) || err == nil && now != id {
		return true, nil
	} else if err != nil {
		return false, err
	}
	if err := unix.PidfdSendSignal(handle, signal, nil, 0); err != nil && !errors.Is(err, unix.ESRCH) {
		return false, fmt.Errorf("signal process %d: %w", id.PID, err)
	}
	deadline := time.Now().Add(patience)
	for {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(handle), Events: unix.POLLIN}}, int(max(0, time.Until(deadline).Milliseconds())))
		if !errors.Is(err, unix.EINTR) {
			return ready > 0, err
		}
	}
}
