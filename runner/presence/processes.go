package presence

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"sbx/sandbox"
	"sbx/sandbox/process"
)

const (
	processesFile   = "presence.json"
	stopRequestFile = "stop-request"
)

// Processes are those of a supervisor, which may be long dead.
type Processes struct {
	Supervisor process.ID            `json:"supervisor"`
	Containers map[string]process.ID `json:"containers"` // by role
	Limits     *sandbox.Limits       `json:"limits"`     // those really in force
}

// KillContainers returns once nothing runs in them.
func (p Processes) KillContainers() (err error) {
	for _, container := range p.Containers {
		err = errors.Join(err, container.Kill())
	}
	return err
}

// Arrive names a new supervisor, and drops what was about the last one.
func (f Folder) Arrive(p Processes) error {
	for _, name := range []string{stopRequestFile, processesFile} {
		if err := os.Remove(f.path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return f.Announce(p)
}

// Announce appends, because replacing a file makes ext4 wait for the disk. The last line counts.
func (f Folder) Announce(p Processes) error {
	file, err := os.OpenFile(f.path(processesFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(p), file.Close())
}

// Depart says that supervisor is one no more. Its process may live on, as `sbx watch` does.
func (f Folder) Depart(supervisor process.ID) {
	if last := f.Last(); last.Supervisor == supervisor {
		last.Supervisor = process.ID{}
		_ = f.Announce(last) // a full disk must not keep the run held
	}
}

// AwaitDeparture reports whether supervisor departed or ended within patience.
func (f Folder) AwaitDeparture(supervisor process.ID, patience time.Duration) bool {
	for deadline := time.Now().Add(patience); ; {
		ended, _ := supervisor.Wait(5 * time.Millisecond)
		if left := ended || f.Last().Supervisor != supervisor; left || time.Now().After(deadline) {
			return left
		}
	}
}

// Last returns what was last announced, if anything.
func (f Folder) Last() (last Processes) {
	file, err := os.Open(f.path(processesFile))
	if err != nil {
		return last
	}
	defer file.Close()
	for lines := json.NewDecoder(file); ; {
		var next Processes
		if lines.Decode(&next) != nil {
			return last
		}
		last = next
	}
}

// Await returns the processes of the present supervisor. With none, it kills what the last one left, and returns nil.
func (f Folder) Await() (*Processes, error) {
	for deadline := time.Now().Add(2 * time.Second); ; time.Sleep(time.Millisecond) {
		last := f.Last()
		if last.Supervisor.Alive() {
			return &last, nil
		}
		if held, err := f.Held(); err != nil || !held {
			return nil, errors.Join(err, last.KillContainers())
		}
		if time.Now().After(deadline) { // a new supervisor announces itself at once
			return nil, fmt.Errorf("run %s is held by a process that cannot be seen from here: stop it from where it was started, or create .agent/STOP", filepath.Base(string(f)))
		}
	}
}

// RequestStop is only so that the run says why it ended. A full disk must not keep it going.
func (f Folder) RequestStop() { _ = os.WriteFile(f.path(stopRequestFile), nil, 0o600) }

// StopRequested reports whether `sbx stop` was called on the present or last supervisor.
func (f Folder) StopRequested() bool {
	_, err := os.Lstat(f.path(stopRequestFile))
	return err == nil
}

// Stopped reports whether that call has ended the containers. The supervisor may still be saving the work.
func (f Folder) Stopped() bool {
	return f.StopRequested() && !slices.ContainsFunc(slices.Collect(maps.Values(f.Last().Containers)), process.ID.Alive)
}

// Saving reports whether the lock is held by a supervisor that was stopped, and will leave once it has saved the work.
func (f Folder) Saving() bool {
	held, _ := f.Held() // whoever needs the lock meets that error
	return held && f.Stopped() && !f.Last().Supervisor.Frozen()
}
