package crashtest

import (
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

func TestAnotherChildOfTheThreadIsLeftAlone(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	other := exec.Command("true")
	if err := other.Start(); err != nil {
		t.Fatal(err)
	}
	if err := unix.Waitid(unix.P_PID, other.Process.Pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil); err != nil {
		t.Fatal(err)
	}
	if killed, err := KillAt(exec.Command("touch", filepath.Join(t.TempDir(), "file")), 1); !killed || err != nil {
		t.Errorf("the first write was not caught: %v", err)
	}
	if err := other.Wait(); err != nil {
		t.Errorf("the other child's status is lost: %v", err)
	}
}
