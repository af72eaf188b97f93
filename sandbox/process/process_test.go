package process_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"sbx/sandbox/process"
)

// start runs a process whose name looks like the fields that follow it in /proc.
func start(t *testing.T) process.ID {
	program := filepath.Join(t.TempDir(), "a) T 1 (b")
	if err := os.Symlink("/bin/sh", program); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), program, "-c", "read line")
	if _, err := cmd.StdinPipe(); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	id, err := process.Identify(cmd.Process.Pid)
	if err != nil {
		t.Fatal(err)
	}
	return id
}

func TestKillReturnsOnceTheProcessHasEnded(t *testing.T) {
	id := start(t)
	if !id.Alive() || id.Frozen() || id.Start == 0 {
		t.Fatalf("%+v is not seen to run", id)
	}
	for range 2 {
		if err := id.Kill(); err != nil || id.Alive() {
			t.Fatalf("it is alive, or %v", err)
		}
	}
}

func TestKillSparesAStrangerWithTheSameNumber(t *testing.T) {
	id := start(t)
	for name, stale := range map[string]process.ID{
		"none":           {},
		"an earlier one": {Boot: id.Boot, PID: id.PID, Start: id.Start - 1},
		"another boot's": {Boot: "another", PID: id.PID, Start: id.Start},
	} {
		if err := stale.Kill(); err != nil || stale.Alive() || !id.Alive() {
			t.Fatalf("%s was taken for the running process (%v)", name, err)
		}
	}
}
